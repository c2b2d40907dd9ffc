//! The controller's loop: one step for each state, which gives the next state.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::group::{ControllerError, WorkerGroup};
use super::handle::ControllerHandle;
use super::policy::{FailureLimits, FailurePolicy, Offer, ScalingPolicy, Setback};
use super::state::{
    ControllerState as State, ControllerTransition, GroupFailure, GroupPhase, RunAttempt,
    ScalingDecision,
};

/// How often a policy that has no size yet is asked again, unless its own interval is shorter.
const WAITING_INTERVAL: Duration = Duration::from_secs(1);

/// A floor under every wait, so that no setting makes the loop spin.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);

type Listener = Box<dyn FnMut(ControllerTransition<'_>) + Send>;

pub(super) struct Settings {
    pub(super) limits: FailureLimits,
    pub(super) failure_policy: Option<Box<dyn FailurePolicy>>,
    pub(super) scaling: Option<Box<dyn ScalingPolicy>>,
    pub(super) start_timeout: Duration,
    pub(super) next_backoff: Duration,
    pub(super) max_backoff: Duration,
    pub(super) listeners: Vec<Listener>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            limits: FailureLimits::default(),
            failure_policy: None,
            scaling: None,
            start_timeout: Duration::from_secs(30),
            next_backoff: Duration::from_millis(250),
            max_backoff: Duration::from_secs(60),
            listeners: Vec::new(),
        }
    }
}

pub(super) struct Supervisor<G: WorkerGroup> {
    group: G,
    settings: Settings,
    handle: ControllerHandle,
    state: State,
    attempt: RunAttempt,
    /// The size at which the group last started.
    size: Option<usize>,
    first_failure: Option<Arc<GroupFailure>>,
    /// Set on the way to `Finished` and `Errored`.
    result: Option<Result<G::Output, G::Error>>,
}

impl<G: WorkerGroup> Supervisor<G> {
    pub(super) fn new(group: G, settings: Settings, handle: ControllerHandle) -> Self {
        let may_restart = settings.failure_policy.is_some() || settings.limits.max_failures > 0;
        let (state, attempt) = (State::Initializing, RunAttempt::new(1, may_restart));
        Self {
            group,
            settings,
            handle,
            state,
            attempt,
            size: None,
            first_failure: None,
            result: None,
        }
    }

    pub(super) async fn run(mut self) -> Result<G::Output, G::Error> {
        let handle = self.handle.clone();
        while !self.state.is_terminal() {
            let next = match unless(handle.aborted(), self.step()).await {
                Some(next) => next,
                None => self.abort().await,
            };
            self.enter(next);
        }
        self.result.unwrap_or_else(|| Err(ControllerError::Aborted.into()))
    }

    fn enter(&mut self, next: State) {
        let from = self.state.clone();
        self.state.transition(next).expect("each step gives a state that its own may go to");
        if self.state.needs_new_attempt() {
            self.attempt = self.attempt.next();
        }
        tracing::debug!(from = %from.kind(), to = %self.state.kind(), attempt = self.attempt.id(), "controller");
        self.handle.state.send_replace(self.state.clone());
        for listener in &mut self.settings.listeners {
            listener(ControllerTransition { from: &from, to: &self.state, attempt: &self.attempt });
        }
    }

    async fn step(&mut self) -> State {
        match self.state.clone() {
            State::Initializing => State::Scheduling(self.wait_for_size().await),
            State::Restarting(_) | State::Rescheduling(_) => {
                self.back_off().await;
                State::Scheduling(self.wait_for_size().await)
            }
            State::Scheduling(size) => self.start(size).await,
            State::Running => self.watch().await,
            State::Resizing(size) => State::Scheduling(size),
            State::ShuttingDown(next) => self.shut_down(*next).await,
            end @ (State::Errored(_) | State::Finished | State::Aborted) => end,
        }
    }

    async fn back_off(&mut self) {
        let Settings { next_backoff, max_backoff, .. } = &mut self.settings;
        let wait = self.group.time_left().unwrap_or(Duration::MAX).min(*next_backoff);
        *next_backoff = next_backoff.saturating_mul(2).min(*max_backoff);
        sleep(wait.max(SHORTEST_WAIT)).await;
    }

    async fn decide(&mut self, current: Option<usize>) -> Option<ScalingDecision> {
        let workers = match (self.handle.ordered_size(), &mut self.settings.scaling) {
            (None, Some(policy)) => {
                let size = policy.size(&Offer::new(self.group.capacity().await, current));
                Some(size.filter(|&size| size > 0)?)
            }
            (ordered, _) => ordered,
        };
        Some(ScalingDecision { workers })
    }

    fn interval(&self) -> Option<Duration> {
        Some(self.settings.scaling.as_ref()?.interval()?.max(SHORTEST_WAIT))
    }

    async fn wait_for_size(&mut self) -> ScalingDecision {
        loop {
            if let Some(size) = self.decide(None).await {
                return size;
            }
            let interval = self.interval().unwrap_or(WAITING_INTERVAL).min(WAITING_INTERVAL);
            _ = timeout(interval, self.handle.resized(None)).await;
        }
    }

    async fn start(&mut self, size: ScalingDecision) -> State {
        let limit = self.settings.start_timeout;
        let error = match timeout(limit, self.group.start(&self.attempt, &size)).await {
            Ok(Ok(())) => {
                self.size = size.workers;
                return State::Running;
            }
            Ok(Err(error)) => error,
            Err(_) => ControllerError::StartTimeout(limit).into(),
        };
        self.judge(GroupPhase::Start, error, State::Rescheduling)
    }

    async fn watch(&mut self) -> State {
        loop {
            let interval = self.interval();
            let due = async {
                match interval {
                    Some(interval) => sleep(interval).await,
                    None => pending().await,
                }
            };
            let reconsider = unless(self.handle.resized(self.size), due);
            match unless(reconsider, self.group.wait()).await {
                Some(Ok(output)) => {
                    self.result = Some(Ok(output));
                    return State::ShuttingDown(Box::new(State::Finished));
                }
                Some(Err(error)) => return self.judge(GroupPhase::Run, error, State::Restarting),
                None => {}
            }
            if let Some(size) = self.decide(self.size).await
                && size.workers != self.size
            {
                return State::Resizing(size);
            }
        }
    }

    /// Goes to `retry`, or gives up, as the failure policy says.
    fn judge(
        &mut self,
        phase: GroupPhase,
        error: G::Error,
        retry: fn(GroupFailure) -> State,
    ) -> State {
        let failure = self.record(phase, &error);
        let Settings { failure_policy, limits, .. } = &mut self.settings;
        let policy = failure_policy.as_deref_mut().unwrap_or(limits);
        let setback = Setback::new(phase, &error, &self.attempt);
        if !self.group.is_fatal(&error) && policy.should_retry(setback) {
            return retry(failure);
        }
        self.result = Some(Err(error));
        State::ShuttingDown(Box::new(State::Errored(failure)))
    }

    fn record(&mut self, phase: GroupPhase, error: &G::Error) -> GroupFailure {
        let first = self.first_failure.clone();
        let failure = GroupFailure { phase, message: error.to_string().into(), first };
        self.first_failure.get_or_insert_with(|| Arc::new(failure.clone()));
        failure
    }

    async fn shut_down(&mut self, next: State) -> State {
        match self.group.shut_down().await {
            Ok(()) => next,
            Err(error) if next == State::Finished => {
                let failure = self.record(GroupPhase::Shutdown, &error);
                self.result = Some(Err(error));
                State::Errored(failure)
            }
            // What ended the run matters more than what followed from it.
            Err(error) => {
                tracing::warn!(%error, "the workers of a failed run did not shut down");
                next
            }
        }
    }

    async fn abort(&mut self) -> State {
        let error = self.group.abort().await;
        if !matches!(self.result, Some(Err(_))) {
            self.result = error.map(Err);
        }
        State::Aborted
    }
}

/// The output of `work`, unless `interruption` is ready first or at the same time.
async fn unless<T>(interruption: impl Future, work: impl Future<Output = T>) -> Option<T> {
    let (mut interruption, mut work) = (pin!(interruption), pin!(work));
    poll_fn(|cx| match interruption.as_mut().poll(cx) {
        Poll::Ready(_) => Poll::Ready(None),
        Poll::Pending => work.as_mut().poll(cx).map(Some),
    })
    .await
}
