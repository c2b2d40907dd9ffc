//! A valid graph as the engine sees it: flat arrays, with no names, types or code.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::duration::micros;
use super::edges::{Edge, Edges};
use super::flow::{Flows, NodeFacts, StagePlan};
use super::lineage::Between;
use super::name::NodeIndex;
use super::policy::Policy;
use super::serial;

/// Where an attempt runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Class {
    /// On the async runtime. It can be dropped at any await.
    Async,
    /// On a thread of its own. It cannot be stopped.
    Blocking,
}

impl Class {
    pub(crate) const BOTH: [Class; 2] = [Class::Async, Class::Blocking];
}

/// A policy with its names and defaults resolved. Nodes without options share one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub(crate) policy: Policy,
    pub(crate) class: Class,
    /// Positions among the workflow's pools, ascending and distinct.
    pub(crate) pools: Vec<usize>,
    /// The same for all nodes that need the same class and pools.
    pub(crate) lane: u32,
    /// How many of its attempts may run at once.
    pub(crate) concurrency: usize,
    /// If it is a source, its dependants get its list whole all the same.
    pub(crate) passes_whole: bool,
    /// The output is known beforehand.
    pub(crate) provided: bool,
    /// It has a `cost` or a `key`, which the host works out before each attempt.
    pub(crate) estimated: bool,
    /// It can ask for an item's position, so an item waits until that is known.
    pub(crate) positional: bool,
    /// For each of its lists, how that lies to its items. Empty if it has at most one.
    pub(crate) between: Vec<Between>,
    /// A cleanup releases its output. [`Topology::new`] sets this and what follows.
    pub(crate) lease: bool,
    /// Its position in [`Flows::stages`], if it has items or reads a stream.
    pub(crate) stage: Option<u32>,
    /// See [`StagePlan::fans_out`].
    pub(crate) fans_out: bool,
}

impl Rules {
    /// Those of a node that has no pools and no items.
    pub(crate) fn plain(class: Class) -> Rules {
        Rules {
            policy: Policy::DEFAULT,
            class,
            pools: Vec::new(),
            lane: 0,
            concurrency: 1,
            passes_whole: false,
            provided: false,
            estimated: false,
            positional: false,
            between: Vec::new(),
            lease: false,
            stage: None,
            fans_out: false,
        }
    }
}

/// Everything that the engine needs to know about a graph.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Topology {
    /// The graph's, then those by which cleanups wait for the users of their leases.
    #[serde(with = "serial::shared")]
    pub(crate) deps: Arc<Edges>,
    pub(crate) dependants: Edges,
    /// Per node, a position in `rules`.
    rules_of: Vec<u32>,
    pub(crate) rules: Vec<Rules>,
    /// Per node, whether its output outlives its readers.
    pub(crate) kept: Vec<bool>,
    pub(crate) flows: Flows,
}

impl Topology {
    /// `deps` has no cycle. `is_kept` is given each node and its dependants.
    pub(crate) fn new(
        mut deps: Arc<Edges>,
        mut rules_of: Vec<u32>,
        mut rules: Vec<Rules>,
        is_kept: impl Fn(NodeIndex, &[Edge]) -> bool,
    ) -> Topology {
        let mut dependants = deps.reversed();
        let nodes = NodeIndex::all(rules_of.len());
        let kept = Vec::from_iter(nodes.clone().map(|node| is_kept(node, dependants.of(node))));
        let facts = |node: NodeIndex| {
            let Rules { policy, concurrency, between, passes_whole, .. } =
                &rules[rules_of[node.index()] as usize];
            let (concurrency, passes_whole) = (*concurrency, *passes_whole);
            NodeFacts { policy, concurrency, between, passes_whole, kept: kept[node.index()] }
        };
        let has_sources = rules.iter().any(|rules| rules.policy.stream);
        let flows = Flows::plan(&mut deps, &dependants, has_sources, facts);
        if has_sources {
            dependants = deps.reversed();
        }

        let mut amend = |node: NodeIndex, change: &dyn Fn(&mut Rules)| {
            let mut own = rules[rules_of[node.index()] as usize].clone();
            change(&mut own);
            rules_of[node.index()] = rules.len() as u32;
            rules.push(own);
        };
        for (stage, plan) in (0..).zip(&flows.stages) {
            amend(plan.node, &|rules| {
                (rules.stage, rules.fans_out) = (Some(stage), plan.fans_out())
            });
        }
        let mut topology = Topology { deps, dependants, rules_of, rules, kept, flows };
        if topology.rules.iter().any(|rules| rules.policy.always) {
            for lease in Vec::from_iter(nodes.flat_map(|node| topology.leases_of(node))) {
                let own = Rules { lease: true, ..topology.rules(lease).clone() };
                topology.rules_of[lease.index()] = topology.rules.len() as u32;
                topology.rules.push(own);
            }
        }
        topology
    }

    pub(crate) fn len(&self) -> usize {
        self.rules_of.len()
    }

    #[inline]
    pub(crate) fn rules(&self, node: NodeIndex) -> &Rules {
        &self.rules[self.rules_of[node.index()] as usize]
    }

    /// If the node has items, or reads a stream.
    #[inline]
    pub(crate) fn stage(&self, node: NodeIndex) -> Option<&StagePlan> {
        self.rules(node).stage.map(|stage| &self.flows.stages[stage as usize])
    }

    /// The deps whose outputs a cleanup cannot do without, and is taken to release.
    pub(crate) fn leases_of(&self, node: NodeIndex) -> impl Iterator<Item = NodeIndex> {
        let deps = if self.rules(node).policy.always { self.deps.of(node) } else { &[] };
        let taken = deps.iter().filter(|edge| edge.kind.releases());
        taken.map(|edge| edge.node).filter(|&dep| !self.rules(dep).provided)
    }

    /// Whether a run's `limit` cuts the whole list `dep` short for the fan-out `node`. A cleanup gets
    /// every lease, and a list that was made item by item has been cut at its origin.
    pub(crate) fn is_limited(&self, node: NodeIndex, dep: NodeIndex) -> bool {
        !self.rules(node).policy.always
            && !self.stage(dep).is_some_and(|plan| plan.fans_out() || plan.streams)
    }

    /// Per node, whether some cleanup releases its output.
    #[cfg(feature = "journal")]
    pub(crate) fn leases(&self) -> Vec<bool> {
        NodeIndex::all(self.len()).map(|node| self.rules(node).lease).collect()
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
