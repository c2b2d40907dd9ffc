//! Hashes an op and all that it reaches.

use std::sync::Arc;

use super::index::{Index, ItemId, ModuleId};
use super::lex::File;
use super::owners::Owners;
use super::scan::{Scanned, Scanner};
use crate::hash::Hash;

/// The items that ops have reached so far. Each is read once for all of them.
pub(super) struct Graph {
    nodes: Vec<Option<Scanned>>,
}

/// The items that one op reaches.
///
/// They are numbered in the order in which they are found, which depends only on what they say. So
/// the hash tells which name means which item, and not where any of them stands.
struct Walk {
    hash: Hash,
    found: Vec<ItemId>,
    /// For each item its number, from 1, or 0.
    numbers: Box<[usize]>,
    /// For each trigger, the items that wait for it, or `None` once it has been used.
    waiting: Box<[Option<Vec<ItemId>>]>,
}

impl Graph {
    pub(super) fn new(index: &Index) -> Graph {
        Graph { nodes: index.items.iter().map(|_| None).collect() }
    }

    pub(super) fn hash(
        &mut self,
        index: &mut Index,
        owners: &Owners,
        scopes: &[ModuleId],
        op: &Arc<File>,
    ) -> u128 {
        let mut walk = Walk {
            hash: Hash::new(),
            found: Vec::new(),
            numbers: vec![0; index.items.len()].into(),
            waiting: owners.ownerless.iter().cloned().map(Some).collect(),
        };
        let mut scanner = Scanner::new(index, owners, scopes.to_vec(), op.path.clone());
        scanner.read(op, op.all());
        walk.add(&scanner.finish());
        let mut at = 0;
        while let Some(&id) = walk.found.get(at) {
            walk.add(self.nodes[id].get_or_insert_with(|| scan(index, owners, id)));
            for &(trigger, owned) in &owners.owned[id] {
                match trigger.and_then(|trigger| walk.waiting[trigger].as_mut()) {
                    Some(waiting) => waiting.push(owned),
                    None => _ = walk.number(owned),
                }
            }
            at += 1;
        }
        walk.hash.value()
    }
}

fn scan(index: &mut Index, owners: &Owners, id: ItemId) -> Scanned {
    let item = index.items[id].clone();
    let mut scanner = Scanner::new(index, owners, vec![item.module], item.file.path.clone());
    for part in item.header.iter().chain([&item.outline]) {
        scanner.read(&item.file, part.tokens.clone());
    }
    scanner.finish()
}

impl Walk {
    fn number(&mut self, id: ItemId) -> usize {
        if self.numbers[id] == 0 {
            self.found.push(id);
            self.numbers[id] = self.found.len();
        }
        self.numbers[id]
    }

    fn add(&mut self, node: &Scanned) {
        self.hash.number(node.hash.value());
        for &edge in &node.edges {
            let number = self.number(edge);
            self.hash.number(number as u128);
        }
        for &trigger in &node.triggers {
            if let Some(waiting) = self.waiting[trigger].take() {
                waiting.into_iter().for_each(|id| _ = self.number(id));
            }
        }
    }
}
