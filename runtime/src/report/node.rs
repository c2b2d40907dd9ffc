//! The report of one node.

use std::time::Duration;

use super::Facts;
use crate::model::failure::Failure;
use crate::model::name::{NodeId, NodeIndex};
use crate::model::pool::Costs;
use crate::model::record::{FailedItem, ItemCounts, NodeState, Origin};
use crate::model::rerun::RerunReason;
use crate::model::time::Time;

/// How one node ended. Its moments count from the start of the run.
#[derive(Debug, Clone)]
pub struct NodeReport {
    id: NodeId,
    state: NodeState,
    attempts: u32,
    ready_at: Option<Duration>,
    started_at: Option<Duration>,
    settled_at: Duration,
    items: Option<ItemCounts>,
    failure: Option<Failure>,
    origin: Option<Origin>,
    rerun_reason: Option<RerunReason>,
    failed_items: Vec<FailedItem>,
    pub(crate) spent: Costs,
    /// How many items each attempt takes.
    pub(super) grain: Grain,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Grain {
    /// One attempt does all of the node's work, also if that gives or reads a stream.
    Node,
    Item,
    Batch,
}

impl NodeReport {
    pub(super) fn new(facts: &Facts, node: NodeIndex) -> NodeReport {
        let record = facts.records[node.index()];
        let offset = |moment: Time| moment.known().map(|moment| moment.since(facts.started_at));
        let def = facts.plan.graph.node(node);
        NodeReport {
            grain: match (def.fan(), def.options().policy.batch) {
                (None, _) => Grain::Node,
                (Some(_), None) => Grain::Item,
                (Some(_), Some(_)) => Grain::Batch,
            },
            id: facts.plan.graph.public_id(node),
            state: record.state,
            attempts: record.attempts,
            ready_at: offset(record.ready_at),
            started_at: offset(record.started_at),
            settled_at: record.settled_at.min(facts.ended_at).since(facts.started_at),
            items: facts.items.get(&node).copied(),
            failure: facts.failures.get(&node).cloned(),
            origin: Origin::of(record.state, facts.origins.get(&node)),
            rerun_reason: facts.reruns.get(&node).cloned(),
            failed_items: facts.failed_items.get(&node).cloned().unwrap_or_default(),
            spent: facts.spent.get(&node).cloned().unwrap_or_default(),
        }
    }

    /// The id of the node.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// How it ended.
    pub fn state(&self) -> NodeState {
        self.state
    }

    /// How many attempts started. For a fan-out, those of all its items; a batch is one attempt.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// When its deps had settled, if it was allowed to run then.
    pub fn ready_at(&self) -> Option<Duration> {
        self.ready_at
    }

    /// When its first attempt started.
    pub fn started_at(&self) -> Option<Duration> {
        self.started_at
    }

    /// When it reached its final state.
    pub fn settled_at(&self) -> Duration {
        self.settled_at
    }

    /// The time from its first start to its end, backoffs included. Zero if it never started.
    pub fn elapsed(&self) -> Duration {
        self.started_at.map_or(Duration::ZERO, |started| self.settled_at.saturating_sub(started))
    }

    /// What became of its items, if it fanned out or is a source.
    pub fn items(&self) -> Option<ItemCounts> {
        self.items
    }

    /// The first 100 of its items that failed for good, by position, be they tolerated or not.
    pub fn failed_items(&self) -> &[FailedItem] {
        &self.failed_items
    }

    /// What its attempts have cost in `unit`; see [`Report::spent`](crate::Report::spent).
    pub fn spent(&self, unit: &str) -> f64 {
        self.spent.of(unit)
    }

    /// Why it has no output, unless it succeeded. A skipped node has one too.
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// Where its output came from, if it succeeded.
    pub fn origin(&self) -> Option<Origin> {
        self.origin
    }

    /// Why it ran although a result of it was stored.
    pub fn rerun_reason(&self) -> Option<&RerunReason> {
        self.rerun_reason.as_ref()
    }
}
