//! The workers on Temporal, as a group for the controller.

use std::fmt::{self, Debug};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use temporalio_client::WorkflowCancelOptions;
use tokio::time::{Instant, timeout};

use super::client::Client;
use super::dispatcher::WorkerReport;
use super::host::RunWorkflow;
use super::journal::RunJournal;
use super::prepare::Prepared;
use super::remote_run::RemoteRun;
use super::route::{Router, Rules};
use crate::controller::{RunAttempt, ScalingDecision, WorkerGroup};
use crate::model::sync::lock;
use crate::model::text::{Printable, counted};
use crate::report::{Error, ErrorKind, Run};
use crate::workflow::Workflow;

/// Runs a workflow on Temporal under a [`Controller`](crate::Controller). See [`Client::group`].
///
/// Its capacity is the number of eligible workers that answer a ping, and its size is the most
/// workers that the run uses at once. A restart keeps the run's id, and its finished nodes and items.
///
/// ```no_run
/// use opweave::temporal::Client;
/// use opweave::controller::ElasticScaling;
/// use opweave::{ClientConfig, Controller, Workflow};
///
/// # #[tokio::main] async fn main() -> Result<(), opweave::Error> {
/// let client = Client::connect(ClientConfig::default()).await?;
/// let controller = Controller::with_group(client.group(&Workflow::all()));
/// let run = controller.scaling(ElasticScaling::new(2, 8)).max_failures(1).run().await?;
/// # Ok(()) }
/// ```
#[must_use = "a group does nothing until a controller runs it"]
pub struct TemporalGroup {
    client: Client,
    prepared: Result<Prepared, Error>,
    /// What the surveys have found.
    surveyed: Router,
    /// Why the group cannot start, found while its capacity was asked for.
    cannot_start: Option<Error>,
    /// The controller may drop a start and try again, which must not renew `startup_timeout`.
    waiting_since: Option<Instant>,
    run: Option<RemoteRun>,
    /// The first start follows a run that exists.
    attaches: bool,
    pub(crate) tallies: Arc<Mutex<Vec<WorkerReport>>>,
}

impl Client {
    /// The workers as a group for a [`Controller`](crate::Controller), which then runs the workflow.
    pub fn group(&self, workflow: &Workflow) -> TemporalGroup {
        TemporalGroup::new(self.clone(), Prepared::new(workflow, &self.config))
    }
}

impl TemporalGroup {
    fn new(client: Client, prepared: Result<Prepared, Error>) -> Self {
        let surveyed = Router::new(Rules::of(&client.config));
        Self {
            client,
            prepared,
            surveyed,
            cannot_start: None,
            waiting_since: None,
            run: None,
            attaches: false,
            tallies: Arc::default(),
        }
    }

    /// Takes over the run with this id, in place of starting one. See [`Client::attach`].
    pub fn attach(mut self, run_id: impl Into<String>) -> Self {
        if let Ok(prepared) = &mut self.prepared {
            (prepared.launch.run_id, prepared.journal) = (run_id.into(), RunJournal::default());
        }
        Self { attaches: true, ..self }
    }

    /// The id that the run has or will have; `None` if the workflow is refused.
    pub fn run_id(&self) -> Option<&str> {
        self.prepared.as_ref().ok().map(|prepared| prepared.launch.run_id.as_str())
    }

    fn running(&mut self) -> Option<&mut RemoteRun> {
        self.run.as_mut().filter(|run| run.ended.is_none())
    }

    async fn count(&mut self) -> Result<usize, Error> {
        let (is_running, before) = (self.running().is_some(), self.surveyed.capacity(None));
        let mut surveyor =
            self.client.surveyor(self.prepared.as_mut().map_err(|error| error.clone())?);
        if is_running {
            if let Some(cause) = surveyor.survey(&mut self.surveyed).await? {
                tracing::warn!(target: "opweave::route", "cannot count the workers: {}", Printable(cause));
            }
        } else {
            self.surveyed = surveyor.await_workers(Instant::now()).await?;
        }
        let workers = self.surveyed.capacity(None);
        if workers != before {
            tracing::info!(target: "opweave::route", "{} on offer", counted(workers, "eligible worker"));
        }
        Ok(workers)
    }
}

impl WorkerGroup for TemporalGroup {
    type Output = Run;
    type Error = Error;

    async fn capacity(&mut self) -> usize {
        match self.count().await {
            Ok(workers) => workers,
            Err(_) if self.running().is_some() => 0,
            // The controller would wait for ever. Let it try to start, and be told why it cannot.
            Err(error) => {
                self.cannot_start = Some(error);
                usize::MAX
            }
        }
    }

    async fn start(&mut self, attempt: &RunAttempt, size: &ScalingDecision) -> Result<(), Error> {
        if let Some(run) = self.running() {
            run.orders.send_modify(|orders| orders.workers = size.workers().or(Some(usize::MAX)));
            return Ok(());
        }
        if let Some(error) = self.cannot_start.take() {
            return Err(error);
        }
        let prepared = self.prepared.as_mut().map_err(|error| error.clone())?;
        prepared.launch.limits.may_restart = attempt.may_restart();
        if self.attaches {
            let found = self.client.find(prepared).await?;
            prepared.has_run_for(found.0.started.elapsed().unwrap_or_default());
            (self.run, self.attaches) = (Some(RemoteRun::follow(found, None)), false);
            return Ok(());
        }
        let ended = self.run.as_ref().and_then(|run| run.ended.as_ref());
        if let Some(Err(failure)) = ended.map(|ended| &ended.result)
            && prepared.time_left().is_some_and(|left| left.is_zero())
        {
            return Err(failure.clone().too_late_to_restart());
        }
        let restart = ended.map(|ended| ended.restart.clone()).unwrap_or_default();
        let began = *self.waiting_since.get_or_insert_with(Instant::now);
        let follower = self.client.launch(prepared, size.workers(), restart, began).await?;
        (self.run, self.waiting_since) = (Some(RemoteRun::follow(follower, None)), None);
        prepared.has_run_for(Duration::ZERO);
        Ok(())
    }

    async fn wait(&mut self) -> Result<Run, Error> {
        let Some(run) = &mut self.run else {
            return Err(Error::new(ErrorKind::Setup, "the group has not been started"));
        };
        let result = run.wait().await;
        *lock(&self.tallies) = run.workers().to_vec();
        result
    }

    async fn abort(&mut self) -> Option<Error> {
        if self.waiting_since.is_some() {
            // A start was cut short, and may have reached the server all the same.
            let handle = self.client.temporal.get_workflow_handle::<RunWorkflow>(self.run_id()?);
            let cancel = handle.cancel(WorkflowCancelOptions::default());
            let _ = timeout(self.client.config.connect_timeout, cancel).await;
        }
        self.run.as_ref()?.cancel();
        let error = self.wait().await.err();
        self.shut_down().await.err().or(error)
    }

    async fn shut_down(&mut self) -> Result<(), Error> {
        if let Some(leftovers) =
            self.run.as_mut().and_then(|run| run.ended.as_mut()?.leftovers.take())
        {
            leftovers.sweep().await;
        }
        // Only now, since a resume writes to the same folder.
        if let Ok(prepared) = &mut self.prepared {
            std::mem::take(&mut prepared.journal).close().await;
        }
        Ok(())
    }

    fn time_left(&self) -> Option<Duration> {
        self.prepared.as_ref().ok()?.time_left()
    }

    /// Only failed nodes are worth a restart. After any other error the run may still be going on.
    fn is_fatal(&self, error: &Error) -> bool {
        let ended = self.run.as_ref().and_then(|run| run.ended.as_ref());
        ended.is_some_and(|ended| ended.has_lost_journal)
            || error.kind() != ErrorKind::Failed
                && error.downcast_ref::<crate::controller::ControllerError>().is_none()
    }
}

impl Debug for TemporalGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TemporalGroup").field("run_id", &self.run_id()).finish_non_exhaustive()
    }
}
