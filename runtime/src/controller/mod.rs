//! Supervising a whole run: restarting it from its finished work, and changing its size.
//!
//! A [`Controller`] moves a [`WorkerGroup`] through the [`ControllerState`]s. A [`FailurePolicy`]
//! says whether to go on after a failure, and a [`ScalingPolicy`] with how many workers.

mod group;
mod handle;
mod local;
mod policy;
mod state;
mod supervisor;

use std::fmt::{self, Debug};
use std::time::Duration;

pub use self::group::{ControllerError, WorkerGroup};
pub use self::handle::ControllerHandle;
pub use self::local::LocalGroup;
pub use self::policy::{
    ElasticScaling, FailurePolicy, FixedScaling, Offer, ScalingPolicy, Setback,
};
pub use self::state::{
    ControllerState, ControllerStateKind, ControllerTransition, GroupFailure, GroupPhase,
    RunAttempt, ScalingDecision,
};
use self::supervisor::{Settings, Supervisor};
use crate::workflow::Workflow;

/// Supervises a run: restarts it from its finished work when it fails, and changes its size.
///
/// ```
/// use opweave::controller::FixedScaling;
/// use opweave::{Controller, FaultPlan, Origin, Workflow, op};
///
/// #[op]
/// async fn train() -> f64 {
///     0.93
/// }
///
/// #[op(deps = [train])]
/// async fn upload(train: f64) -> String {
///     format!("accuracy {train}")
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), opweave::Error> {
/// let workflow = Workflow::of::<upload>().faults(FaultPlan::new().fail("upload", 1));
/// let run = Controller::new(workflow).max_failures(1).scaling(FixedScaling::new(4)).run().await?;
/// assert_eq!(run.report().node("train").unwrap().origin(), Some(Origin::Reused));
/// # Ok(()) }
/// ```
#[must_use = "a controller does nothing until it is run"]
pub struct Controller<G = LocalGroup> {
    group: G,
    settings: Settings,
    handle: ControllerHandle,
}

impl Controller {
    /// Supervises one run of a workflow, in this process.
    pub fn new(workflow: Workflow) -> Self {
        Self::with_group(LocalGroup::new(workflow))
    }
}

impl<G: WorkerGroup> Controller<G> {
    /// Supervises a worker group of your own.
    pub fn with_group(group: G) -> Self {
        Self { group, settings: Settings::default(), handle: ControllerHandle::new() }
    }

    /// Restarts the run up to so many times. The default is 0.
    pub fn max_failures(mut self, limit: u32) -> Self {
        self.settings.limits.max_failures = limit;
        self
    }

    /// Gives up after more than so many starts have failed or timed out. The default is no limit.
    pub fn max_start_failures(mut self, limit: u32) -> Self {
        self.settings.limits.max_start_failures = Some(limit);
        self
    }

    /// Lets `policy` decide whether to go on after a failure, in place of the two limits.
    pub fn failure_policy(mut self, policy: impl FailurePolicy) -> Self {
        self.settings.failure_policy = Some(Box::new(policy));
        self
    }

    /// Lets `policy` decide the number of workers. Without one, the group keeps its own default.
    pub fn scaling(mut self, policy: impl ScalingPolicy) -> Self {
        self.settings.scaling = Some(Box::new(policy));
        self
    }

    /// How long the group may take to start. The default is 30 seconds.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.settings.start_timeout = timeout;
        self
    }

    /// After failures the controller waits `min`, twice that, and so on up to `max`. The defaults
    /// are 250 milliseconds and a minute.
    pub fn backoff(mut self, min: Duration, max: Duration) -> Self {
        self.settings.next_backoff = min.min(max);
        self.settings.max_backoff = max;
        self
    }

    /// Calls `listener` at each change of state, in order, on the controller's own task. Staying
    /// in a state is not a change. Each call of this method adds a listener.
    pub fn on_transition(
        mut self,
        listener: impl FnMut(ControllerTransition<'_>) + Send + 'static,
    ) -> Self {
        self.settings.listeners.push(Box::new(listener));
        self
    }

    /// A handle with which to abort, resize and watch the run.
    pub fn handle(&self) -> ControllerHandle {
        self.handle.clone()
    }

    /// Runs to a terminal state.
    ///
    /// Dropping the future drops the group. For a workflow that stops its async ops without
    /// cleanup; [`ControllerHandle::abort`] is the orderly way.
    ///
    /// # Errors
    ///
    /// The failure on which the controller gave up, or the abort.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime that has its timer enabled.
    pub async fn run(self) -> Result<G::Output, G::Error> {
        if let Some(policy) = &self.settings.scaling {
            policy.check()?;
        }
        Supervisor::new(self.group, self.settings, self.handle).run().await
    }
}

impl<G> Debug for Controller<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Controller").field("limits", &self.settings.limits).finish_non_exhaustive()
    }
}
