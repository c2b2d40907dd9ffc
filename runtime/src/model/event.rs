//! What happens during a run, for those who watch it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::name::NodeId;
use super::record::{ItemCounts, NodeState, Origin};

/// Something that happened in a run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Event {
    /// The time since the run started.
    pub at: Duration,
    /// What happened.
    pub kind: EventKind,
}

/// What an [`Event`] says.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum EventKind {
    /// A node's deps have settled, and it may run.
    #[non_exhaustive]
    NodeReady {
        /// The node.
        node: NodeId,
    },
    /// A fan-out knows its list, or a source or stage has begun.
    #[non_exhaustive]
    FannedOut {
        /// The node.
        node: NodeId,
        /// The length of the list; on a stream, so far. What a journal has stored of it is told later, by
        /// [`ItemsCounted`](EventKind::ItemsCounted).
        items: ItemCounts,
    },
    /// A node's items are not what its attempts suggest: some were reused, its stream has grown, or
    /// it works in batches.
    #[non_exhaustive]
    ItemsCounted {
        /// The node.
        node: NodeId,
        /// The counts so far.
        items: ItemCounts,
    },
    /// An attempt took its slots and started.
    #[non_exhaustive]
    AttemptStarted {
        /// Which attempt.
        attempt: Attempt,
        /// How long it was ready before it started.
        queued: Duration,
        /// What it waited for last.
        waited_for: Wait,
        /// How many items it works on: those of its batch, one under `each`, or else none.
        items: usize,
    },
    /// An attempt ended. One that timed out or was cancelled ends at that moment, even if its
    /// blocking code goes on.
    #[non_exhaustive]
    AttemptEnded {
        /// Which attempt.
        attempt: Attempt,
        /// How long it ran.
        elapsed: Duration,
        /// Why it did not succeed.
        failure: Option<Failure>,
        /// The backoff, if it is to be tried again.
        retry_in: Option<Duration>,
    },
    /// A node reached its final state.
    #[non_exhaustive]
    NodeSettled {
        /// The node.
        node: NodeId,
        /// The state.
        state: NodeState,
        /// Where the output came from, if it succeeded.
        origin: Option<Origin>,
    },
    /// Something has happened in a [child](crate::Context::run).
    #[non_exhaustive]
    InChild {
        /// The attempt that runs it.
        parent: Attempt,
        /// Its key.
        key: Arc<str>,
        /// What has happened.
        kind: Box<EventKind>,
    },
    /// The last event of a run.
    #[non_exhaustive]
    RunEnded {
        /// Whether the run succeeded.
        ok: bool,
    },
    /// The listener fell behind, and the oldest events were dropped.
    #[non_exhaustive]
    Missed {
        /// How many.
        count: u64,
    },
}

/// One try at a node or an item.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Attempt {
    /// The node.
    pub node: NodeId,
    /// The item's index, under `each`. For a batch, that of its first item.
    pub item: Option<usize>,
    /// 1 for the first try.
    pub number: u32,
}

/// What a ready attempt waited for. If that was both a pool and its rate, the one that let it go last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// A worker slot, or simply its turn.
    Worker,
    /// A slot of one of its pools.
    Pool,
    /// A rate of one of its pools, or the pause after a throttled attempt.
    RateLimit,
}
