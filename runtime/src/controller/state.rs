//! The controller's states, and what they carry.

use std::fmt::{self, Display};
use std::sync::Arc;

use crate::States;
use crate::model::random;

/// Where a supervised run stands. On entering a state that `needs_new_attempt`, a new [`RunAttempt`]
/// begins.
#[derive(Debug, Clone, PartialEq, Eq, States)]
#[non_exhaustive]
#[states(flags = [needs_new_attempt], from_any = [Aborted])]
pub enum ControllerState {
    /// Waits for the scaling policy to give a first size.
    #[state(initial, needs_new_attempt, to = [Initializing, Scheduling])]
    Initializing,
    /// Starts the worker group at this size.
    #[state(to = [Running, Rescheduling, ShuttingDown])]
    Scheduling(ScalingDecision),
    /// The group did not start. Backs off, then waits for a size.
    #[state(to = [Rescheduling, Scheduling])]
    Rescheduling(GroupFailure),
    /// The group is at work.
    #[state(to = [Restarting, Resizing, ShuttingDown])]
    Running,
    /// The running group failed. Backs off, then waits for a size.
    #[state(needs_new_attempt, to = [Restarting, Scheduling])]
    Restarting(GroupFailure),
    /// The running group is to have another size.
    #[state(needs_new_attempt, to = [Scheduling])]
    Resizing(ScalingDecision),
    /// Releases the group, on the way to this state.
    #[state(to = [Errored, Finished])]
    ShuttingDown(Box<ControllerState>),
    /// The failure policy gave up.
    #[state(terminal)]
    Errored(GroupFailure),
    /// All work is done.
    #[state(terminal)]
    Finished,
    /// Stopped through the handle.
    #[state(terminal)]
    Aborted,
}

/// The size at which a worker group is to run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScalingDecision {
    pub(super) workers: Option<usize>,
}

impl ScalingDecision {
    /// A decision, for testing a worker group.
    pub fn new(workers: Option<usize>) -> Self {
        Self { workers }
    }

    /// The number of workers, at least 1. `None` when there is no scaling policy: the group then
    /// keeps its own default, which for a workflow is its `max_workers`.
    pub fn workers(&self) -> Option<usize> {
        self.workers
    }
}

/// When a worker group failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GroupPhase {
    /// It did not start, or not in time.
    Start,
    /// It failed at work.
    Run,
    /// It did its work, and could not be released.
    Shutdown,
}

/// A failure of a worker group. It displays as the group's error did.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GroupFailure {
    pub(super) phase: GroupPhase,
    pub(super) message: Arc<str>,
    pub(super) first: Option<Arc<GroupFailure>>,
}

impl GroupFailure {
    /// When it happened.
    pub fn phase(&self) -> GroupPhase {
        self.phase
    }

    /// The first failure under this controller, which may be this one.
    pub fn first(&self) -> &GroupFailure {
        self.first.as_deref().unwrap_or(self)
    }
}

impl Display for GroupFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for GroupFailure {}

/// One go at the whole run. A new one begins with each restart and each resize.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunAttempt {
    number: u32,
    id: Arc<str>,
    may_restart: bool,
}

impl RunAttempt {
    /// An attempt with a fresh id, for testing a worker group or a policy.
    pub fn new(number: u32, may_restart: bool) -> Self {
        Self { number, id: format!("{:016x}", random::fresh()).into(), may_restart }
    }

    pub(super) fn next(&self) -> Self {
        Self::new(self.number.saturating_add(1), self.may_restart)
    }

    /// False if the controller allows no restart at all, so that nothing need be kept for one.
    pub fn may_restart(&self) -> bool {
        self.may_restart
    }

    /// Counts from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// A random id, which tells this attempt from those of other runs too.
    pub fn id(&self) -> &str {
        &self.id
    }
}

/// A move from one state to another, as a listener sees it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct ControllerTransition<'a> {
    /// The state that was left.
    pub from: &'a ControllerState,
    /// The state that was entered.
    pub to: &'a ControllerState,
    /// The run attempt that `to` belongs to.
    pub attempt: &'a RunAttempt,
}
