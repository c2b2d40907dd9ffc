//! Running an attempt, so that nothing it does can take its host with it.

use std::fmt::Display;
use std::task::{Context, Poll};
use std::{io, thread};

use tokio::runtime::Handle;
use tracing::{Instrument, Span};

use super::signal::Signal;
use crate::model::failure::{Failure, drop_quietly};
use crate::model::value::BoxFuture;
use crate::op::{Attempted, FailedAttempt, Work};

/// The rest of an async attempt.
pub(crate) type Underway = BoxFuture<'static, Attempted>;

#[inline]
fn as_future(work: Work) -> Underway {
    match work {
        Work::Async(future) => future,
        other => Box::pin(finish(other)),
    }
}

async fn finish(mut work: Work) -> Attempted {
    loop {
        work = match work {
            Work::Done(attempted) => return attempted,
            Work::Async(future) => return future.await,
            Work::Delayed(wait, then) => {
                tokio::time::sleep(wait).await;
                then()
            }
        };
    }
}

/// Calls a node's code on the runtime, which gives the rest of the attempt.
#[inline]
pub(crate) fn begin(span: Option<&Span>, execute: impl FnOnce() -> Work) -> Underway {
    let begun = Failure::catch(|| {
        let _entered = span.map(Span::enter);
        as_future(execute())
    });
    match (begun, span) {
        (Ok(underway), None) => underway,
        (Ok(underway), Some(span)) => Box::pin(underway.instrument(span.clone())),
        (Err(panic), _) => as_future(Work::Done(Err(FailedAttempt::fatal(panic)))),
    }
}

/// Polls an attempt, unless it has been interrupted.
#[inline]
pub(crate) fn poll(
    attempt: &mut Underway,
    signal: &Signal,
    cx: &mut Context<'_>,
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

/// Runs an attempt on this thread. It can be interrupted only where it waits outside the op's own code.
pub(crate) fn run_blocking(
    runtime: &Handle,
    span: Option<&Span>,
    signal: &Signal,
    execute: impl FnOnce() -> Work,
) -> Attempted {
    let attempted = Failure::catch(|| {
        let _entered = span.map(Span::enter);
        let mut work = execute();
        loop {
            work = match work {
                Work::Done(attempted) => return attempted,
                Work::Async(mut future) => {
                    let attempted =
                        runtime.block_on(std::future::poll_fn(|cx| poll(&mut future, signal, cx)));
                    drop_quietly(future);
                    return attempted;
                }
                Work::Delayed(wait, then) => {
                    let waited = runtime
                        .block_on(signal.unless_raised(async { tokio::time::sleep(wait).await }));
                    waited
                        .map_or_else(|| Work::Done(Err(FailedAttempt::interrupted())), |()| then())
                }
            };
        }
    });
    attempted.unwrap_or_else(|panic| Err(FailedAttempt::fatal(panic)))
}

#[derive(Debug, thiserror::Error)]
#[error("cannot start a thread ({0})")]
pub(crate) struct NoThread(io::Error);

/// A thread for blocking ops. Not `spawn_blocking`: the runtime waits for those when it shuts down, even
/// if they never end.
pub(crate) fn spawn_thread(work: impl FnOnce() + Send + 'static) -> Result<(), NoThread> {
    thread::Builder::new().name("opweave".to_owned()).spawn(work).map(drop).map_err(NoThread)
}

/// Marks the span of a run or an attempt as OpenTelemetry has it. `cause` may be the user's code.
pub(crate) fn mark_failed(span: &Span, cause: impl Display) {
    if !span.is_none() {
        let cause = Failure::catch(|| cause.to_string()).unwrap_or_default();
        span.record("otel.status_code", "ERROR").record("otel.status_description", cause);
    }
}
