//! Runners: the tasks and threads that take attempts from the scheduler until none is ready.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::RuntimeFlavor;
use tracing::instrument::WithSubscriber;

use super::attempt::{self, Job, Underway};
use super::pace::Pace;
use super::shared::{Effects, Shared, drop_quietly};
use super::step::{Chore, Step};
use super::supervisor::PanicAlarm;
use crate::model::failure::Failure;
use crate::model::time::Time;
use crate::model::topology::Class;
use crate::model::value::Value;
use crate::op::{Attempted, FailedAttempt};

/// A task lets others have its thread after so many attempts or so much time, whichever is first.
/// The count is for ops that never wait while the clock is paused.
const STINT: (u32, Duration) = (4096, Duration::from_millis(1));

/// Puts a runner on standby.
pub(super) fn call_up(shared: &Arc<Shared>, class: Class) {
    if class == Class::Blocking {
        return call_up_thread(shared);
    }
    let runner = run_async(Arc::clone(shared));
    match &shared.subscriber {
        Some(subscriber) => shared.runtime.spawn(runner.with_subscriber(subscriber.clone())),
        None => shared.runtime.spawn(runner),
    };
    // A worker keeps the task that it spawned last in a slot from which no other worker can steal,
    // so the runner would wait for whatever this worker does next. An empty task pushes it out.
    if shared.runtime.runtime_flavor() != RuntimeFlavor::CurrentThread
        && tokio::task::try_id().is_some()
    {
        shared.runtime.spawn(async {});
    }
}

/// A task or a thread, and what it keeps from one attempt to the next.
struct Runner {
    shared: Arc<Shared>,
    class: Class,
    job: Job,
    effects: Effects,
    _alarm: PanicAlarm,
}

/// How long a task has had its thread.
struct Stint {
    attempts: u32,
    /// When its last attempt was handed in.
    last: Time,
    ends: Time,
    /// It has ended with work left, for which the task is on standby.
    rests: bool,
}

impl Stint {
    /// Notes the end of an attempt. False if the task should not take another.
    #[inline(always)]
    fn goes_on(&mut self, now: Time, pace: &Pace, runner: usize) -> bool {
        self.attempts += 1;
        let is_spare = pace.note(runner, std::mem::replace(&mut self.last, now), now);
        !is_spare && self.attempts < STINT.0 && now < self.ends
    }
}

impl Runner {
    fn new(shared: Arc<Shared>, class: Class) -> Runner {
        Runner {
            _alarm: PanicAlarm(Arc::clone(&shared)),
            shared,
            class,
            job: Job::default(),
            effects: Effects::default(),
        }
    }

    /// Comes off standby. Gives the time, if there is a job.
    fn first_job(&mut self) -> Option<Time> {
        self.shared.step(|step| {
            step.core.standby[self.class as usize] = false;
            step.take_job(self.class, &mut self.job).then_some(step.now)
        })
    }

    /// Hands in an attempt, and does `next` in the same step.
    #[inline(never)]
    fn hand_in(
        &mut self,
        attempted: Attempted,
        next: &mut dyn FnMut(&mut Step<'_>, &mut Job) -> bool,
    ) -> bool {
        let Runner { shared, job, effects, .. } = self;
        let outcome = shared.assess(job, attempted);
        let has_job = shared.step_with(effects, |step| {
            step.hand_in(job, outcome);
            next(step, job)
        });
        job.discard_late();
        has_job
    }

    /// Runs async attempts until the stint is over. `waiting` is the one that was not ready.
    fn poll_stint(
        &mut self,
        stint: &mut Stint,
        waiting: &mut Option<Underway>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let mut underway = waiting.take().unwrap_or_else(|| self.shared.begin(&mut self.job));
        loop {
            let Poll::Ready(attempted) = attempt::poll(&mut underway, &self.job.signal, cx) else {
                *waiting = Some(underway);
                return Poll::Pending;
            };
            // Also after an interrupt, the op's future is gone before the attempt is handed in.
            drop_quietly(underway);
            let has_job = match attempted {
                Ok(output) if self.shared.store.is_none() => self.pass_on(output, stint),
                attempted => self.hand_in(attempted, &mut |step, job| {
                    let goes_on = stint.goes_on(step.now, &step.shared.pace, job.runner());
                    next_job(step, job, stint, goes_on)
                }),
            };
            if !has_job {
                return Poll::Ready(());
            }
            underway = self.shared.begin(&mut self.job);
        }
    }

    /// [`Runner::hand_in`] for a success that no store has to see, by the short cut if possible.
    #[inline(always)]
    fn pass_on(&mut self, output: Value, stint: &mut Stint) -> bool {
        let Runner { shared, job, effects, .. } = self;
        let has_job = shared.step_with(
            effects,
            #[inline(always)]
            |step| {
                let goes_on = stint.goes_on(step.now, &shared.pace, job.runner());
                if goes_on && step.may_relay(job) {
                    return step.relay(job, output)
                        || next_job(&mut step.reborrow(), job, stint, true);
                }
                let (step, outcome) = (&mut step.reborrow(), job.succeeded(output));
                step.hand_in(job, outcome);
                next_job(step, job, stint, goes_on)
            },
        );
        job.discard_late();
        has_job
    }
}

/// Takes a task's next job if it `goes_on` and there is one, and ends its stint otherwise.
fn next_job(step: &mut Step<'_>, job: &mut Job, stint: &mut Stint, goes_on: bool) -> bool {
    if goes_on && step.take_job(Class::Async, job) {
        return true;
    }
    step.shared.pace.leave(job.runner());
    // It holds no attempt while it rests, so that another thread can take the work.
    stint.rests = step.needs_standby(Class::Async);
    false
}

async fn run_async(shared: Arc<Shared>) {
    let mut runner = Runner::new(shared, Class::Async);
    loop {
        runner.shared.pace.wait_for_lull().await;
        let Some(now) = runner.first_job() else { return };
        let mut stint = Stint { attempts: 0, last: now, ends: now.after(STINT.1), rests: false };
        let mut waiting = None;
        poll_fn(|cx| runner.poll_stint(&mut stint, &mut waiting, cx)).await;
        if !stint.rests {
            return;
        }
        tokio::task::yield_now().await;
    }
}

fn call_up_thread(shared: &Arc<Shared>) {
    if shared.threads.wake_one() {
        return;
    }
    // Not `spawn_blocking`: the runtime waits for those when it shuts down, even if they never end.
    let own = Arc::clone(shared);
    let spawned =
        std::thread::Builder::new().name("opweave".to_owned()).spawn(move || run_blocking(&own));
    if let Err(error) = spawned {
        let mut runner = Runner::new(Arc::clone(shared), Class::Blocking);
        shared.runtime.spawn(async move {
            if runner.first_job().is_some() {
                let failure =
                    Failure::new(format!("cannot start a thread ({error}); lower `max_workers`"));
                runner.hand_in(Err(FailedAttempt::fatal(failure)), &mut |_, _| false);
            }
        });
    }
}

fn run_blocking(shared: &Arc<Shared>) {
    let _runtime = shared.runtime.enter();
    let _subscriber = shared.subscriber.as_ref().map(tracing::dispatcher::set_default);
    let mut runner = Runner::new(Arc::clone(shared), Class::Blocking);
    loop {
        let mut has_job = runner.first_job().is_some();
        while has_job {
            let attempted = shared.attempt_blocking(&mut runner.job);
            has_job =
                runner.hand_in(attempted, &mut |step, job| step.take_job(Class::Blocking, job));
        }
        if !shared.threads.wait() {
            return;
        }
    }
}

/// Asks the store, and gives the scheduler the answer.
pub(super) async fn chore(shared: Arc<Shared>, chore: Chore) {
    let _alarm = PanicAlarm(Arc::clone(&shared));
    let Some(store) = &shared.store else { return };
    match chore {
        Chore::Recall(batch) => {
            let ask = |(node, inputs)| {
                let store = Arc::clone(store);
                (
                    node,
                    shared.runtime.spawn(Failure::catch_async(async move {
                        store.recall(node, inputs).await
                    })),
                )
            };
            let mut answers = Vec::new();
            for (node, task) in Vec::from_iter(batch.into_iter().map(ask)) {
                answers.push((node, task.await.map_err(Failure::new).flatten().flatten()));
            }
            shared.step(|step| {
                answers.into_iter().for_each(|(node, answer)| step.recalled(node, answer));
            });
        }
        Chore::Commit(node, output, took) => {
            let answer = Failure::catch_async(async { store.commit(node, output, took).await })
                .await
                .flatten();
            shared.step(|step| step.committed(node, answer));
        }
    }
}
