//! Finds a value of a tree by its address, and the way back up from it.

use std::collections::HashMap;

use super::de_error::Address;
use super::path::{KeyPath, Step};
use super::value::{Pair, Tree};

/// How a value hangs from its parent.
#[derive(Clone, Copy)]
enum Link<'a> {
    Item(&'a Tree, usize),
    Key(&'a Tree, &'a Pair),
    Value(&'a Tree, &'a Pair),
}

pub(super) struct Links<'a> {
    pub(super) root: &'a Tree,
    links: HashMap<Address, Link<'a>>,
}

impl<'a> Links<'a> {
    pub(super) fn new(root: &'a Tree) -> Self {
        let mut links = HashMap::new();
        for parent in root.descendants() {
            for (index, item) in parent.items().unwrap_or_default().iter().enumerate() {
                links.insert(Address::of(item), Link::Item(parent, index));
            }
            for pair in parent.entries().unwrap_or_default() {
                links.insert(Address::of(&pair.key), Link::Key(parent, pair));
                links.insert(Address::of(&pair.value), Link::Value(parent, pair));
            }
        }
        Self { root, links }
    }

    /// The number of keys and values.
    pub(super) fn count(&self) -> usize {
        self.links.len() + 1
    }

    pub(super) fn find(&self, address: Option<Address>) -> &'a Tree {
        match address.and_then(|address| self.links.get(&address)) {
            Some(&Link::Item(list, index)) => list.items().map_or(list, |items| &items[index]),
            Some(Link::Key(_, pair)) => &pair.key,
            Some(Link::Value(_, pair)) => &pair.value,
            None => self.root,
        }
    }

    /// For a key its value, and otherwise `tree` itself.
    pub(super) fn value_of(&self, tree: &'a Tree) -> &'a Tree {
        match self.links.get(&Address::of(tree)) {
            Some(Link::Key(_, pair)) => &pair.value,
            _ => tree,
        }
    }

    /// The path of a value, or of the map that a key is in.
    pub(super) fn path(&self, mut tree: &'a Tree) -> KeyPath {
        let mut steps = Vec::new();
        while let Some(&link) = self.links.get(&Address::of(tree)) {
            let (parent, step) = match link {
                Link::Item(list, index) => (list, Some(Step::Index(index))),
                Link::Key(map, _) => (map, None),
                Link::Value(map, pair) => (map, Some(Step::key(pair.name()))),
            };
            steps.extend(step);
            tree = parent;
        }
        steps.reverse();
        KeyPath(steps)
    }
}
