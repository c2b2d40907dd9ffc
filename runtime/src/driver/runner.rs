//! Runners: the tasks and threads that take attempts from the scheduler until none is ready.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::RuntimeFlavor;
use tracing::instrument::WithSubscriber;

use super::attempt::{Job, caught};
use super::shared::{Shared, drop_quietly};
use super::step::{Chore, Step};
use crate::data::failure::Failure;
use crate::data::topology::Class;
use crate::op::{Attempted, Fault};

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

/// Takes the first job of a runner that was on standby.
fn first_job(step: &mut Step<'_>, class: Class, job: &mut Job) -> bool {
    step.core.standby[class as usize] = false;
    step.take_job(class, job)
}

/// Hands in an attempt, and does `next` in the same step.
fn hand_in(
    shared: &Arc<Shared>,
    job: &mut Job,
    attempted: Attempted,
    next: impl FnOnce(&mut Step<'_>, &mut Job) -> bool,
) -> bool {
    let outcome = shared.assess(job, attempted);
    let goes_on = shared.step(|step| {
        step.hand_in(job, outcome);
        next(step, job)
    });
    if let Some(late) = job.attempted.take() {
        job.encoded = None;
        drop_quietly(late);
    }
    goes_on
}

async fn run_async(shared: Arc<Shared>) {
    let mut job = Job::default();
    let name = Arc::as_ptr(&job.signal).addr();
    loop {
        shared.pace.wait_for_lull().await;
        let (mut has_job, began) =
            shared.step(|step| (first_job(step, Class::Async, &mut job), step.now));
        let (mut attempts, mut last, mut rests) = (0, began, false);
        let ends = began.after(STINT.1);
        while has_job {
            let mut underway = shared.begin(&mut job);
            let attempted = poll_fn(|cx| underway.poll(&job.signal, cx)).await;
            attempts += 1;
            has_job = hand_in(&shared, &mut job, attempted, |step, job| {
                let took = step.now.since(std::mem::replace(&mut last, step.now));
                let is_spare = shared.pace.note(name, took);
                if !is_spare
                    && attempts < STINT.0
                    && step.now < ends
                    && step.take_job(Class::Async, job)
                {
                    return true;
                }
                shared.pace.leave(name);
                // It holds no attempt while it rests, so that another thread can take the work.
                rests = step.needs_standby(Class::Async);
                false
            });
        }
        if !rests {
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
        let own = Arc::clone(shared);
        shared.runtime.spawn(async move {
            let mut job = Job::default();
            if own.step(|step| first_job(step, Class::Blocking, &mut job)) {
                let failure =
                    Failure::new(format!("cannot start a thread ({error}); lower `max_workers`"));
                hand_in(&own, &mut job, Err(Fault::fatal(failure)), |_, _| false);
            }
        });
    }
}

fn run_blocking(shared: &Arc<Shared>) {
    let _runtime = shared.runtime.enter();
    let _subscriber = shared.subscriber.as_ref().map(tracing::dispatcher::set_default);
    let mut job = Job::default();
    loop {
        let mut has_job = shared.step(|step| first_job(step, Class::Blocking, &mut job));
        while has_job {
            let attempted = shared.attempt_blocking(&mut job);
            has_job = hand_in(shared, &mut job, attempted, |step, job| {
                step.take_job(Class::Blocking, job)
            });
        }
        if !shared.threads.wait() {
            return;
        }
    }
}

/// Asks the store, and gives the scheduler the answer.
pub(super) async fn chore(shared: Arc<Shared>, chore: Chore) {
    let Some(store) = &shared.store else { return };
    match chore {
        Chore::Recall(batch) => {
            let ask = |(node, inputs)| {
                let store = Arc::clone(store);
                (
                    node,
                    shared.runtime.spawn(caught(async move { store.recall(node, inputs).await })),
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
            let answer = caught(async { store.commit(node, output, took).await }).await.flatten();
            shared.step(|step| step.committed(node, answer));
        }
    }
}
