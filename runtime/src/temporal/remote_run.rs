//! The handle of a run on Temporal.

use std::fmt::{self, Debug};

use futures::future::OptionFuture;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::dispatcher::WorkerReport;
use super::follow::{Ended, Follower, Leftovers, Orders};
use super::journal::RunJournal;
use crate::host::local::joined;
use crate::report::{Error, Run};
use crate::workflow::Events;
use crate::workflow::events::EventSource;

/// A run on Temporal. Dropping this only stops following it: the run goes on, and
/// [`Client::attach`](super::Client::attach) finds it again. A run with a journal stops instead.
#[must_use = "the run goes on, but nothing waits for its result"]
pub struct RemoteRun {
    id: String,
    task: JoinHandle<Ended>,
    pub(super) ended: Option<Ended>,
    pub(super) orders: watch::Sender<Orders>,
    events: EventSource,
}

impl RemoteRun {
    /// With a `journal` no restart follows, so the run's intermediate values are deleted when it ends,
    /// and that is closed.
    pub(super) fn follow(
        (follower, events): (Follower, EventSource),
        journal: Option<RunJournal>,
    ) -> RemoteRun {
        let (orders, ordered) = watch::channel(Orders::default());
        let id = follower.run_id.clone();
        let task = tokio::spawn(async move {
            let ended = follower.follow(ordered).await;
            let mut ended = ended.unwrap_or_else(|error| Ended::with(error.into()));
            if let Some(journal) = journal {
                OptionFuture::from(ended.leftovers.take().map(Leftovers::sweep)).await;
                journal.close().await;
            }
            ended
        });
        RemoteRun { id, task, ended: None, orders, events }
    }

    /// The id of the run, which is also its workflow id in Temporal.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Asks the run to stop and clean up. The request goes out in the background, so
    /// [`wait`](Self::wait) for the end afterwards.
    pub fn cancel(&self) {
        self.orders.send_modify(|orders| orders.cancel = true);
    }

    /// The run's events, a few times a second. The first call gets them from the start of the run,
    /// as far as it still has them, and later calls from then on.
    pub fn events(&self) -> Events {
        self.events.listen()
    }

    /// Waits for the end of the run. Dropping the future loses nothing.
    ///
    /// # Errors
    ///
    /// As for [`Workflow::run`](crate::Workflow::run); and if the server or all workers stay away
    /// for `startup_timeout`, in which case the run is not over.
    pub async fn wait(&mut self) -> Result<Run, Error> {
        let ended = match self.ended.take() {
            Some(ended) => ended,
            None => joined((&mut self.task).await).unwrap_or_else(Ended::with),
        };
        self.ended.insert(ended).result.clone()
    }

    /// What each worker did, by name. Empty until [`wait`](Self::wait) has returned.
    pub fn workers(&self) -> &[WorkerReport] {
        self.ended.as_ref().map_or(&[], |ended| &ended.workers)
    }
}

impl Drop for RemoteRun {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Debug for RemoteRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteRun").field("id", &self.id).finish_non_exhaustive()
    }
}
