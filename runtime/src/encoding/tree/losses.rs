//! Decides which of the fields that serde does not give back a change has really lost.

use std::collections::{BTreeSet, HashSet};

use super::debug_fields::{self, Fields};
use super::error::Place;
use super::hidden::{Hidden, gives_a_field_twice};
use super::merge::merged;
use super::path::{KeyPath, Step};
use super::round_trip::Serde;
use super::value::{Pair, Tree};
use crate::model::value::Value;

/// No more fields of one sort are named than this.
const MAX_NAMED: usize = 20;

/// A change that has been made.
pub(super) struct Changed<'a> {
    pub(super) serde: Serde,
    pub(super) before: &'a Value,
    pub(super) after: &'a Value,
    /// The tree that stood for `before`.
    pub(super) tree: &'a Tree,
    pub(super) changes: &'a [Tree],
    /// The top-level keys that were read anew, if the others were left to the type's default.
    pub(super) rebuilt: Option<&'a HashSet<String>>,
}

impl Changed<'_> {
    /// The names of the lost fields. One of `hidden` or `lossy` is lost unless a change replaces it
    /// or `Debug` shows its value. Any field is lost that `Debug` shows to be altered.
    pub(super) fn losses(&self, hidden: &[Hidden], lossy: &[&str]) -> BTreeSet<String> {
        let whole = merged(self.tree, self.changes);
        let debug = self.debug(self.before).unwrap_or_default();
        let masks = hidden.iter().filter(|hidden| hidden.shows_in_debug);
        let masks: HashSet<&str> = masks.filter_map(|mask| mask.path.keys().last()).collect();
        let is_shown = |key: &str| debug_fields::shows_plainly(&debug, key);
        let is_at_risk = |path: &KeyPath| {
            self.rebuilt.is_none_or(|keys| path.keys().next().is_some_and(|key| keys.contains(key)))
                && !path.keys().last().is_some_and(is_shown)
                && !self.is_set_by_alias(&whole, path)
        };

        // A field goes with its variant, when a change chooses another.
        let result = (self.serde.write)(self.after).ok();
        let remains =
            |path: &KeyPath| result.as_ref().is_none_or(|it| it.get(path.parent()).is_some());
        let hidden = (hidden.iter().filter(|hidden| !hidden.shows_in_debug))
            .map(|hidden| hidden.path.clone())
            .filter(|path| !is_replaced(&whole, path) && remains(path) && is_at_risk(path));

        let lossy = lossy.iter().filter_map(|path| {
            let keys = Vec::from_iter(path.split('.').filter(|key| !key.is_empty()));
            let path = KeyPath(keys.iter().map(|key| Step::key(key)).collect());
            let is_shown = keys.last().is_some_and(|key| masks.contains(key));
            (is_from_code(&whole, &keys) && !is_shown && is_at_risk(&path)).then_some(path)
        });
        let lost = hidden.take(MAX_NAMED).chain(lossy).map(|path| path.to_string());
        lost.chain(self.altered_in_debug(&debug)).collect()
    }

    fn debug(&self, value: &Value) -> Option<Fields> {
        self.serde.debug.map(|debug| debug_fields::fields(&debug(value)))
    }

    fn is_set_by_alias(&self, whole: &Tree, path: &KeyPath) -> bool {
        let Some(Step::Key(key)) = path.last() else { return false };
        whole.get(path).is_none() && gives_a_field_twice(self.serde, whole, path.parent(), &[key])
    }

    /// The fields that the round trip alone alters, and that no change replaces.
    fn altered_in_debug(&self, before: &Fields) -> Vec<String> {
        let unchanged = || self.debug(&(self.serde.read)(self.tree).ok()?);
        let Some((after, unchanged)) =
            self.debug(self.after).and_then(|it| Some((it, unchanged()?)))
        else {
            return Vec::new();
        };
        let is_altered = |names: &&Vec<String>| {
            let parent = &names[..names.len().saturating_sub(1)];
            before.get(*names) != unchanged.get(*names)
                // A field that a change has reached no longer holds what the round trip left there.
                && unchanged.get(*names) == after.get(*names)
                && (parent.is_empty() || after.contains_key(parent))
                && !self.changes.iter().any(|change| sets(change, names))
        };
        let altered = before.keys().chain(unchanged.keys()).filter(is_altered);
        altered.take(MAX_NAMED).map(|names| names.join(".")).collect()
    }
}

/// Whether `change` replaces the field that `Debug` calls by these names.
fn sets(change: &Tree, names: &[String]) -> bool {
    let Some(pairs) = change.entries() else { return true };
    let Some((name, rest)) = names.split_first() else { return false };
    let is_named = |pair: &&Pair| debug_fields::is_same_name(name, pair.name());
    pairs.iter().filter(is_named).any(|pair| sets(&pair.value, rest))
}

/// Whether a change has replaced the value at `path`, or one around it.
fn is_replaced(whole: &Tree, path: &[Step]) -> bool {
    (0..=path.len())
        .any(|depth| whole.get(&path[..depth]).is_some_and(|it| it.place != Place::Code))
}

/// Whether `tree` has a value from code that holds the field at `keys`, or would if it were written.
fn is_from_code(tree: &Tree, keys: &[&str]) -> bool {
    if tree.place != Place::Code {
        return false;
    }
    let Some((key, rest)) = keys.split_first() else { return true };
    match tree.get(&[Step::key(key)]) {
        Some(value) => is_from_code(value, rest),
        None if rest.is_empty() && tree.entries().is_some_and(|pairs| !pairs.is_empty()) => true,
        None => tree.children().any(|(_, child)| is_from_code(child, keys)),
    }
}
