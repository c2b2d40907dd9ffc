//! A run in the background: cancelling it, and listening to it.

use std::fmt::{self, Debug};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::Workflow;
use super::events::{EventSource, Events};
use crate::host::local::{Remote, UnderWay, joined};
use crate::report::{Error, Run};

impl Workflow {
    /// Starts a run in a task of its own, on the current tokio runtime. Outside one, the handle
    /// gives an error.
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
        let (events, observer) = EventSource::new();
        let remote = Remote::default();
        let mut launch = self.launch();
        launch.iter_mut().for_each(|launch| launch.observers.push(Arc::clone(&observer)));
        let chosen = launch.as_mut().ok().and_then(|launch| self.with_chosen_run(launch));
        let id = launch.as_ref().map(|launch| launch.run_id.clone()).unwrap_or_default();
        let run = chosen.as_ref().unwrap_or(self).run_as(launch, Some(remote.clone()));
        let task = Handle::try_current().ok().map(|runtime| {
            let under_way = UnderWay::soon(&runtime);
            runtime.spawn(async move { (run.await, drop(under_way)).0 })
        });
        RunHandle { id, task, events, canceller: Canceller(remote) }
    }
}

/// A run that [`Workflow::start`] started. Await it for the same result as [`Workflow::run`] gives.
///
/// Dropping it cancels the run, as dropping that future does. Its cleanups go on in the background.
#[must_use = "dropping the handle cancels the run"]
pub struct RunHandle {
    id: String,
    /// `None` if there was no runtime.
    task: Option<JoinHandle<Result<Run, Error>>>,
    events: EventSource,
    canceller: Canceller,
}

impl RunHandle {
    /// The id of the run, by which a journal knows it. It is empty if the workflow is invalid.
    pub fn id(&self) -> &str {
        &self.id
    }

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
        self.events.listen()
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
        if self.task.as_ref().is_some_and(|task| !task.is_finished()) {
            self.cancel();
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::event::{Event, EventKind};
    use crate::observe::{Observer, RunInfo, Watcher};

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
    async fn a_panic_of_a_watcher_reaches_the_caller() {
        let mut graph = Workflow::builder();
        let first = graph.node("first", (), |()| async { Ok(()) }).handle();
        graph.node("second", first, |_| async { Ok(()) });
        let mut workflow = graph.build();
        workflow.observers.push(Arc::new(Faulty));
        let _ = tokio::time::timeout(Duration::from_secs(60), workflow.run()).await;
    }
}
