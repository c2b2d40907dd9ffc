//! Lays one tree over another.

use std::collections::{BTreeMap, HashMap};

use super::error::{Detail, TreeError};
use super::path::{KeyPath, Step};
use super::value::{Content, Pair, Source, Style, Tree};

/// Reads `base` with `changes` merged over it, in order.
///
/// Where a change spells a key by another of its serde aliases than the tree below does, the key
/// is respelled in `changes`, so that it replaces that one.
pub(crate) fn read_merged<T>(
    base: &Tree,
    changes: &mut [Tree],
    read: impl Fn(&Tree) -> Result<T, Vec<TreeError>>,
) -> Result<T, Vec<TreeError>> {
    loop {
        let errors = match read(&merged(base, changes)) {
            Ok(value) => return Ok(value),
            Err(errors) => errors,
        };
        // Each round leaves one spelling fewer, so this ends.
        let mut is_respelled = false;
        for error in &errors {
            let Detail::SameKey { first, second } = &error.detail else { continue };
            for change in &mut *changes {
                let has = |key: &str| change.get(&error.path.join(Step::key(key))).is_some();
                if has(second) && !has(first) {
                    *change = respelled(change, &error.path, second, first);
                    is_respelled = true;
                }
            }
        }
        if !is_respelled {
            return Err(errors);
        }
    }
}

pub(super) fn merged(base: &Tree, changes: &[Tree]) -> Tree {
    let mut tree = base.clone();
    changes.iter().for_each(|change| tree.merge(change.clone()));
    tree
}

fn respelled(tree: &Tree, map: &KeyPath, from: &str, to: &str) -> Tree {
    let (from, to) = (map.join(Step::key(from)), map.join(Step::key(to)));
    let value = tree.get(&from).cloned();
    tree.edited(&Edits::from([(from, None), (to, value)]))
}

/// Values to put in place, or with `None` to take out.
pub(super) type Edits = BTreeMap<KeyPath, Option<Tree>>;

/// An edit, and what is left of its path.
type Edit<'a> = (&'a [Step], Option<&'a Tree>);

impl Tree {
    /// Lays `over` on top: maps merge key by key, and anything else replaces what was there.
    pub(crate) fn merge(&mut self, over: Tree) {
        let (Content::Map(base), Content::Map(changes)) = (&self.content, &over.content) else {
            *self = over;
            return;
        };
        let positions: HashMap<&str, usize> = base.iter().map(Pair::name).zip(0..).collect();
        let mut pairs = base.to_vec();
        for change in changes.iter().cloned() {
            match positions.get(change.name()) {
                Some(&position) => pairs[position].value.merge(change.value),
                None => pairs.push(change),
            }
        }
        self.content = Content::Map(pairs.into());
        // Text that only looks like a map is replaced like any text.
        self.source = if let Source::Flag(_) = self.source { over.source } else { Source::Other };
    }

    /// A copy with `edits` made. One that leads through a missing key has no effect.
    pub(super) fn edited(&self, edits: &Edits) -> Tree {
        let edits = edits.iter().map(|(path, value)| (&path[..], value.as_ref()));
        self.edit(&edits.collect::<Vec<_>>()).unwrap_or_else(Tree::empty_map)
    }

    fn edit(&self, edits: &[Edit<'_>]) -> Option<Tree> {
        let mut below = BTreeMap::<&Step, Vec<Edit<'_>>>::new();
        for &(path, value) in edits {
            let Some((step, rest)) = path.split_first() else { return value.cloned() };
            below.entry(step).or_default().push((rest, value));
        }
        let mut edit = |step: Step, child: &Tree| match below.remove(&step) {
            Some(edits) => child.edit(&edits),
            None => Some(child.clone()),
        };
        let content = match &self.content {
            Content::Scalar(..) => self.content.clone(),
            Content::List(_) => {
                Content::List(self.children().filter_map(|(step, item)| edit(step, item)).collect())
            }
            Content::Map(old) => {
                let mut pairs = Vec::new();
                for pair in old.iter() {
                    let value = edit(Step::key(pair.name()), &pair.value);
                    pairs.extend(value.map(|value| Pair { key: pair.key.clone(), value }));
                }
                for (step, edits) in below {
                    if let (Step::Key(name), [([], Some(value)), ..]) = (step, &edits[..]) {
                        pairs.push(Pair::new(name, Tree::clone(value)));
                    }
                }
                Content::Map(pairs.into())
            }
        };
        Some(Tree { place: self.place.clone(), content, source: self.source.clone() })
    }

    /// A plain scalar from the same place.
    pub(super) fn with_text(&self, text: &str) -> Tree {
        Tree::scalar(self.place.clone(), text, Style::Plain)
    }
}
