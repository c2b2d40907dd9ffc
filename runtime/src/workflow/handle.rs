//! A run in the background: cancelling it, and listening to it.

use std::fmt::{self, Debug};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use tokio::runtime::Handle;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::broadcast::{self, Receiver, Sender};
use tokio::task::JoinHandle;

use super::Workflow;
use crate::data::event::{Event, EventKind};
use crate::data::record::Stop;
use crate::data::sync::lock;
use crate::data::value::BoxFuture;
use crate::driver::{Remote, joined};
use crate::report::{Error, Run};
use crate::seam::{Observer, RunInfo, Watcher};

/// How many events a listener may fall behind.
const BACKLOG: usize = 4096;

impl Workflow {
    /// Starts a run in a task of its own, on the current tokio runtime.
    ///
    /// ```
    /// use opweave::{ErrorKind, EventKind, Workflow, op};
    ///
    /// #[op]
    /// async fn forever() {
    ///     std::future::pending::<()>().await;
    /// }
    ///
    /// # #[tokio::main] async fn main() {
    /// let run = Workflow::of::<forever>().start();
    /// let mut events = run.events();
    /// while let Some(event) = events.next().await {
    ///     if let EventKind::AttemptStarted { .. } = event.kind {
    ///         run.cancel();
    ///     }
    /// }
    /// assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Cancelled);
    /// # }
    /// ```
    pub fn start(&self) -> RunHandle {
        let (sender, receiver) = broadcast::channel(BACKLOG);
        let remote = Remote::default();
        let launch = self.launch().map(|mut launch| {
            launch.remote = Some(remote.clone());
            launch.observers.push(Arc::new(Broadcast(sender)));
            launch
        });
        RunHandle {
            task: Handle::try_current().ok().map(|runtime| runtime.spawn(self.run_as(launch))),
            later: receiver.resubscribe(),
            first: Mutex::new(Some(receiver)),
            canceller: Canceller(remote),
        }
    }
}

/// A run that [`Workflow::start`] started. Await it for the same result as [`Workflow::run`] gives.
///
/// Dropping it stops the run, as dropping that future does: without cleanup.
#[must_use = "dropping the handle stops the run"]
pub struct RunHandle {
    /// `None` if there was no runtime.
    task: Option<JoinHandle<Result<Run, Error>>>,
    first: Mutex<Option<Receiver<Event>>>,
    /// Never read; further listeners are made from it.
    later: Receiver<Event>,
    canceller: Canceller,
}

impl RunHandle {
    /// Stops the run: async ops are dropped, blocking ones see
    /// [`is_cancelled`](crate::Context::is_cancelled), and nothing more starts but cleanup.
    /// Await the handle for the end of that.
    pub fn cancel(&self) {
        self.canceller.cancel();
    }

    /// A way to cancel the run while something else awaits the handle.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// The run's events. The first call gets them from the start of the run, later calls from then on.
    pub fn events(&self) -> Events {
        Events::new(lock(&self.first).take().unwrap_or_else(|| self.later.resubscribe()))
    }
}

impl Future for RunHandle {
    type Output = Result<Run, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(task) = &mut self.task else { return Poll::Ready(Err(Error::no_runtime())) };
        Pin::new(task).poll(cx).map(|result| joined(result).flatten())
    }
}

impl Drop for RunHandle {
    fn drop(&mut self) {
        if let Some(task) = &self.task {
            self.canceller.0.stop(Stop::Dropped);
            task.abort();
        }
    }
}

impl Debug for RunHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunHandle").finish_non_exhaustive()
    }
}

/// Cancels one run, from any task or thread.
#[derive(Clone)]
pub struct Canceller(Remote);

impl Canceller {
    /// See [`RunHandle::cancel`]. It does nothing once the run has ended.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

impl Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Canceller").finish_non_exhaustive()
    }
}

/// The events of a run, in order. It is a `Stream`, which ends after the run.
///
/// The run never waits for a listener. One that falls 4,096 events behind loses the oldest, and
/// gets an [`EventKind::Missed`] in their place.
pub struct Events {
    next: Receiving,
    /// The time of the last event.
    at: Duration,
}

type Receiving = BoxFuture<'static, (Result<Event, RecvError>, Receiver<Event>)>;

fn receive(mut receiver: Receiver<Event>) -> Receiving {
    Box::pin(async move { (receiver.recv().await, receiver) })
}

impl Events {
    pub(crate) fn new(receiver: Receiver<Event>) -> Events {
        Events { next: receive(receiver), at: Duration::ZERO }
    }

    /// The next event, or `None` after the last. Dropping this future loses no event.
    pub async fn next(&mut self) -> Option<Event> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let (received, receiver) = ready!(self.next.as_mut().poll(cx));
        self.next = receive(receiver);
        let event = match received {
            Ok(event) => event,
            Err(RecvError::Lagged(count)) => {
                Event { at: self.at, kind: EventKind::Missed { count } }
            }
            Err(RecvError::Closed) => return Poll::Ready(None),
        };
        self.at = event.at;
        Poll::Ready(Some(event))
    }
}

impl Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

struct Broadcast(Sender<Event>);

impl Observer for Broadcast {
    fn watch(&self, _: &RunInfo<'_>) -> Box<dyn Watcher> {
        Box::new(Broadcast(self.0.clone()))
    }
}

impl Watcher for Broadcast {
    fn event(&mut self, event: &Event) {
        // Nobody has to listen.
        let _ = self.0.send(event.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Faulty;

    impl Observer for Faulty {
        fn watch(&self, _: &RunInfo<'_>) -> Box<dyn Watcher> {
            Box::new(Faulty)
        }
    }

    impl Watcher for Faulty {
        fn event(&mut self, event: &Event) {
            assert!(!matches!(event.kind, EventKind::AttemptEnded { failure: None, .. }));
        }
    }

    #[tokio::test(start_paused = true)]
    #[should_panic(expected = "opweave panicked outside an op")]
    async fn a_panic_under_the_lock_reaches_the_caller() {
        let mut graph = Workflow::builder();
        let first = graph.node("first", (), |()| async { Ok(()) }).handle();
        graph.node("second", first, |_| async { Ok(()) });
        let mut workflow = graph.build();
        workflow.observers.push(Arc::new(Faulty));
        let _ = tokio::time::timeout(Duration::from_secs(60), workflow.run()).await;
    }
}
