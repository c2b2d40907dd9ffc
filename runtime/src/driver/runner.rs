//! Runners: the tasks and threads that take attempts from the scheduler until none is ready.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::RuntimeFlavor;
use tracing::instrument::WithSubscriber;

use super::attempt::{Done, Job, caught};
use super::shared::{Shared, drop_quietly};
use super::signal::Signal;
use super::step::{Chore, Step};
use crate::data::failure::Failure;
use crate::data::topology::Class;
use crate::op::Fault;

/// A task lets others have its thread after so many attempts or so much time, whichever is first.
/// The count is for ops that never wait while the clock is paused.
const STINT: (u32, Duration) = (1024, Duration::from_millis(1));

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

/// The first job of a runner that was on standby.
fn first_job(step: &mut Step<'_>, class: Class, signal: &Arc<Signal>) -> Option<Job> {
    step.core.standby[class as usize] = false;
    step.take_job(class, signal)
}

/// Hands in `done`, and does `next` in the same step.
fn hand_in<R>(shared: &Arc<Shared>, mut done: Done, next: impl FnOnce(&mut Step<'_>) -> R) -> R {
    let next = shared.step(|step| {
        step.hand_in(&mut done);
        next(step)
    });
    if let Some(late) = done.attempted {
        drop_quietly(late);
    }
    next
}

async fn run_async(shared: Arc<Shared>) {
    let signal = Arc::new(Signal::default());
    let name = Arc::as_ptr(&signal).addr();
    loop {
        shared.pace.wait_for_lull().await;
        let (mut job, began) =
            shared.step(|step| (first_job(step, Class::Async, &signal), step.now));
        let (mut attempts, mut last, mut rests) = (0, began, false);
        while let Some(Job { task, call, context }) = job {
            let mut underway = shared.begin(task, call);
            let attempted = poll_fn(|cx| underway.poll(&signal, cx)).await;
            attempts += 1;
            job = hand_in(&shared, shared.done(task, context, attempted), |step| {
                let took = step.now.since(std::mem::replace(&mut last, step.now));
                let is_spare = shared.pace.note(name, took);
                let goes_on = !is_spare && attempts < STINT.0 && step.now < began.after(STINT.1);
                let job = if goes_on { step.take_job(Class::Async, &signal) } else { None };
                if job.is_none() {
                    shared.pace.leave(name);
                    // It holds no attempt while it rests, so that another thread can take the work.
                    rests = step.needs_standby(Class::Async);
                }
                job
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
            if let Some(job) = own.step(|step| first_job(step, Class::Blocking, &Arc::default())) {
                let failure =
                    Failure::new(format!("cannot start a thread ({error}); lower `max_workers`"));
                hand_in(&own, own.done(job.task, None, Err(Fault::fatal(failure))), |_| ());
            }
        });
    }
}

fn run_blocking(shared: &Arc<Shared>) {
    let _runtime = shared.runtime.enter();
    let _subscriber = shared.subscriber.as_ref().map(tracing::dispatcher::set_default);
    let signal = Arc::new(Signal::default());
    loop {
        let mut job = shared.step(|step| first_job(step, Class::Blocking, &signal));
        while let Some(current) = job {
            let done = shared.attempt_blocking(current, &signal);
            job = hand_in(shared, done, |step| step.take_job(Class::Blocking, &signal));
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
                answers.into_iter().for_each(|(node, answer)| step.recalled(node, answer))
            });
        }
        Chore::Commit(node, output, took) => {
            let answer = caught(async { store.commit(node, output, took).await }).await.flatten();
            shared.step(|step| step.committed(node, answer));
        }
    }
}
