//! Runners: the tasks and threads that take attempts from the engine until none is ready.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::RuntimeFlavor;
use tracing::Level;
use tracing::field::Empty;
use tracing::level_filters::LevelFilter;

use super::clock;
use super::core::Effects;
use super::family::Family;
use super::job::Job;
use super::pace::Noted;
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
        self.push_out();
    }

    /// A worker keeps the task that it spawned or woke last in a slot from which no other worker can steal,
    /// so that task would wait for whatever this worker does next. An empty task pushes it out.
    fn push_out(&self) {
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
                if runner.first_job(true).is_some() {
                    let failure = Failure::new(format!("{error}; lower `max_workers`"));
                    runner.hand_in(Err(FailedAttempt::fatal(failure)), |_, _| false);
                }
            });
        }
    }

    /// Readies the others for an attempt, which may keep its thread for long, and gives it its span.
    #[inline]
    fn announce(self: &Arc<Self>, job: &mut Job, effects: &mut Effects) {
        if effects.has_woken || job.shows_spans || LevelFilter::current() >= Level::INFO {
            self.announce_to_others(job, effects);
        }
    }

    #[inline(never)]
    fn announce_to_others(self: &Arc<Self>, job: &mut Job, effects: &mut Effects) {
        if job.shows_spans {
            self.catch_up(effects);
        }
        if std::mem::take(&mut effects.has_woken) {
            self.push_out();
        }
        if LevelFilter::current() >= Level::INFO {
            self.open_span(job);
        }
    }

    #[inline(never)]
    fn begin_after(
        &self,
        reservation: impl Future<Output = Result<(), FailedAttempt>> + Send + 'static,
        job: &mut Job,
    ) -> Underway {
        let (executor, span) = (Arc::clone(&self.executor), job.span.clone());
        let (attempt, mut call) = (job.task.attempt, std::mem::take(&mut job.call));
        Box::pin(async move {
            reservation.await?;
            exec::begin(span.as_ref(), || executor.execute(attempt, &mut call)).await
        })
    }

    /// A parent's children may still use its inputs, and have leases to release.
    #[cold]
    fn hand_in_after(self: &Arc<Self>, family: Arc<Family>, mut parent: Job, attempted: Attempted) {
        let alarm = PanicAlarm(Arc::clone(self));
        self.pace.leave(parent.runner());
        self.spawn(async move {
            family.until(|| !family.has_children()).await;
            let outcome = alarm.0.assess(&mut parent, attempted);
            alarm.0.step(|step| step.hand_in(&mut parent, outcome));
        });
    }

    fn open_span(&self, job: &mut Job) {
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
        job.span = (!span.is_none()).then_some(span);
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
    /// When it last handed in an attempt, and when the next began.
    last: Time,
    began: Time,
    ends: Time,
    sequel: Sequel,
}

/// What a task does after its turn. It holds no attempt meanwhile, so that another thread can take the work.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sequel {
    End,
    StandBy,
    /// It keeps the pace, since a change of runner is mostly one of cores too.
    GoOn,
}

impl Turn {
    /// Takes the next job, unless the turn is over or there is none.
    #[inline]
    fn go_on(&mut self, step: &mut Step<'_>, job: &mut Job) -> bool {
        let pace = &step.shared.pace;
        (self.last, self.attempts) = (step.now, self.attempts + 1);
        let noted = pace.note(job.runner(), self.began, step.now);
        step.effects.has_woken |= noted == Noted::Ended;
        let is_over = self.attempts >= TURN.0 || step.now >= self.ends;
        if noted != Noted::Spare && !is_over && step.take_job(Class::Async, job) {
            return true;
        }
        self.sequel = Turn::end(step, job, is_over);
        false
    }

    #[cold]
    fn end(step: &mut Step<'_>, job: &Job, is_over: bool) -> Sequel {
        let pace = &step.shared.pace;
        if is_over && pace.is_kept_by(job.runner()) && step.core.standby[Class::Async as usize] {
            return Sequel::GoOn;
        }
        pace.leave(job.runner());
        step.carry_out();
        if step.needs_standby(Class::Async) { Sequel::StandBy } else { Sequel::End }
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

    /// Gives the time, if there is a job.
    fn first_job(&mut self, was_on_standby: bool) -> Option<Time> {
        self.alarm.0.step_with(&mut self.effects, |step| {
            step.core.standby[self.class as usize] &= !was_on_standby;
            if step.take_job(self.class, &mut self.job) {
                return Some(step.now);
            }
            step.shared.pace.leave(self.job.runner());
            None
        })
    }

    #[inline]
    fn begin(&mut self) -> Underway {
        let Runner { alarm: PanicAlarm(shared), job, effects, .. } = self;
        shared.announce(job, effects);
        match job.tab.as_ref().and_then(Tab::reservation) {
            Some(reservation) => shared.begin_after(reservation, job),
            None => exec::begin(job.span.as_ref(), || {
                shared.executor.execute(job.task.attempt, &mut job.call)
            }),
        }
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
            shared.hand_in_after(family, std::mem::take(job), attempted);
            return shared.step_with(effects, |step| next(step, job));
        }
        let outcome = shared.assess(job, attempted);
        shared.step_with(effects, |step| {
            step.hand_in(job, outcome);
            next(step, job)
        })
    }

    async fn run_async(mut self) {
        let mut sequel = Sequel::StandBy;
        loop {
            if sequel == Sequel::StandBy {
                self.alarm.0.pace.stand_by().await;
            }
            let Some(now) = self.first_job(sequel == Sequel::StandBy) else { return };
            let mut turn =
                Turn { attempts: 0, last: now, began: now, ends: now.after(TURN.1), sequel };
            let mut waiting = None;
            poll_fn(|cx| self.poll_turn(&mut turn, &mut waiting, cx)).await;
            sequel = turn.sequel;
            if sequel == Sequel::End {
                return;
            }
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
            let within = Within::new(self.alarm.0.number, self.job.task).enter();
            let polled = exec::poll(&mut underway, &self.job.signal, cx);
            drop(within);
            let Poll::Ready(attempted) = polled else {
                *waiting = Some(underway);
                self.alarm.0.pace.break_off(self.job.runner());
                return Poll::Pending;
            };
            // Also after an interrupt, the op's future is gone before the attempt is handed in.
            drop_quietly(underway);
            let before = turn.last;
            if !self.hand_in(attempted, |step, job| turn.go_on(step, job)) {
                return Poll::Ready(());
            }
            turn.began = if self.alarm.0.pace.needs_closer_look(before, turn.last) {
                clock::now()
            } else {
                turn.last
            };
            underway = self.begin();
        }
    }

    fn run_blocking(mut self) {
        let shared = Arc::clone(&self.alarm.0);
        let _runtime = shared.runtime.enter();
        let _subscriber = shared.subscriber.as_ref().map(tracing::dispatcher::set_default);
        loop {
            let mut has_job = self.first_job(true).is_some();
            while has_job {
                shared.announce(&mut self.job, &mut self.effects);
                let Job { signal, task, call, tab, span, .. } = &mut self.job;
                let within = Within::new(shared.number, *task);
                let execute = || shared.executor.execute(task.attempt, call);
                let reserved =
                    tab.as_ref().and_then(Tab::reservation).map_or(Ok(()), |reservation| {
                        let raised = poll_fn(|cx| signal.poll_raised(cx));
                        let waited = shared.runtime.block_on(unless(raised, reservation));
                        waited.unwrap_or_else(|| Err(FailedAttempt::interrupted()))
                    });
                let attempted = reserved.and_then(|()| {
                    let _within = within.enter();
                    exec::run_blocking(&shared.runtime, span.as_ref(), signal, execute)
                });
                has_job = self.hand_in(attempted, |step, job| step.take_job(Class::Blocking, job));
            }
            if !shared.threads.wait() {
                return;
            }
        }
    }
}
