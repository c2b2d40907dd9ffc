//! Starts runs on Temporal, and attaches to them.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::time::SystemTime;

use futures::StreamExt;
use temporalio_client::errors::{WorkflowInteractionError, WorkflowStartError};
use temporalio_client::{WorkflowCancelOptions, WorkflowFetchHistoryOptions, WorkflowStartOptions};
use temporalio_common::UntypedWorkflow;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::connect::{connect, describe};
use super::driver::{Driver, Restart, Snapshot};
use super::error::{TemporalError, root_cause};
use super::follow::{Follower, task_timeout};
use super::handle::result;
use super::host::RunWorkflow;
use super::journal::RunJournal;
use super::keeper::{Keeper, tell};
use super::names::{release, shared_queue};
use super::prepare::Prepared;
use super::questions::Answers;
use super::remote_run::RemoteRun;
use super::store::{BlobStore, RunStore};
use super::survey::Surveyor;
use super::values::Values;
use super::wire::RunRef;
use crate::config::client::{ClientConfig, refuse};
use crate::host::local::Launch;
use crate::model::random;
use crate::model::text::{Printable, quoted_list};
use crate::report::{Error, Run};
use crate::workflow::Workflow;
use crate::workflow::events::EventSource;

/// A connection to Temporal, on which workflows run. Cheap to clone.
///
/// ```no_run
/// use opweave::temporal::Client;
/// use opweave::{ClientConfig, Workflow, op};
///
/// #[op]
/// async fn answer() -> u32 { 42 }
///
/// # #[tokio::main] async fn main() -> Result<(), opweave::Error> {
/// let client = Client::connect(ClientConfig::new("127.0.0.1:7233")).await?;
/// let run = client.run(&Workflow::of::<answer>()).await?;
/// assert_eq!(run.output::<answer>()?, &42);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    pub(super) temporal: temporalio_client::Client,
    pub(super) config: Arc<ClientConfig>,
}

impl Client {
    /// Connects to the first of the addresses that answers. Dropping the future leaves nothing behind.
    ///
    /// # Errors
    ///
    /// If a setting cannot work, or no address answers within `connect_timeout`.
    pub async fn connect(config: ClientConfig) -> Result<Self, Error> {
        config.check()?;
        Handle::try_current().map_err(|_| Error::no_runtime())?;
        let identity = format!("{} client, process {}", config.queue_prefix, std::process::id());
        Ok(Self { temporal: connect(&config, &identity).await?, config: Arc::new(config) })
    }

    /// Runs the workflow on the workers, and waits for its end. If the future is dropped, the run
    /// goes on without it, unless it has a journal: that is kept by this process.
    ///
    /// # Errors
    ///
    /// As for [`Client::start`] and [`RemoteRun::wait`].
    pub async fn run(&self, workflow: &Workflow) -> Result<Run, Error> {
        self.start(workflow).await?.wait().await
    }

    /// Waits until each op has an eligible worker, and starts a run.
    ///
    /// If the future is dropped, the run may have started all the same. [`Client::group`] tells the
    /// id beforehand.
    ///
    /// # Errors
    ///
    /// If [`check`](super::check) refuses the workflow, or an op has no worker within
    /// `startup_timeout`. Nothing has run then.
    pub async fn start(&self, workflow: &Workflow) -> Result<RemoteRun, Error> {
        let mut prepared = Prepared::new(workflow, &self.config)?;
        let follower = self.launch(&mut prepared, None, Restart::default(), Instant::now()).await?;
        Ok(RemoteRun::follow(follower, Some(prepared.journal)))
    }

    pub(super) fn surveyor<'a>(&'a self, prepared: &'a mut Prepared) -> Surveyor<'a> {
        let Prepared { ops, faults, .. } = prepared;
        Surveyor { client: &self.temporal, config: &self.config, ops, faults }
    }

    /// This process's way to the values of a run. It may have the store at another place.
    fn values(&self, run: &RunRef) -> Result<Values, TemporalError> {
        let own = self.config.active_store();
        let store = run.store.as_ref().map(|named| BlobStore::open(own.as_ref().unwrap_or(named)));
        let store = store.transpose();
        let store = store.map_err(|error| TemporalError::failed("open the store", error))?;
        let store = RunStore::new(run, store, self.config.encryption_key.as_ref());
        let action = || format!("read the run `{}` with this client", run.id);
        let store = store.map_err(|error| TemporalError::failed(action(), error))?;
        Ok(Values { store, runtime: Handle::current() })
    }

    /// Starts an execution on at most `workers` workers. The wait for them began at `began`.
    pub(super) async fn launch(
        &self,
        prepared: &mut Prepared,
        workers: Option<usize>,
        restart: Restart,
        began: Instant,
    ) -> Result<(Follower, EventSource), Error> {
        let config = &*self.config;
        // A store or a key that cannot work is not worth the wait for workers.
        self.values(&prepared.execution(config))?;
        let mut router = self.surveyor(prepared).await_workers(began).await?;
        router.set_limit(workers);
        prepared.journal.begin(&mut prepared.launch).await?;
        let run = prepared.execution(config);
        let (run_id, execution, values) = (run.id.clone(), run.execution, self.values(&run)?);
        if prepared.journal.may_be_running {
            self.end_earlier_execution(&run).await?;
            prepared.journal.may_be_running = false;
        }
        let snapshot = prepared.snapshot(config, run, &values, router, restart).await?;

        let names = prepared.launch.plan.graph.names.iter();
        let summary = format!("{}: {}", config.queue_prefix, quoted_list(names));
        let options = WorkflowStartOptions::new(shared_queue(&config.queue_prefix), run_id)
            .task_timeout(task_timeout(config.heartbeat_timeout))
            .static_summary(summary[..summary.floor_char_boundary(150)].to_owned())
            .build();
        match self.temporal.start_workflow(RunWorkflow::run, snapshot, options).await {
            // Only this run has the id, so an earlier try has come through after all.
            Ok(_) | Err(WorkflowStartError::AlreadyStarted { .. }) => {}
            Err(WorkflowStartError::Rpc(status)) => {
                Err(TemporalError::failed("start the run", describe(&status)))?
            }
            Err(error) => Err(TemporalError::failed("start the run", root_cause(&error)))?,
        }
        prepared.next_execution = random::fresh();
        let Launch { plan, map, store, .. } = prepared.launch.clone();
        let keeper = store.map(|store| Keeper::new(store, execution, (plan, map), values.clone()));
        let (temporal, config) = (self.temporal.clone(), Arc::clone(&self.config));
        let (mut follower, events) =
            Follower::new(temporal, config, prepared, values, SystemTime::now());
        follower.keeper = keeper;
        Ok((follower, events))
    }

    /// This process has the run's journal, so an execution that is still under way has lost its client.
    async fn end_earlier_execution(&self, run: &RunRef) -> Result<(), TemporalError> {
        let handle = self.temporal.get_workflow_handle(&run.id);
        match tell(&handle, Answers { execution: run.execution, ..Answers::default() }).await {
            Ok(()) => tracing::info!("waiting for the cleanups of the run's last sitting"),
            Err(WorkflowInteractionError::NotFound(_)) => return Ok(()),
            Err(error) => return Err(TemporalError::failed("resume the run", root_cause(&error))),
        }
        // It may have ended by now, and how it has does not matter.
        _ = handle.cancel(WorkflowCancelOptions::default()).await;
        _ = result(&handle, &run.id).await;
        Ok(())
    }

    /// Follows a run that this or another client started, and that may have ended already.
    /// `workflow` must have the same nodes; its params and limits do not matter. Dropping the
    /// future does not disturb the run.
    ///
    /// # Errors
    ///
    /// If the server has no such run, or its nodes are others.
    pub async fn attach(&self, workflow: &Workflow, run_id: &str) -> Result<RemoteRun, Error> {
        let mut prepared = Prepared::new(workflow, &self.config)?;
        run_id.clone_into(&mut prepared.launch.run_id);
        Ok(RemoteRun::follow(self.find(&prepared).await?, Some(RunJournal::default())))
    }

    pub(super) async fn find(&self, prepared: &Prepared) -> Result<(Follower, EventSource), Error> {
        let run_id = &prepared.launch.run_id;
        let (driver, started) = self.head(run_id).await?;
        let spec = driver.spec();
        let graph = &prepared.launch.plan.graph;
        let theirs = || spec.nodes.iter().map(|node_spec| node_spec.name.as_str());
        if !graph.names.iter().eq(theirs()) {
            refuse(vec![format!(
                "the run `{run_id}` has the nodes {}, but this workflow has {}; attach with the \
                 targets and the pipeline file that started it",
                quoted_list(theirs()),
                quoted_list(graph.names.iter()),
            )])?;
        }
        let (temporal, config, values) =
            (self.temporal.clone(), Arc::clone(&self.config), self.values(&spec.run)?);
        let (mut follower, events) = Follower::new(temporal, config, prepared, values, started);
        follower.may_sweep = !spec.has_journal;
        Ok((follower, events))
    }

    /// Reads the run's state from the first event of its history, which needs no worker. Also gives
    /// the time of its start.
    async fn head(&self, run_id: &str) -> Result<(Driver, SystemTime), TemporalError> {
        let failed =
            |cause: String| TemporalError::failed(format!("attach to the run `{run_id}`"), cause);
        let handle = self.temporal.get_workflow_handle::<UntypedWorkflow>(run_id);
        let first = match handle.fetch_history(WorkflowFetchHistoryOptions::default()).next().await
        {
            Some(Ok(event)) => event,
            None | Some(Err(WorkflowInteractionError::NotFound(_))) => {
                let namespace = self.config.namespace.clone();
                return Err(TemporalError::UnknownRun { run_id: run_id.to_owned(), namespace });
            }
            Some(Err(WorkflowInteractionError::Rpc(status))) => {
                return Err(failed(describe(&status)));
            }
            Some(Err(error)) => return Err(failed(root_cause(&error))),
        };
        let start = match first.attributes {
            Some(Attributes::WorkflowExecutionStartedEventAttributes(start)) => start,
            _ => Default::default(),
        };
        let queue = start.task_queue.unwrap_or_default().name;
        if queue.rsplit_once('@').is_some_and(|(_, theirs)| theirs != release()) {
            return Err(failed(format!(
                "it is on the queue `{}`, which only the release of opweave that started it serves \
                 (this is {}); finish it with the workers and the client of that build",
                Printable(queue),
                release()
            )));
        }
        let payload = start.input.and_then(|input| input.payloads.into_iter().next());
        let snapshot = serde_json::from_slice::<Snapshot>(&payload.unwrap_or_default().data);
        let driver = snapshot.map_err(|error| error.to_string()).and_then(|it| it.unpack());
        let driver = driver.map_err(|error| {
            failed(format!("it is no run that this program can read ({error})"))
        })?;
        let started = driver.epoch().or(first.event_time.and_then(|time| time.try_into().ok()));
        Ok((driver, started.unwrap_or_else(SystemTime::now)))
    }
}

impl Debug for Client {
    /// Leaves out the SDK's client, whose `Debug` shows the API key.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("config", &self.config).finish_non_exhaustive()
    }
}
