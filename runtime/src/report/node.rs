//! The report of one node.

use std::time::Duration;

use crate::model::failure::Failure;
use crate::model::name::NodeId;
use crate::model::pool::Costs;
use crate::model::record::{FailedItem, ItemCounts, NodeState, Origin};
use crate::model::rerun::RerunReason;

/// How one node ended. Its moments count from the start of the run.
#[derive(Debug, Clone)]
pub struct NodeReport {
    pub(super) id: NodeId,
    pub(super) state: NodeState,
    pub(super) attempts: u32,
    pub(super) ready_at: Option<Duration>,
    pub(super) started_at: Option<Duration>,
    pub(super) settled_at: Duration,
    pub(super) items: Option<ItemCounts>,
    pub(super) failure: Option<Failure>,
    pub(super) origin: Option<Origin>,
    pub(super) rerun_reason: Option<RerunReason>,
    pub(super) failed_items: Vec<FailedItem>,
    pub(crate) spent: Costs,
    pub(super) children: Children,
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

/// How a [child](crate::Context::run) ended, from [`NodeReport::children`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ChildReport {
    /// The key that its parent gave it.
    pub key: String,
    /// The item that ran it, if its parent fans out.
    pub item: Option<usize>,
    /// The id of its run, under which a journal has it.
    pub run_id: String,
    /// Its nodes. Their moments count from its own start.
    pub nodes: Vec<NodeReport>,
}

/// The children of one node.
#[derive(Debug, Clone, Default)]
pub(crate) struct Children {
    pub(super) count: usize,
    pub(super) first: Vec<ChildReport>,
}

impl NodeReport {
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

    /// How many [children](crate::Context::run) its attempts have run.
    pub fn child_count(&self) -> usize {
        self.children.count
    }

    /// The first 100 of those, in the order in which they ended.
    pub fn children(&self) -> &[ChildReport] {
        &self.children.first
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
