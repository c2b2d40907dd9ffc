//! Decides which nodes may take a stream item by item without a deadlock.
//!
//! A stream moves only while all its stages and readers do. One of those that first waits for the
//! stream's end would hold it up for ever, and so would two that wait for each other's streams. Such a
//! node takes its lists whole instead.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::edges::Edge;
use crate::model::name::NodeIndex;

/// Streams that a reader joins hold each other up. They are known by their first source.
type Group = NodeIndex;

/// Nodes are shown to it in the order of their deps.
#[derive(Default)]
pub(super) struct Waits {
    group_of: BTreeMap<NodeIndex, Group>,
    /// The groups that must have ended before a node can start.
    awaited: BTreeMap<NodeIndex, BTreeSet<Group>>,
    /// The groups that must have ended before a group can move.
    held_up_by: BTreeMap<Group, BTreeSet<Group>>,
}

impl Waits {
    fn awaited_through(&self, edge: &Edge) -> impl Iterator<Item = Group> {
        let own = self.group_of.get(&edge.node).filter(|_| !edge.streams);
        self.awaited.get(&edge.node).into_iter().flatten().chain(own).copied()
    }

    fn holds_up(&self, group: Group, other: Group) -> bool {
        let (mut seen, mut stack) = (BTreeSet::new(), vec![other]);
        while let Some(next) = stack.pop() {
            if seen.insert(next) {
                stack.extend(self.held_up_by.get(&next).into_iter().flatten());
            }
        }
        seen.contains(&group)
    }

    /// The dep that rules out streaming along the edges that are marked for it.
    pub(super) fn obstacle(&self, deps: &[Edge]) -> Option<NodeIndex> {
        let group = self.group_of[&deps.iter().find(|edge| edge.streams)?.node];
        let waits_for_it =
            |edge: &&Edge| self.awaited_through(edge).any(|other| self.holds_up(group, other));
        deps.iter().find(waits_for_it).map(|edge| edge.node)
    }

    pub(super) fn add(&mut self, node: NodeIndex, deps: &[Edge], is_source: bool) {
        let awaited = BTreeSet::from_iter(deps.iter().flat_map(|edge| self.awaited_through(edge)));
        let joined = deps.iter().find(|edge| edge.streams).map(|edge| self.group_of[&edge.node]);
        if let Some(group) = joined.or(is_source.then_some(node)) {
            self.group_of.insert(node, group);
            self.held_up_by.entry(group).or_default().extend(&awaited);
        }
        if !awaited.is_empty() {
            self.awaited.insert(node, awaited);
        }
    }
}
