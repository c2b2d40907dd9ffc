//! What the scheduler and its drivers say to each other.

use std::sync::Arc;
use std::time::Duration;

use crate::model::event::Wait;
use crate::model::name::NodeIndex;
use crate::model::record::{ItemCounts, NodeState};

/// The settings of one run.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Limits {
    /// Attempts at once, of both classes together.
    pub(crate) max_workers: Option<usize>,
    /// Blocking attempts at once, where `max_workers` is not set.
    pub(crate) default_threads: usize,
    pub(crate) deadline: Option<Duration>,
    pub(crate) grace: Duration,
    pub(crate) fail_fast: bool,
    /// Decides the jitter of every backoff.
    pub(crate) seed: u64,
    /// There is a store, so every node is opened and closed, not only fan-outs.
    pub(crate) stored: bool,
    /// From [`Topology::ranks`](crate::model::topology::Topology::ranks): the highest starts first.
    /// Without them, the first to be ready does.
    pub(crate) ranks: Option<Arc<[u64]>>,
}

/// Names an attempt from its start until it ends or is abandoned.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct TaskId {
    /// Small and reused, so that a driver can index a `Vec` with it.
    pub(crate) slot: u32,
    pub(super) generation: u32,
}

/// One attempt at a node or an item.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Task {
    pub(crate) id: TaskId,
    pub(crate) node: NodeIndex,
    pub(crate) item: Option<usize>,
    /// 1 for the first try.
    pub(crate) number: u32,
}

/// How an attempt came back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// `truth`: the output is the `bool` `true`, which is all that guards need to know.
    Succeeded { truth: bool },
    /// `retry`: the failure is of a kind that may be retried, and not sooner than after `floor`.
    Failed { retry: bool, floor: Duration },
}

/// How a driver learns what the scheduler made of an attempt that came back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// Through [`Command::Ended`], now or when the attempt was interrupted.
    Said,
    /// It has succeeded, and a terse scheduler says no more.
    Unsaid,
}

/// The answer to [`Command::Open`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Opened {
    /// Run the node.
    Run,
    /// Run the items below `total` that are in neither list. Both lists are ascending.
    Items { total: usize, reused: Vec<usize>, carried: Vec<usize> },
    /// The output is known already, or not needed.
    Done { truth: bool },
    /// The driver could not find out.
    Failed,
}

/// What the scheduler made of an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Verdict {
    /// Keep the value that it came back with.
    Succeeded,
    /// Keep the failure that it came back with.
    Failed,
    TimedOut(Duration),
    Cancelled,
}

/// What a driver must do, or may want to know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Command {
    /// The node may run.
    Ready(NodeIndex),
    /// Look at the node's list, its provided output or the store, and answer with `opened`.
    Open(NodeIndex),
    FannedOut(NodeIndex, ItemCounts),
    /// The task that `poll_start` just gave out.
    Started {
        task: Task,
        queued: Duration,
        waited_for: Wait,
    },
    /// Stop the attempt. It holds its slots until `finished` is called, with any outcome.
    Interrupt(TaskId),
    /// Comes once per attempt: when it finishes or is interrupted, whichever is first.
    Ended {
        task: Task,
        verdict: Verdict,
        took: Duration,
        retry_in: Option<Duration>,
    },
    /// An interrupted attempt outlived the grace period, and is forgotten.
    Abandoned(Task),
    /// Gather the node's items, commit its output to the store, and answer with `closed`.
    Close(NodeIndex),
    Settled(NodeIndex, NodeState),
}
