//! A process that serves this program's ops.

pub(super) mod activities;
mod channel;
mod chores;
mod job_table;
mod node_watchers;
mod poller;
mod pump;
mod query_guard;
mod runner;
mod setup;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use tokio::runtime::Handle;
use tokio::time::sleep;

use self::job_table::JobTable;
use self::poller::{Poller, Role};
use self::runner::Runner;
use super::names::{Card, MAX_LABELS, MAX_SLOTS, shared_queue};
use crate::config::client::{ClientConfig, check_name, refuse};
use crate::model::duration::{micros, since_1970};
use crate::model::text::counted;
use crate::report::Error;
use crate::workflow::Workflow;

/// How long a drained worker still turns requests away, so that runs learn that it has left from
/// the worker itself and not from its silence.
const WAIT_AFTER_DRAIN: Duration = Duration::from_millis(500);

/// Serves every op of this program to runs on Temporal, and hosts those runs.
///
/// The workflow supplies the resources. Its graph and other settings do not matter: those come
/// from the client.
///
/// ```no_run
/// use opweave::temporal::Worker;
/// use opweave::{ClientConfig, Workflow};
///
/// # #[tokio::main] async fn main() -> Result<(), opweave::Error> {
/// let worker = Worker::new(Workflow::all(), "gpu-1").slots(2).label("gpu");
/// worker.serve(ClientConfig::new("127.0.0.1:7233"), std::future::pending()).await
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a worker does nothing until it serves"]
pub struct Worker {
    workflow: Workflow,
    name: String,
    slots: usize,
    labels: Vec<String>,
}

impl Worker {
    /// A worker of this name. It takes the place of an earlier one that has the same.
    pub fn new(workflow: Workflow, name: impl Into<String>) -> Self {
        let slots = thread::available_parallelism().map_or(0, usize::from).max(4);
        Self { workflow, name: name.into(), slots, labels: Vec::new() }
    }

    /// How many attempts it runs at once. The default is four or the number of cores, whichever
    /// is more.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    /// Adds a label, which a client may ask for with [`ClientConfig::required_label`].
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.labels.push(label.into());
        self
    }

    fn card(&self) -> Result<Card, Error> {
        let mut problems = Vec::from_iter(check_name("a worker's name", &self.name).err());
        problems.extend(self.labels.iter().filter_map(|label| check_name("a label", label).err()));
        if self.labels.len() > MAX_LABELS {
            problems.push(format!("a worker may have {MAX_LABELS} labels at most"));
        }
        let slots = u32::try_from(self.slots).unwrap_or(u32::MAX);
        if !(1..=MAX_SLOTS).contains(&slots) {
            problems
                .push(format!("a worker needs from 1 to {MAX_SLOTS} slots, not {}", self.slots));
        }
        refuse(problems)?;
        let (name, labels) = (self.name.clone(), self.labels.clone());
        Ok(Card { name, slots, labels, started: micros(since_1970(SystemTime::now())) })
    }

    /// Serves until `shutdown` resolves, and then drains: it takes no new attempt, and returns when
    /// the running ones have ended and their results are delivered.
    ///
    /// Ops run on the current runtime; two threads of the worker's own talk to Temporal. A server
    /// that goes away later is waited for. Dropping the future drops the async ops, and their runs
    /// deliver them to other workers.
    ///
    /// # Errors
    ///
    /// If a setting cannot work, or the server cannot be reached at the start, or refuses.
    pub async fn serve(
        self,
        config: ClientConfig,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let card = self.card()?;
        config.check()?;
        let runtime = Handle::try_current().map_err(|_| Error::no_runtime())?;
        let runner = Runner::new(self.workflow, runtime, &config);
        let job_table = Arc::new(JobTable::new(runner, card.slots));
        // In this order, so that a worker that is listed can be asked.
        let mut own = Poller::start(&config, &card, Role::Own(Arc::clone(&job_table))).await?;
        let mut shared = Poller::start(&config, &card, Role::Shared).await?;
        let (queue, slots) =
            (shared_queue(&config.queue_prefix), counted(card.slots as usize, "slot"));
        tracing::info!("the worker `{}` serves `{queue}` with {slots}", card.name);

        let drained = async {
            shutdown.await;
            job_table.drain().await;
            sleep(WAIT_AFTER_DRAIN).await;
        };
        tokio::select! {
            () = drained => {}
            error = own.failure() => return Err(error.into()),
            error = shared.failure() => return Err(error.into()),
        }
        let (own, shared) = tokio::join!(own.stop(), shared.stop());
        Ok(own.and(shared)?)
    }
}
