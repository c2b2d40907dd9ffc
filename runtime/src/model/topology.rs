//! A valid graph as the scheduler sees it: flat arrays, with no names, types or code.

use std::sync::Arc;
use std::time::Duration;

use super::duration::micros;
use super::name::NodeIndex;
use super::policy::Policy;

/// What a node wants of one of its deps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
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
    /// That it gave `true`.
    When,
    /// That it gave `false`.
    Unless,
}

impl EdgeKind {
    /// Whether the dep is handed to the node. A node's inputs are these edges, in order.
    pub(crate) fn reads(self) -> bool {
        matches!(self, EdgeKind::Value | EdgeKind::Optional | EdgeKind::Outcome | EdgeKind::Each)
    }

    /// Whether the dep is a guard, and says no by giving `truth`.
    #[inline]
    pub(crate) fn says_no(self, truth: bool) -> bool {
        matches!((self, truth), (EdgeKind::When, false) | (EdgeKind::Unless, true))
    }
}

/// One end of an edge, seen from the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Edge {
    pub(crate) node: NodeIndex,
    pub(crate) kind: EdgeKind,
}

/// A list of edges per node. Two nodes may be joined more than once, by a guard and a value, say.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Edges {
    /// Where each list starts, and then where the last one ends.
    bounds: Vec<usize>,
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
        self.bounds.push(self.edges.len());
    }

    /// Adds to the list of the last node.
    #[inline]
    pub(crate) fn push(&mut self, edge: Edge) {
        if let [_, .., end] = &mut self.bounds[..] {
            *end += 1;
            self.edges.push(edge);
        }
    }

    /// The number of nodes.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline]
    pub(crate) fn of(&self, node: NodeIndex) -> &[Edge] {
        let end = self.bounds[node.index() + 1];
        &self.edges[self.bounds[node.index()]..end]
    }

    /// The length of each node's list.
    pub(crate) fn counts(&self) -> impl ExactSizeIterator<Item = usize> {
        self.bounds.array_windows().map(|[start, end]| end - start)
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
            for edge in &self.edges[start..end] {
                let next = &mut ends[edge.node.index()];
                edges[*next] = Edge { node, kind: edge.kind };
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

/// Where an attempt runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Class {
    /// On the async runtime. It can be dropped at any await.
    Async,
    /// On a thread of its own. It cannot be stopped.
    Blocking,
}

impl Class {
    pub(crate) const BOTH: [Class; 2] = [Class::Async, Class::Blocking];
}

/// The slots that an attempt needs. Nodes that need the same slots wait in the same lane.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Lane {
    pub(crate) class: Class,
    /// Positions among the workflow's pools, ascending and distinct.
    pub(crate) pools: Vec<usize>,
}

/// A policy with its names and defaults resolved. Nodes without options share one.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Rules {
    pub(crate) policy: Policy,
    pub(crate) lane: usize,
    /// How many items may be in flight, if the node fans out.
    pub(crate) fan_out: Option<usize>,
    /// The output is known beforehand.
    pub(crate) provided: bool,
}

/// Everything that the scheduler needs to know about a graph.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Topology {
    pub(crate) deps: Arc<Edges>,
    pub(crate) dependants: Edges,
    /// Per node, a position in `rules`.
    pub(crate) rules_of: Vec<u32>,
    pub(crate) rules: Vec<Rules>,
    pub(crate) lanes: Vec<Lane>,
    /// Per node, whether its output outlives its readers.
    pub(crate) kept: Vec<bool>,
}

impl Topology {
    pub(crate) fn len(&self) -> usize {
        self.rules_of.len()
    }

    pub(crate) fn rules(&self, node: NodeIndex) -> &Rules {
        &self.rules[self.rules_of[node.index()] as usize]
    }

    pub(crate) fn lane(&self, node: NodeIndex) -> &Lane {
        &self.lanes[self.rules(node).lane]
    }

    /// Per node, the length of the longest path from its start to the end of the run, when each
    /// node takes `duration`. No rank is zero.
    pub(crate) fn ranks(&self, duration: impl Fn(NodeIndex) -> Duration) -> Arc<[u64]> {
        let mut ranks = vec![0u64; self.len()];
        for node in self.deps.sorted() {
            let rest = self.dependants.of(node).iter().map(|edge| ranks[edge.node.index()]).max();
            let own = micros(duration(node)).max(1);
            ranks[node.index()] = own.saturating_add(rest.unwrap_or(0));
        }
        ranks.into()
    }
}
