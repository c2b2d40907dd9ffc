//! What the engine and its hosts say to each other. `V` is whatever a host has for a value.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::admission::{Account, Ticket};
use super::results::{Made, Results};
use crate::model::event::{Attempt, EventKind, Wait};
use crate::model::failure::Failure;
use crate::model::name::{NodeId, NodeIndex};
use crate::model::pool::{Costs, Key};
use crate::model::portable::Portable;
use crate::model::record::{ItemCounts, NodeState, Origin, Stop};
use crate::model::serial;

/// The settings of one run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Limits {
    /// Tells the run from the others that use its pools.
    pub(crate) run: u64,
    /// Attempts at once, of both classes together.
    pub(crate) max_workers: Option<usize>,
    /// Blocking attempts at once, where `max_workers` is not set.
    pub(crate) default_threads: usize,
    pub(crate) deadline: Option<Duration>,
    pub(crate) grace: Duration,
    pub(crate) fail_fast: bool,
    /// Decides the jitter of every backoff.
    pub(crate) seed: u64,
    /// There is a store, so every node is opened and closed, not only those with lists.
    pub(crate) stored: bool,
    /// How much wider the window of a list may get while the store takes many of its items at a time.
    pub(crate) widening: usize,
    /// Values are held until no restart can need them.
    pub(crate) may_restart: bool,
    /// Attempts wait in queues elsewhere, so only the host knows when one has had its time.
    pub(crate) host_times_attempts: bool,
    /// No op really runs, so each item is tried once, and a node fails if any would have run.
    pub(crate) is_dry_run: bool,
    /// The most items that a source gives, or a fan-out takes from a list that was not made by one.
    pub(crate) limit: Option<usize>,
    pub(crate) budgets: Vec<Account>,
    /// From [`Topology::ranks`](crate::model::topology::Topology::ranks): the highest starts first.
    /// Without them, the first to be ready does.
    #[serde(with = "serial::shared_slice")]
    pub(crate) ranks: Option<Arc<[u64]>>,
}

/// Work that need not be done: provided outputs, and what a failed run leaves to its restart.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Saved<V> {
    pub(crate) nodes: BTreeMap<NodeIndex, Known<V>>,
    /// The items that a fan-out had finished when it failed.
    pub(crate) items: BTreeMap<NodeIndex, Results<V>>,
}

impl<V> Default for Saved<V> {
    fn default() -> Self {
        Saved { nodes: BTreeMap::new(), items: BTreeMap::new() }
    }
}

/// A node's output.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Known<V> {
    /// It may be left out if nothing will read it.
    pub(crate) value: Option<V>,
    /// It is the `bool` `true`, which is all that guards need to know.
    pub(crate) truth: bool,
    /// Under `flatten`: where the elements made from each item start, and then where the last end.
    pub(crate) shape: Option<Vec<usize>>,
    pub(crate) origin: Origin,
}

impl<V> Known<V> {
    pub(crate) fn new(value: Option<V>, truth: bool, origin: Origin) -> Known<V> {
        Known { value, truth, shape: None, origin }
    }
}

/// Names an attempt from its start until it ends or is abandoned.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TaskId {
    /// Small and reused, so that a host can index a `Vec` with it.
    pub(crate) slot: u32,
    pub(super) generation: u32,
}

/// Which try at which node or item. A batch is known by its first item.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Try {
    pub(crate) node: NodeIndex,
    pub(crate) item: Option<usize>,
    /// 1 for the first.
    pub(crate) number: u32,
}

impl Try {
    pub(crate) fn public(self, name: impl Fn(NodeIndex) -> NodeId) -> Attempt {
        Attempt { node: name(self.node), item: self.item, number: self.number }
    }
}

/// An attempt that the host is to run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) id: TaskId,
    pub(crate) attempt: Try,
}

/// What a host tells the engine.
pub(crate) enum Input<V> {
    /// Time has passed.
    Tick,
    Stop(Stop),
    /// Changes the number of attempts at once. Running attempts finish in any case.
    MaxWorkers(usize),
    /// Another run has made room in a pool.
    Woken(Ticket),
    /// Another run has settled an estimate in a budget that they share.
    BudgetSettled,
    /// Answers [`Command::Open`]. It is ignored if the node was stopped meanwhile, as are the next two.
    Opened(NodeIndex, Result<Opened<V>, Failure>),
    /// Answers [`Command::LookUp`], for each item in turn.
    LookedUp(NodeIndex, Result<Vec<Found<V>>, Failure>),
    /// Answers [`Command::Estimate`], for each attempt in turn.
    Estimated(Vec<Result<Estimate, Failure>>),
    /// What an attempt that is about to finish has really cost.
    Spent(TaskId, Costs),
    /// The elements of an attempt that is about to fail, as its report shows them.
    Shown(TaskId, Vec<Option<String>>),
    /// An attempt has begun a child, and does without its slots.
    ChildBegan(TaskId),
    /// With what the child has spent. After its last one the attempt waits for its slots, until
    /// [`Command::Resume`].
    ChildEnded(TaskId, Costs),
    /// Under [`Limits::host_times_attempts`]: an attempt has run for so long, which was its limit.
    TimedOut(TaskId, Duration),
    /// Answers [`Command::Save`].
    Saved(NodeIndex, Result<(), Failure>),
    /// The host cannot keep a fan-out's items, which fails it. Running ones finish.
    ItemsLost(NodeIndex, Failure),
    /// Answers [`Command::Close`], with the output if the host has made or replaced it. It is given
    /// also if the commit failed, since it may be a lease.
    Closed(NodeIndex, Option<Known<V>>, Result<(), Failure>),
}

pub(crate) enum Opened<V> {
    Run {
        /// Its items go through [`Command::LookUp`], unless it is a source, and its failed ones are saved.
        looks_up: bool,
        /// For a fan-out over whole lists, one per list.
        lists: Vec<ListFacts>,
        /// The failures that `lists` leave out, as a page.
        page: Option<V>,
    },
    Reused(Known<V>),
}

pub(crate) struct ListFacts {
    pub(crate) length: usize,
    /// The positions that have no element.
    pub(crate) failed: Vec<(Range<usize>, Option<Failure>)>,
}

/// What the store has for an item.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Found<V> {
    /// What it knows the item by. The engine only keeps it.
    pub(crate) key: Option<V>,
    pub(crate) result: Option<Made<V>>,
    /// The item had no position yet, and the store wants it as an [`ItemRecord::Placed`].
    pub(crate) awaits_position: bool,
}

/// What the store is to keep of an item.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum ItemRecord<V> {
    /// From [`ItemOutput::record`].
    Succeeded(V),
    /// For good, and by its own fault. The item of a source has no key.
    Failed { key: Option<V>, position: Option<usize>, attempts: u32, failure: Portable },
    /// The item of this key has got its position.
    Placed(V, usize),
}

impl<V> ItemRecord<V> {
    pub(crate) fn value(&self) -> Option<&V> {
        match self {
            ItemRecord::Succeeded(value) | ItemRecord::Placed(value, _) => Some(value),
            ItemRecord::Failed { key, .. } => key.as_ref(),
        }
    }

    pub(crate) fn map<W>(self, change: impl FnOnce(V) -> W) -> ItemRecord<W> {
        match self {
            ItemRecord::Succeeded(record) => ItemRecord::Succeeded(change(record)),
            ItemRecord::Placed(key, position) => ItemRecord::Placed(change(key), position),
            ItemRecord::Failed { key, position, attempts, failure } => {
                ItemRecord::Failed { key: key.map(change), position, attempts, failure }
            }
        }
    }
}

/// An attempt's `key` and `cost`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Estimate {
    pub(crate) key: Key,
    pub(crate) costs: Costs,
}

/// How an attempt came back.
pub(crate) enum Outcome<V> {
    Succeeded(Returned<V>),
    /// It gave this after it had learnt that it should stop, so it may be cut short.
    CutShort(Returned<V>),
    Failed(Failure, Retry),
}

pub(crate) enum Returned<V> {
    Whole {
        value: V,
        truth: bool,
    },
    Item(ItemOutput<V>),
    Batch(Vec<ItemOutput<V>>),
    /// A source has no more items.
    End,
}

pub(crate) struct ItemOutput<V> {
    pub(crate) made: Made<V>,
    /// What is to be saved of it.
    pub(crate) record: Option<V>,
}

/// Whether a failure is of a kind that may be tried again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Retry {
    Never,
    /// Not sooner than after so long.
    After(Duration),
    /// The provider said "too many", and perhaps for how long.
    Throttled(Option<Duration>),
}

/// What a reader gets next.
pub(crate) enum Read<V> {
    Item(V),
    End,
    /// The stream has ended with the failure of this node.
    Failed(NodeIndex),
    Cancelled,
    /// It is parked until [`Command::Resume`], and asks again then.
    Wait,
}

/// What a host must do.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Look at the node's lists and ask the store.
    Open(NodeIndex),
    /// Ask the store for the items that [`Engine::looking_up`](super::Engine::looking_up) gives.
    LookUp(NodeIndex),
    /// Work out `key` and `cost` of the attempts that [`Engine::estimating`](super::Engine::estimating) gives.
    Estimate,
    /// Let the attempt know that it should end soon.
    Hurry(TaskId),
    /// Stop the attempt. It holds its slots until it is reported as finished.
    Interrupt(TaskId),
    /// A parked attempt should ask again.
    Resume(TaskId),
    /// An interrupted attempt outlived the grace period, and is forgotten.
    Abandon(Task),
    /// Commit the records that [`Engine::take_unsaved`](super::Engine::take_unsaved) gives.
    Save(NodeIndex),
    /// The [`Results`] of a fan-out over whole lists have grown, and the host may move them into a page.
    Pack(NodeIndex),
    Close(NodeIndex, Closing),
    /// For the store.
    Settled(NodeIndex, NodeState),
    /// The run has to end soon, so the store must not wait for long.
    HurryStore,
    /// Pass [`Input::Woken`] to the run of this ticket.
    Wake(Ticket),
    /// Pass [`Input::BudgetSettled`] to this run.
    WakeRun(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Closing {
    /// Put the node's items together, if it has kept them, and commit its output.
    Output,
    /// The node has not succeeded. Make a list of the leases that it did take, for its cleanup.
    Leases,
}

/// An [`EventKind`] that names its node by position.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Happened {
    Ready(NodeIndex),
    FannedOut(NodeIndex, ItemCounts),
    Counted(NodeIndex, ItemCounts),
    /// With how long it was ready, what it waited for, and how many items it has.
    Started(Try, Duration, Wait, usize),
    /// With how long it took, its failure, and its backoff.
    Ended(Try, Duration, Option<Portable>, Option<Duration>),
    Settled(NodeIndex, NodeState, Option<Origin>),
    /// Only the local host has children, and it tells of them itself.
    #[serde(skip)]
    InChild(Try, Arc<str>, Box<EventKind>),
}

impl Happened {
    pub(crate) fn public(self, name: impl Fn(NodeIndex) -> NodeId) -> EventKind {
        match self {
            Happened::Ready(node) => EventKind::NodeReady { node: name(node) },
            Happened::FannedOut(node, items) => EventKind::FannedOut { node: name(node), items },
            Happened::Counted(node, items) => EventKind::ItemsCounted { node: name(node), items },
            Happened::Started(attempt, queued, waited_for, items) => EventKind::AttemptStarted {
                attempt: attempt.public(name),
                queued,
                waited_for,
                items,
            },
            Happened::Ended(attempt, elapsed, failure, retry_in) => {
                let (attempt, failure) = (attempt.public(name), failure.map(|failure| failure.0));
                EventKind::AttemptEnded { attempt, elapsed, failure, retry_in }
            }
            Happened::InChild(parent, key, kind) => {
                EventKind::InChild { parent: parent.public(name), key, kind }
            }
            Happened::Settled(node, state, origin) => {
                EventKind::NodeSettled { node: name(node), state, origin }
            }
        }
    }
}

impl<V> Input<V> {
    /// Whether it says that the store could not do what it was asked.
    pub(crate) fn is_failure(&self) -> bool {
        matches!(
            self,
            Input::Opened(_, Err(_))
                | Input::LookedUp(_, Err(_))
                | Input::Saved(_, Err(_))
                | Input::Closed(_, _, Err(_))
        )
    }
}
