//! The edges of a graph, in flat arrays.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::name::NodeIndex;

/// What a node wants of one of its deps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum EdgeKind {
    /// Only to run after it.
    Order,
    /// Its output.
    Value,
    /// Its output, or nothing if it was skipped.
    Optional,
    /// Its output or its failure.
    Outcome,
    /// Its output, element by element.
    Each,
    /// All of its elements that were made from one of another list.
    Gather,
    /// Its elements, one after the other in a single attempt.
    Reader,
    /// That it gave `true`.
    When,
    /// That it gave `false`.
    Unless,
}

impl EdgeKind {
    /// Whether the dep is handed to the node. A node's inputs are these edges, in order.
    pub(crate) fn reads(self) -> bool {
        !matches!(self, EdgeKind::Order | EdgeKind::When | EdgeKind::Unless)
    }

    /// Whether each item of the node gets a part of the dep's list.
    pub(crate) fn is_per_item(self) -> bool {
        matches!(self, EdgeKind::Each | EdgeKind::Gather)
    }

    /// Whether a cleanup that has this edge releases the dep's output, which makes that a lease.
    pub(crate) fn releases(self) -> bool {
        matches!(self, EdgeKind::Value | EdgeKind::Each)
    }

    /// Whether the dep is a guard, and says no by giving `truth`.
    #[inline]
    pub(crate) fn says_no(self, truth: bool) -> bool {
        matches!((self, truth), (EdgeKind::When, false) | (EdgeKind::Unless, true))
    }
}

/// One end of an edge, seen from the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Edge {
    pub(crate) node: NodeIndex,
    pub(crate) kind: EdgeKind,
    /// Items pass one by one, so the node does not wait for the dep to settle. Only the edges of a
    /// [`Topology`](super::topology::Topology) can have it.
    pub(crate) streams: bool,
}

impl Edge {
    #[inline]
    pub(crate) fn new(node: NodeIndex, kind: EdgeKind) -> Edge {
        Edge { node, kind, streams: false }
    }

    /// Whether the node gets the dep's output in one piece.
    #[inline]
    pub(crate) fn reads_whole(self) -> bool {
        self.kind.reads() && !self.streams
    }
}

/// A list of edges per node. Two nodes may be joined more than once, by a guard and a value, say.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Edges {
    /// Where each list starts, and then where the last one ends.
    bounds: Vec<u32>,
    edges: Vec<Edge>,
}

impl Default for Edges {
    fn default() -> Edges {
        Edges { bounds: vec![0], edges: Vec::new() }
    }
}

impl Edges {
    /// Starts the list of the next node.
    #[inline]
    pub(crate) fn push_node(&mut self) {
        self.bounds.push(self.edges.len() as u32);
    }

    /// Adds to the list of the last node, unless it [is full](Edges::is_full).
    #[inline]
    pub(crate) fn push(&mut self, edge: Edge) {
        if let [_, .., end] = &mut self.bounds[..]
            && *end < u32::MAX
        {
            *end += 1;
            self.edges.push(edge);
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.edges.len() == u32::MAX as usize
    }

    /// The number of nodes.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline]
    pub(crate) fn of(&self, node: NodeIndex) -> &[Edge] {
        &self.edges[self.range(node)]
    }

    #[inline]
    fn range(&self, node: NodeIndex) -> Range<usize> {
        let end = self.bounds[node.index() + 1];
        self.bounds[node.index()] as usize..end as usize
    }

    pub(crate) fn of_mut(&mut self, node: NodeIndex) -> &mut [Edge] {
        let range = self.range(node);
        &mut self.edges[range]
    }

    /// `starts`, and all nodes that edges lead to from there.
    pub(crate) fn reached_from(
        &self,
        starts: impl IntoIterator<Item = NodeIndex>,
    ) -> BTreeSet<NodeIndex> {
        let (mut reached, mut stack) = (BTreeSet::new(), Vec::from_iter(starts));
        while let Some(node) = stack.pop() {
            if reached.insert(node) {
                stack.extend(self.of(node).iter().map(|edge| edge.node));
            }
        }
        reached
    }

    /// The length of each node's list.
    pub(crate) fn counts(&self) -> impl ExactSizeIterator<Item = usize> {
        self.bounds.array_windows().map(|[start, end]| (end - start) as usize)
    }

    /// The edges of all nodes.
    pub(crate) fn all(&self) -> &[Edge] {
        &self.edges
    }

    /// The same edges, seen from their other ends.
    pub(crate) fn reversed(&self) -> Edges {
        let mut bounds = vec![0; self.bounds.len()];
        let ends = &mut bounds[1..];
        for edge in &self.edges {
            ends[edge.node.index()] += 1;
        }
        // Each entry becomes the start of its list, and reaches the end as the list is filled.
        let mut start = 0;
        for end in &mut *ends {
            start += std::mem::replace(end, start);
        }
        let mut edges = self.edges.clone();
        for (node, &[start, end]) in (0..).map(NodeIndex).zip(self.bounds.array_windows()) {
            for edge in &self.edges[start as usize..end as usize] {
                let next = &mut ends[edge.node.index()];
                edges[*next as usize] = Edge { node, ..*edge };
                *next += 1;
            }
        }
        Edges { bounds, edges }
    }

    /// The nodes in an order in which each comes before all that its edges lead to. Nodes on a
    /// cycle, and those that it leads to, are left out.
    pub(crate) fn sorted(&self) -> Vec<NodeIndex> {
        let mut incoming = vec![0usize; self.len()];
        for edge in &self.edges {
            incoming[edge.node.index()] += 1;
        }
        let mut order: Vec<NodeIndex> =
            NodeIndex::all(self.len()).filter(|node| incoming[node.index()] == 0).collect();
        let mut next = 0;
        while let Some(&node) = order.get(next) {
            next += 1;
            for edge in self.of(node) {
                incoming[edge.node.index()] -= 1;
                if incoming[edge.node.index()] == 0 {
                    order.push(edge.node);
                }
            }
        }
        order
    }
}
