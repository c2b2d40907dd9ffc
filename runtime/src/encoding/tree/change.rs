//! Changes some keys of a value and keeps the rest, or says which fields it would lose.
//!
//! Serde cannot change a value in place, so it is written, changed and read anew. `round_trip` mends
//! what that alters, and `hidden` finds what it would alter unseen. `losses` judges the result.

use std::collections::{BTreeSet, HashSet};

use super::error::{Place, TreeError};
use super::hidden::{Hidden, hidden_fields};
use super::losses::Changed;
use super::merge::{Edits, merged, read_merged};
use super::path::KeyPath;
use super::round_trip::{Restored, Serde, restore, unordered};
use super::value::Tree;
use crate::model::value::Value;

/// The value to change.
pub(crate) struct Base<'a> {
    pub(crate) serde: Serde,
    pub(crate) value: &'a Value,
    /// What `value` writes.
    pub(crate) written: Tree,
    /// It is the type's `Default`.
    pub(crate) is_default: bool,
    /// The fields that the type's source shows to be lost, as keys joined by dots, with none for a
    /// list's items or a map's values.
    pub(crate) lossy: Vec<&'static str>,
}

pub(crate) enum Refusal {
    /// The changes do not fit the type.
    Misread(Vec<TreeError>),
    /// These fields would not keep their values. The empty name is the whole value.
    Lost(BTreeSet<String>),
}

impl Base<'_> {
    pub(crate) fn change(&self, changes: &mut [Tree]) -> Result<Value, Refusal> {
        let Base { serde, value: before, ref written, .. } = *self;
        // This read also spells each key of `changes` as the type does.
        let mut mistakes = read_merged(written, changes, serde.read).err().unwrap_or_default();
        mistakes.retain(|error| error.place != Place::Code);
        let rebuilt = self.keys_over_default(changes);
        let (tree, hidden) = match self.faithful_tree(rebuilt.as_ref(), changes) {
            Ok(found) => found,
            Err(_) if !mistakes.is_empty() => return Err(Refusal::Misread(mistakes)),
            Err(field) => return Err(Refusal::Lost([field.to_string()].into())),
        };
        let after = read_merged(&tree, changes, serde.read).map_err(Refusal::Misread)?;
        let changed = Changed {
            serde,
            before,
            after: &after,
            tree: &tree,
            changes,
            rebuilt: rebuilt.as_ref(),
        };
        match changed.losses(&hidden, &self.lossy) {
            lost if lost.is_empty() => Ok(after),
            lost => Err(Refusal::Lost(lost)),
        }
    }

    /// The tree that comes closest to reading back as the value, and the fields that it may miss.
    fn faithful_tree(
        &self,
        rebuilt: Option<&HashSet<String>>,
        changes: &[Tree],
    ) -> Result<(Tree, Vec<Hidden>), KeyPath> {
        let keys = self.written.children().map(|(step, _)| KeyPath(vec![step]));
        let is_left_out =
            |path: &KeyPath| rebuilt.is_some_and(|keys| path.keys().all(|key| !keys.contains(key)));
        let left_out: Edits = keys.filter(is_left_out).map(|path| (path, None)).collect();
        let given = merged(&Tree::empty_map(), changes);
        let restored = |tree: Tree| restore(self.serde, &tree, &self.written, &given);

        let Restored { mut tree, lost } = restored(self.written.edited(&left_out))?;
        let mut hidden = hidden_fields(self.serde, &tree);
        // In place of its mask such a field gets its default, which may be what it had.
        let masks = hidden.iter().filter(|hidden| hidden.shows_in_debug);
        let masks: Edits = masks.map(|hidden| (hidden.path.clone(), None)).collect();
        if !masks.is_empty() {
            tree = restored(tree.edited(&masks)).map_or(tree, |again| again.tree);
        }
        hidden.extend(lost.into_iter().map(|path| Hidden { path, shows_in_debug: false }));
        Ok((tree, hidden))
    }

    /// If the type fills missing keys from the default that is being changed, the top-level keys
    /// that `changes` have. The others are best left out, whatever serde would make of them.
    fn keys_over_default(&self, changes: &[Tree]) -> Option<HashSet<String>> {
        let filled = self.is_default.then(|| self.serde.round_trip(&Tree::empty_map()))?.ok()?;
        let keys = changes.iter().flat_map(|change| change.entries().unwrap_or_default());
        (unordered(&filled) == unordered(&self.written))
            .then(|| keys.map(|pair| pair.name().to_owned()).collect())
    }
}
