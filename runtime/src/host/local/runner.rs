//! Runners: the tasks and threads that take attempts from the engine until none is ready.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::RuntimeFlavor;
use tracing::field::Empty;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Span};

use super::core::Effects;
use super::job::Job;
use super::pools::Within;
use super::shared::{PanicAlarm, Shared};
use super::spending::Tab;
use super::step::Step;
use crate::exec::{self, Underway};
use crate::model::failure::{Failure, drop_quietly};
use crate::model::race::unless;
use crate::model::time::Time;
use crate::model::topology::Class;
use crate::op::{Attempted, FailedAttempt};

/// A task lets others have its thread after so many attempts or so much time, whichever is first.
/// The count is for ops that never wait while the clock is paused.
const TURN: (u32, Duration) = (4096, Duration::from_millis(1));

impl Shared {
    /// Puts a runner on standby.
    pub(super) fn call_up(self: &Arc<Self>, class: Class) {
        if class == Class::Blocking {
            return self.call_up_thread();
        }
        self.spawn(Runner::new(self, class).run_async());
        // A worker keeps the task that it spawned last in a slot from which no other worker can steal,
        // so the runner would wait for whatever this worker does next. An empty task pushes it out.
        if self.runtime.runtime_flavor() != RuntimeFlavor::CurrentThread
            && tokio::task::try_id().is_some()
        {
            self.runtime.spawn(async {});
        }
    }

    fn call_up_thread(self: &Arc<Self>) {
        if self.threads.wake_one() {
            return;
        }
        let runner = Runner::new(self, Class::Blocking);
        if let Err(error) = exec::spawn_thread(move || runner.run_blocking()) {
            let mut runner = Runner::new(self, Class::Blocking);
            self.spawn(async move {
                if runner.first_job().is_some() {
                    let failure = Failure::new(format!("{error}; lower `max_workers`"));
                    runner.hand_in(Err(FailedAttempt::fatal(failure)), |_, _| false);
                }
            });
        }
    }

    /// Readies those who look on for an attempt, and gives its span.
    #[inline]
    fn announce(self: &Arc<Self>, job: &mut Job, effects: &mut Effects) -> Span {
        if job.shows_spans {
            self.catch_up(effects);
        }
        if LevelFilter::current() < Level::INFO {
            return Span::none();
        }
        let attempt = job.task.attempt;
        let node = self.plan.graph.name(attempt.node);
        let span = tracing::info_span!(
            parent: &self.span,
            "attempt",
            node,
            item = attempt.item,
            attempt = attempt.number,
            otel.status_code = Empty,
            otel.status_description = Empty,
        );
        job.span.insert(span).clone()
    }
}

/// A task or a thread, and what it keeps from one attempt to the next.
struct Runner {
    alarm: PanicAlarm,
    class: Class,
    job: Job,
    effects: Effects,
}

/// How long a task has had its thread.
struct Turn {
    attempts: u32,
    /// For [`Pace`](super::pace::Pace).
    brief: u32,
    /// When its last attempt was handed in.
    last: Time,
    ends: Time,
    /// It has ended with work left, for which the task is on standby.
    rests: bool,
}

impl Turn {
    /// Takes the next job, unless the turn is over or there is none.
    #[inline]
    fn go_on(&mut self, step: &mut Step<'_>, job: &mut Job) -> bool {
        let (pace, began) = (&step.shared.pace, std::mem::replace(&mut self.last, step.now));
        self.attempts += 1;
        let is_spare = pace.note(job.runner(), &mut self.brief, began, step.now);
        if !is_spare
            && self.attempts < TURN.0
            && step.now < self.ends
            && step.take_job(Class::Async, job)
        {
            return true;
        }
        pace.leave(job.runner());
        // It holds no attempt while it rests, so that another thread can take the work.
        step.carry_out();
        self.rests = step.needs_standby(Class::Async);
        false
    }
}

impl Runner {
    fn new(shared: &Arc<Shared>, class: Class) -> Runner {
        Runner {
            alarm: PanicAlarm(Arc::clone(shared)),
            class,
            job: Job::default(),
            effects: Effects::default(),
        }
    }

    /// Comes off standby. Gives the time, if there is a job.
    fn first_job(&mut self) -> Option<Time> {
        self.alarm.0.step_with(&mut self.effects, |step| {
            step.core.standby[self.class as usize] = false;
            step.take_job(self.class, &mut self.job).then_some(step.now)
        })
    }

    #[inline]
    fn begin(&mut self) -> Underway {
        let Runner { alarm: PanicAlarm(shared), job, effects, .. } = self;
        let span = shared.announce(job, effects);
        if let Some(reservation) = job.tab.as_ref().and_then(Tab::reservation) {
            let executor = Arc::clone(&shared.executor);
            let (attempt, mut call) = (job.task.attempt, std::mem::take(&mut job.call));
            return Box::pin(async move {
                reservation.await?;
                exec::begin(span, || executor.execute(attempt, &mut call)).await
            });
        }
        exec::begin(span, || shared.executor.execute(job.task.attempt, &mut job.call))
    }

    /// Hands in an attempt, and does `next` in the same step.
    #[inline]
    fn hand_in(
        &mut self,
        attempted: Attempted,
        next: impl FnOnce(&mut Step<'_>, &mut Job) -> bool,
    ) -> bool {
        let Runner { alarm: PanicAlarm(shared), job, effects, .. } = self;
        if let Some(family) = job.stop_children() {
            // They may still use its inputs, and have leases to release.
            let (alarm, mut parent) = (PanicAlarm(Arc::clone(shared)), std::mem::take(job));
            shared.pace.leave(parent.runner());
            shared.spawn(async move {
                family.until(|| !family.has_children()).await;
                let outcome = alarm.0.assess(&mut parent, attempted);
                alarm.0.step(|step| step.hand_in(&mut parent, outcome));
            });
            return shared.step_with(effects, |step| next(step, job));
        }
        let outcome = shared.assess(job, attempted);
        shared.step_with(effects, |step| {
            step.hand_in(job, outcome);
            next(step, job)
        })
    }

    async fn run_async(mut self) {
        let mut brief = 0;
        loop {
            self.alarm.0.pace.stand_by().await;
            let Some(now) = self.first_job() else { return };
            let mut turn =
                Turn { attempts: 0, brief, last: now, ends: now.after(TURN.1), rests: false };
            let mut waiting = None;
            poll_fn(|cx| self.poll_turn(&mut turn, &mut waiting, cx)).await;
            if !turn.rests {
                return;
            }
            brief = turn.brief;
            tokio::task::yield_now().await;
        }
    }

    /// Runs async attempts until the turn is over. `waiting` is the one that was not ready.
    fn poll_turn(
        &mut self,
        turn: &mut Turn,
        waiting: &mut Option<Underway>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let mut underway = waiting.take().unwrap_or_else(|| self.begin());
        loop {
            let within = Within { run: self.alarm.0.number, task: self.job.task };
            let Poll::Ready(attempted) =
                within.scope(|| exec::poll(&mut underway, &self.job.signal, cx))
            else {
                *waiting = Some(underway);
                turn.brief = 0;
                self.alarm.0.pace.leave(self.job.runner());
                return Poll::Pending;
            };
            // Also after an interrupt, the op's future is gone before the attempt is handed in.
            drop_quietly(underway);
            if !self.hand_in(attempted, |step, job| turn.go_on(step, job)) {
                return Poll::Ready(());
            }
            underway = self.begin();
        }
    }

    fn run_blocking(mut self) {
        let shared = Arc::clone(&self.alarm.0);
        let _runtime = shared.runtime.enter();
        let _subscriber = shared.subscriber.as_ref().map(tracing::dispatcher::set_default);
        loop {
            let mut has_job = self.first_job().is_some();
            while has_job {
                let (span, Job { signal, task, call, tab, .. }) =
                    (shared.announce(&mut self.job, &mut self.effects), &mut self.job);
                let within = Within { run: shared.number, task: *task };
                let execute = || shared.executor.execute(task.attempt, call);
                let reserved =
                    tab.as_ref().and_then(Tab::reservation).map_or(Ok(()), |reservation| {
                        let raised = poll_fn(|cx| signal.poll_raised(cx));
                        let waited = shared.runtime.block_on(unless(raised, reservation));
                        waited.unwrap_or_else(|| Err(FailedAttempt::interrupted()))
                    });
                let attempted = reserved.and_then(|()| {
                    within.scope(|| exec::run_blocking(&shared.runtime, span, signal, execute))
                });
                has_job = self.hand_in(attempted, |step, job| step.take_job(Class::Blocking, job));
            }
            if !shared.threads.wait() {
                return;
            }
        }
    }
}
