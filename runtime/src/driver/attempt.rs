//! Running one attempt, so that nothing it does can take the runner with it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};
use std::time::Duration;

use tracing::Span;

use super::ledger::is_true;
use super::shared::{Shared, drop_quietly};
use super::signal::Signal;
use crate::data::failure::{Failure, FailureKind};
use crate::data::value::BoxFuture;
use crate::op::{Attempted, Call, Context, Fault};
use crate::schedule::{Outcome, Task};
use crate::seam::Work;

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

/// The output of `future`, or its panic as a failure.
pub(crate) async fn caught<T>(future: impl Future<Output = T>) -> Result<T, Failure> {
    let mut future = pin!(future);
    poll_fn(|cx| match Failure::catch(|| future.as_mut().poll(cx)) {
        Ok(poll) => poll.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    })
    .await
}

/// The scheduler has its own verdict on an interrupted attempt, and ignores this one.
fn interrupted() -> Attempted {
    Err(Fault::fatal(Failure::text(FailureKind::Cancelled, "interrupted")))
}

fn as_future(work: Work) -> BoxFuture<'static, Attempted> {
    match work {
        Work::Async(future) => future,
        Work::Done(attempted) => Box::pin(std::future::ready(attempted)),
        Work::Delayed(wait, then) => Box::pin(async move {
            tokio::time::sleep(wait).await;
            as_future(then()).await
        }),
    }
}

/// An async attempt. It is polled by hand, because nested `async` blocks would copy it about.
pub(super) struct Underway {
    future: Option<BoxFuture<'static, Attempted>>,
    span: Span,
}

impl Underway {
    /// The op's future is dropped before this is ready, also on an interrupt.
    pub(super) fn poll(&mut self, signal: &Signal, cx: &mut task::Context<'_>) -> Poll<Attempted> {
        let _span = self.span.enter();
        let polled = match &mut self.future {
            Some(future) if !signal.is_raised() => Failure::catch(|| future.as_mut().poll(cx)),
            _ => Ok(Poll::Pending),
        };
        let attempted = match polled {
            Ok(Poll::Ready(attempted)) => attempted,
            Ok(Poll::Pending) => {
                ready!(signal.poll_raised(cx));
                interrupted()
            }
            Err(panic) => Err(Fault::fatal(panic)),
        };
        drop_quietly(self.future.take());
        Poll::Ready(attempted)
    }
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
    pub(super) fn begin(&self, job: &mut Job) -> Underway {
        let span = self.span(job.task);
        let begun = Failure::catch(|| span.in_scope(|| as_future(self.execute(job))));
        let future = begun.unwrap_or_else(|panic| as_future(Work::Done(Err(Fault::fatal(panic)))));
        Underway { future: Some(future), span }
    }

    fn execute(&self, job: &mut Job) -> Work {
        let work = self.executor.execute(job.task, &mut job.call);
        job.call.inputs.clear();
        work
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
                work = next.unwrap_or_else(|| Work::Done(interrupted()));
            }
        });
        attempted.unwrap_or_else(|panic| Err(Fault::fatal(panic)))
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
            drop_quietly(std::mem::replace(&mut attempted, Err(Fault::fatal(failure))));
        }
        match job.attempted.insert(attempted) {
            Ok(value) => Outcome::Succeeded { truth: is_true(value) },
            Err(fault) => {
                // A panic may have left inputs behind.
                drop_quietly(std::mem::take(&mut job.call));
                let floor = job.context.as_ref().map_or(Duration::ZERO, Context::floor);
                Outcome::Failed { retry: fault.retry, floor }
            }
        }
    }
}
