//! The caller's side of a run: it makes the resources, keeps the timers, and waits for the end.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;

use tokio::runtime::Handle;
use tokio::task::JoinError;
use tokio::time::Instant;

use super::Launch;
use super::shared::Shared;
use crate::model::failure::Failure;
use crate::model::record::Stop;
use crate::model::time::Time;
use crate::model::value::Value;
use crate::report::{Error, ErrorKind, Report};

impl Launch {
    /// Runs to the end. The error is for a run that never began; the report may hold failures.
    ///
    /// If this future is dropped, the run's async ops are dropped and nothing more starts.
    pub(crate) async fn run(mut self) -> Result<Report, Error> {
        let runtime = Handle::try_current().map_err(|_| Error::no_runtime())?;
        let resources = if self.plan.resources.is_empty() {
            Vec::new()
        } else {
            Box::pin(self.make_resources()).await?
        };
        let (remote, shares_pools) = (self.remote.take(), self.pools.is_some());
        let shared = Shared::new(self, runtime, resources);
        let mut guard =
            StopOnDrop { closing: Some(Closing(Arc::clone(&shared))), run: Some(&shared) };
        if let Some(remote) = remote {
            remote.attach(&shared);
        }
        // Other runs may depend on this one's timers, and its caller may stop polling it.
        let report = if let Some(closing) = guard.closing.take_if(|_| shares_pools) {
            joined(shared.runtime.spawn(see_through(closing)).await)
        } else {
            supervise(&shared).await;
            guard.closing = None;
            Ok(conclude(&shared).await)
        };
        guard.run = None;
        report
    }

    /// The time that this takes comes off the deadline.
    async fn make_resources(&mut self) -> Result<Vec<Value>, Error> {
        let began = Instant::now();
        let resources = {
            let mut all = pin!(async {
                let mut values = Vec::new();
                for resource in &self.plan.resources {
                    values.push(
                        resource
                            .get()
                            .await
                            .map_err(|error| Error::new(ErrorKind::Setup, error))?,
                    );
                }
                Ok(values)
            });
            let mut cancelled = pin!(async {
                match &self.remote {
                    Some(remote) => remote.cancelled().await,
                    None => pending().await,
                }
                Error::new(
                    ErrorKind::Cancelled,
                    "the run was cancelled while its resources were being made",
                )
            });
            let mut late = pin!(async {
                match self.limits.deadline {
                    Some(deadline) => tokio::time::sleep(deadline).await,
                    None => pending().await,
                }
                Error::new(
                    ErrorKind::Deadline,
                    "the run missed its deadline while its resources were being made",
                )
            });
            poll_fn(|cx| match all.as_mut().poll(cx) {
                Poll::Pending => match cancelled.as_mut().poll(cx) {
                    Poll::Pending => late.as_mut().poll(cx).map(Err),
                    stopped => stopped.map(Err),
                },
                made => made,
            })
            .await
        };
        self.limits.deadline =
            self.limits.deadline.map(|deadline| deadline.saturating_sub(began.elapsed()));
        resources
    }
}

/// Held by each task and thread of a run. Ops cannot make those panic; should anything else, what
/// they were doing would never be handed in, and the caller would wait for ever.
pub(super) struct PanicAlarm(pub(super) Arc<Shared>);

impl Drop for PanicAlarm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.is_broken.store(true, Ordering::Release);
            self.0.supervisor.notify_one();
        }
    }
}

/// Fires the scheduler's timers until the run is done.
async fn supervise(shared: &Arc<Shared>) {
    loop {
        let is_broken = shared.is_broken.load(Ordering::Acquire);
        assert!(
            !is_broken,
            "opweave panicked outside an op, as shown above, and cannot end the run"
        );
        let alarm = shared.step(|step| {
            step.core.scheduler.tick(step.now, step.pools);
            step.drain(None);
            let scheduler = &step.core.scheduler;
            step.core.alarm = (!scheduler.is_done()).then(|| scheduler.next_deadline(step.pools));
            step.core.alarm
        });
        let Some(alarm) = alarm else { return };
        let woken = shared.supervisor.notified();
        match alarm.known().and_then(|alarm| shared.epoch.checked_add(alarm.since(Time::default())))
        {
            Some(alarm) => drop(Box::pin(tokio::time::timeout_at(alarm, woken)).await),
            None => woken.await,
        }
    }
}

async fn conclude(shared: &Arc<Shared>) -> Report {
    let (report, watchers) = shared
        .step(|step| step.core.ledger.conclude(step.now, &mut step.core.scheduler, &shared.scope));
    if let Some(store) = &shared.store {
        store.finish(&report).await;
    }
    for watcher in watchers {
        watcher.finish(&report);
    }
    report
}

/// Closes the run when dropped, be it by a runtime that shuts down.
struct Closing(Arc<Shared>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close();
    }
}

async fn see_through(closing: Closing) -> Report {
    let shared = Arc::clone(&closing.0);
    supervise(&shared).await;
    drop(closing);
    conclude(&shared).await
}

/// What a task of a run gave. Its panic is ours or tokio's, never an op's, and goes on to the caller.
pub(crate) fn joined<T>(result: Result<T, JoinError>) -> Result<T, Error> {
    result.map_err(|error| match error.try_into_panic() {
        Ok(payload) => std::panic::resume_unwind(payload),
        Err(_) => Error::new(ErrorKind::Cancelled, "the runtime shut down during the run"),
    })
}

/// Stops a run whose future is dropped. A task then sees it to its end, because blocking ops keep
/// their pool slots until they return or their grace is over.
struct StopOnDrop<'a> {
    /// `None` once the run has ended.
    run: Option<&'a Arc<Shared>>,
    /// `None` if no such task is needed, or there is one already.
    closing: Option<Closing>,
}

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        let Some(shared) = self.run else { return };
        // This may be unwinding from a panic in a step, and a second one would abort the process.
        let stop =
            || shared.step(|step| step.core.scheduler.cancel(step.now, Stop::Dropped, step.pools));
        _ = Failure::catch(stop);
        if let Some(closing) = self.closing.take() {
            shared.runtime.spawn(see_through(closing));
        }
    }
}
