//! What is behind a run's lock.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::family::Family;
use super::pools::RunPools;
use crate::engine::{
    self, Closing, Engine, Happened, ItemRecord, Released, Results, TaskId, Ticket, Try,
};
use crate::exec::Signal;
use crate::model::name::NodeIndex;
use crate::model::time::Time;
use crate::model::value::Value;
use crate::op::{Call, Context, Input};
use crate::store::Lookup;

pub(super) struct Core {
    pub(super) engine: Engine<Value, RunPools>,
    /// Per class: a runner has been called up, and has not come for work yet.
    pub(super) standby: [bool; 2],
    /// When the supervisor will look next. `None` while it is awake or being woken.
    pub(super) alarm: Option<Time>,
    /// Per slot of the engine, the way to its attempt.
    pub(super) handles: Vec<AttemptHandle>,
    /// Those of chores, left for the runner that keeps the pace.
    pub(super) answers: Vec<engine::Input<Value>>,
}

#[derive(Default)]
pub(super) struct AttemptHandle {
    pub(super) id: TaskId,
    pub(super) signal: Arc<Signal>,
    pub(super) context: Option<(Context, Arc<Family>)>,
    /// Of a parked source, and of a parked reader. One op may be both.
    pub(super) parked: [Option<Waker>; 2],
}

/// What a step leaves to do once the run is unlocked.
#[derive(Default)]
pub(super) struct Effects {
    pub(super) released: Released<Value>,
    pub(super) chores: Vec<Chore>,
    pub(super) wakers: Vec<Waker>,
    /// A task has been spawned or woken that must not wait for the runner's next attempt.
    pub(super) has_woken: bool,
    /// Of other runs, for which there is room in a pool.
    pub(super) tickets: Vec<Ticket>,
    /// Other runs, for which there may be room in a budget.
    pub(super) runs: Vec<u64>,
    pub(super) events: Vec<(Time, Happened)>,
}

/// Work for a task of its own.
pub(super) enum Chore {
    /// Nodes whose answers reach the engine together.
    Recall(Vec<(NodeIndex, Vec<Input>)>),
    LookUp(NodeIndex, Vec<Input>, Vec<Lookup>),
    Estimate(Vec<(NodeIndex, Call)>),
    Save(NodeIndex, Vec<ItemRecord<Value>>),
    Close(Close),
    /// Of an attempt that was abandoned. A subscriber is the user's code too.
    Warn(Try),
}

pub(super) struct Close {
    pub(super) node: NodeIndex,
    pub(super) closing: Closing,
    /// The outcomes to put together, if it keeps its items.
    pub(super) items: Option<Results<Value>>,
    pub(super) output: Option<Value>,
    pub(super) item_count: usize,
    pub(super) took: Duration,
}
