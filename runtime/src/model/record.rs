//! How a node, and a run, ended.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::time::Time;

/// How a node ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    /// It has an output.
    Succeeded,
    /// It ran, and its last attempt failed.
    Failed,
    /// Its guard said no, or a dep was skipped.
    Skipped,
    /// A failure further up kept it from running.
    UpstreamFailed,
    /// The run was stopped before it could finish.
    Cancelled,
    /// It is part of a stream whose rest nothing needed. That does not fail the run.
    Stopped,
}

impl NodeState {
    /// Whether a run can succeed with a node in this state.
    pub(crate) fn is_ok(self) -> bool {
        matches!(self, NodeState::Succeeded | NodeState::Skipped | NodeState::Stopped)
    }

    /// The name in snake case, as `--json` prints it.
    pub fn as_str(self) -> &'static str {
        match self {
            NodeState::Succeeded => "succeeded",
            NodeState::Failed => "failed",
            NodeState::Skipped => "skipped",
            NodeState::UpstreamFailed => "upstream_failed",
            NodeState::Cancelled => "cancelled",
            NodeState::Stopped => "stopped",
        }
    }
}

impl Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What the engine knows of a settled node. A moment that never came is [`Time::NEVER`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) state: NodeState,
    pub(crate) attempts: u32,
    pub(crate) ready_at: Time,
    pub(crate) started_at: Time,
    pub(crate) settled_at: Time,
}

impl Record {
    /// A node that never settles counts as cancelled.
    pub(crate) const UNSETTLED: Record = Record {
        state: NodeState::Cancelled,
        attempts: 0,
        ready_at: Time::NEVER,
        started_at: Time::NEVER,
        settled_at: Time::NEVER,
    };
}

/// What became of the items of a fan-out. Items beyond these were never finished.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(default)]
pub struct ItemCounts {
    /// The length of the list; on a stream, so far.
    pub total: usize,
    /// Items that have an output, the reused ones included.
    pub succeeded: usize,
    /// Items that failed for good. One that was waiting for a retry when the node gave up is not among them.
    pub failed: usize,
    /// Items whose output was stored by an earlier run.
    pub reused: usize,
    /// Positions that had failed in the `Items` that this node runs over. They do not run, and do
    /// not count against `max_failed_items`.
    pub carried: usize,
}

impl ItemCounts {
    /// The items that need no more work.
    pub(crate) fn finished(self) -> usize {
        (self.succeeded + self.failed + self.carried).min(self.total)
    }

    /// Those of them that this run has worked on. The others took no time, and would inflate a rate.
    #[cfg(any(feature = "cli", feature = "profiler"))]
    pub(crate) fn worked(self) -> usize {
        self.finished().saturating_sub(self.reused + self.carried)
    }
}

/// Why a run stopped early. A later variant is the stronger reason.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Stop {
    /// The attempts that are running may finish.
    BudgetSpent,
    FailFast,
    /// A result could not be stored.
    Store,
    Deadline,
    Cancel,
}

impl Stop {
    /// What is said of the run, unless its failures say it.
    pub(crate) fn said(self) -> Option<&'static str> {
        match self {
            Stop::Deadline => Some("missed its deadline"),
            Stop::Cancel => Some("was cancelled"),
            Stop::BudgetSpent => Some("has used up its budget"),
            Stop::FailFast | Stop::Store => None,
        }
    }
}

/// Where a succeeded node's output came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The node ran.
    Computed,
    /// The caller provided the output.
    Provided,
    /// An earlier run, or an earlier attempt at this run, had done the work.
    Reused,
}

impl Origin {
    /// The name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Origin::Computed => "computed",
            Origin::Provided => "provided",
            Origin::Reused => "reused",
        }
    }

    /// The origin of a node that ended as `state`, given that of its output if it was not computed.
    pub(crate) fn of(state: NodeState, known: Option<&Origin>) -> Option<Origin> {
        (state == NodeState::Succeeded).then(|| known.copied().unwrap_or(Origin::Computed))
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// An item that failed for good, from [`NodeReport::failed_items`](crate::NodeReport::failed_items).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FailedItem {
    /// Its index in the list that the node runs over, or gives if it is a source.
    pub position: usize,
    /// How often it was tried.
    pub attempts: u32,
    /// What it read of that list, as JSON. That takes the feature `journal` or `temporal`, and an element
    /// of at most 16 KiB that the journal could store.
    pub element: Option<String>,
    /// How the last try ended.
    pub failure: Failure,
}
