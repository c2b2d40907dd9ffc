//! Running one attempt, so that nothing it does can take the runner with it.

use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing::{Instrument, Level, Span};

use super::ledger::is_true;
use super::shared::{Shared, drop_quietly};
use super::signal::Signal;
use crate::engine::{Outcome, Task};
use crate::model::failure::{Failure, FailureKind};
use crate::model::value::{BoxFuture, Value};
use crate::op::{Attempted, Call, Context, FailedAttempt, Work};

/// A runner's attempt, from its start until it is handed in. Each runner has one and fills it
/// again and again, because moving this much about costs more than a trivial op does.
#[derive(Default)]
pub(super) struct Job {
    pub(super) signal: Arc<Signal>,
    pub(super) task: Task,
    pub(super) call: Call,
    pub(super) context: Option<Context>,
    /// What it came back with. The ledger takes it, unless it came too late.
    pub(super) attempted: Option<Attempted>,
    /// An item's output, for the store.
    pub(super) encoded: Option<Vec<u8>>,
}

impl Job {
    /// Tells its runner from the others.
    #[inline]
    pub(super) fn runner(&self) -> usize {
        Arc::as_ptr(&self.signal).addr()
    }

    pub(super) fn succeeded(&mut self, output: Value) -> Outcome {
        let truth = is_true(&output);
        self.attempted = Some(Ok(output));
        Outcome::Succeeded { truth }
    }

    /// Drops what the ledger has not taken.
    #[inline]
    pub(super) fn discard_late(&mut self) {
        if self.attempted.is_some() {
            self.encoded = None;
            drop_quietly(self.attempted.take());
        }
    }
}

#[inline(always)]
fn as_future(work: Work) -> Underway {
    match work {
        Work::Async(future) => future,
        work => as_later_future(work),
    }
}

fn as_later_future(work: Work) -> Underway {
    match work {
        Work::Async(future) => future,
        Work::Done(attempted) => Box::pin(std::future::ready(attempted)),
        Work::Delayed(wait, then) => Box::pin(async move {
            tokio::time::sleep(wait).await;
            as_later_future(then()).await
        }),
    }
}

/// The rest of an async attempt.
pub(super) type Underway = BoxFuture<'static, Attempted>;

/// Polls an attempt, unless it has been interrupted.
#[inline(always)]
pub(super) fn poll(
    attempt: &mut Underway,
    signal: &Signal,
    cx: &mut task::Context<'_>,
) -> Poll<Attempted> {
    if !signal.is_raised() {
        match Failure::catch(|| attempt.as_mut().poll(cx)) {
            Ok(Poll::Pending) => {}
            Ok(ready) => return ready,
            Err(panic) => return Poll::Ready(Err(FailedAttempt::fatal(panic))),
        }
    }
    signal.poll_raised(cx).map(|()| Err(FailedAttempt::interrupted()))
}

impl Shared {
    fn span(&self, task: Task) -> Span {
        tracing::info_span!(
            parent: &self.span,
            "attempt",
            node = self.plan.graph.name(task.node),
            item = task.item,
            attempt = task.number,
        )
    }

    /// Calls a node's code on the runtime, which gives the rest of the attempt as a future.
    #[inline(always)]
    pub(super) fn begin(&self, job: &mut Job) -> Underway {
        let begun = Failure::catch(|| match LevelFilter::current() < Level::INFO {
            true => as_future(self.execute(job)),
            false => self.begin_in_span(job),
        });
        begun.unwrap_or_else(|panic| as_later_future(Work::Done(Err(FailedAttempt::fatal(panic)))))
    }

    fn begin_in_span(&self, job: &mut Job) -> Underway {
        let span = self.span(job.task);
        let future = span.in_scope(|| as_future(self.execute(job)));
        if span.is_disabled() { future } else { Box::pin(future.instrument(span)) }
    }

    #[inline(always)]
    fn execute(&self, job: &mut Job) -> Work {
        self.executor.execute(&job.task, &mut job.call)
    }

    /// Runs an attempt on this thread. Only a wait before the op's own code can be interrupted.
    pub(super) fn attempt_blocking(&self, job: &mut Job) -> Attempted {
        let attempted = Failure::catch(|| {
            let _span = self.span(job.task).entered();
            let mut work = self.execute(job);
            loop {
                let next = match work {
                    Work::Done(attempted) => return attempted,
                    Work::Async(future) => {
                        self.runtime.block_on(job.signal.unless_raised(future)).map(Work::Done)
                    }
                    Work::Delayed(wait, then) => {
                        let waited = job.signal.unless_raised(tokio::time::sleep(wait));
                        self.runtime.block_on(waited).map(|()| then())
                    }
                };
                work = next.unwrap_or_else(|| Work::Done(Err(FailedAttempt::interrupted())));
            }
        });
        attempted.unwrap_or_else(|panic| Err(FailedAttempt::fatal(panic)))
    }

    /// Works out what the scheduler and the store need to know, before the run is locked.
    pub(super) fn assess(&self, job: &mut Job, mut attempted: Attempted) -> Outcome {
        let Job { task, encoded, .. } = job;
        let checked = match (&mut attempted, &self.store) {
            (Ok(value), Some(store)) if task.item.is_some() => {
                Failure::catch(|| store.encode_item(task.node, value).map(|bytes| *encoded = bytes))
                    .flatten()
            }
            (Err(fault), _) if fault.failure.kind() == FailureKind::Error => {
                let retry_if = self.plan.graph.node(task.node).options().retry_if.as_ref();
                Failure::catch(|| {
                    fault.retry &= retry_if.is_none_or(|retry_if| retry_if(&fault.failure))
                })
            }
            _ => Ok(()),
        };
        if let Err(failure) = checked {
            drop_quietly(std::mem::replace(&mut attempted, Err(FailedAttempt::fatal(failure))));
        }
        let fault = match attempted {
            Ok(output) => return job.succeeded(output),
            Err(fault) => fault,
        };
        // A panic may have left inputs behind.
        drop_quietly(std::mem::take(&mut job.call));
        let floor = job.context.as_ref().map_or(Duration::ZERO, Context::floor);
        let outcome = Outcome::Failed { retry: fault.retry, floor };
        job.attempted = Some(Err(fault));
        outcome
    }
}
