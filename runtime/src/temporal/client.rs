//! Starts runs on Temporal, and attaches to them.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::time::SystemTime;

use futures::StreamExt;
use serde::Deserialize;
use temporalio_client::errors::{WorkflowInteractionError, WorkflowStartError};
use temporalio_client::{WorkflowFetchHistoryOptions, WorkflowStartOptions};
use temporalio_common::UntypedWorkflow;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::connect::{connect, describe};
use super::driver::{Restart, RunSpec};
use super::error::{TemporalError, root_cause};
use super::follow::{Follower, task_timeout};
use super::host::RunWorkflow;
use super::names::shared_queue;
use super::prepare::Prepared;
use super::remote_run::RemoteRun;
use super::store::{BlobStore, RunStore};
use super::survey::Surveyor;
use super::values::Values;
use super::wire::Format;
use crate::config::client::{ClientConfig, Location, refuse};
use crate::model::text::quoted_list;
use crate::report::{Error, Run};
use crate::workflow::{EventSource, Workflow};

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

/// The part of a run's input that a client needs in order to follow it.
#[derive(Deserialize)]
struct Head {
    #[serde(rename = "format")]
    _format: Format,
    spec: RunSpec,
    epoch: Option<SystemTime>,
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
    /// goes on without it.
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
        let mut prepared = Prepared::new(workflow)?;
        let follower = self.launch(&mut prepared, None, Restart::default(), Instant::now()).await?;
        Ok(RemoteRun::follow(follower, true))
    }

    pub(super) fn surveyor<'a>(&'a self, prepared: &'a mut Prepared) -> Surveyor<'a> {
        let Prepared { ops, faults, .. } = prepared;
        Surveyor { client: &self.temporal, config: &self.config, ops, faults }
    }

    fn values(store: Option<&Location>, run_id: &str) -> Result<Values, TemporalError> {
        let store = store.map(BlobStore::open).transpose();
        let store = store.map_err(|error| TemporalError::failed("open the store", error))?;
        Ok(Values::new(RunStore::new(store, run_id), Handle::current()))
    }

    /// Starts an execution on at most `workers` workers. The wait for them began at `began`.
    pub(super) async fn launch(
        &self,
        prepared: &mut Prepared,
        workers: Option<usize>,
        restart: Restart,
        began: Instant,
    ) -> Result<(Follower, EventSource), TemporalError> {
        let (config, run_id) = (&*self.config, prepared.launch.run_id.clone());
        let values = Self::values(config.active_store().as_ref(), &run_id)?;
        let mut router = self.surveyor(prepared).await_workers(began).await?;
        router.set_limit(workers);
        let driver = prepared.driver(config, &values, router, restart).await?;

        let names = prepared.launch.plan.graph.names.iter();
        let summary = format!("{}: {}", config.queue_prefix, quoted_list(names));
        let options = WorkflowStartOptions::new(shared_queue(&config.queue_prefix), run_id)
            .task_timeout(task_timeout(config.heartbeat_timeout))
            .static_summary(summary[..summary.floor_char_boundary(150)].to_owned())
            .build();
        match self.temporal.start_workflow(RunWorkflow::run, driver, options).await {
            // Only this run has the id, so an earlier try has come through after all.
            Ok(_) | Err(WorkflowStartError::AlreadyStarted { .. }) => {}
            Err(WorkflowStartError::Rpc(status)) => {
                return Err(TemporalError::failed("start the run", describe(&status)));
            }
            Err(error) => return Err(TemporalError::failed("start the run", root_cause(&error))),
        }
        Ok(Follower::new(
            self.temporal.clone(),
            Arc::clone(&self.config),
            prepared,
            values,
            SystemTime::now(),
        ))
    }

    /// Follows a run that this or another client started, and that may have ended already.
    /// `workflow` must have the same nodes; its params and limits do not matter. Dropping the
    /// future does not disturb the run.
    ///
    /// # Errors
    ///
    /// If the server has no such run, or its nodes are others.
    pub async fn attach(&self, workflow: &Workflow, run_id: &str) -> Result<RemoteRun, Error> {
        let mut prepared = Prepared::new(workflow)?;
        run_id.clone_into(&mut prepared.launch.run_id);
        Ok(RemoteRun::follow(self.find(&prepared).await?, true))
    }

    pub(super) async fn find(&self, prepared: &Prepared) -> Result<(Follower, EventSource), Error> {
        let run_id = &prepared.launch.run_id;
        let Head { spec, epoch, .. } = self.head(run_id).await?;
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
        let own = self.config.active_store();
        let store = spec.run.store.as_ref().map(|named| own.as_ref().unwrap_or(named));
        let (values, started) =
            (Self::values(store, run_id)?, epoch.unwrap_or_else(SystemTime::now));
        Ok(Follower::new(
            self.temporal.clone(),
            Arc::clone(&self.config),
            prepared,
            values,
            started,
        ))
    }

    /// Reads the run's input from the first event of its history, which needs no worker.
    async fn head(&self, run_id: &str) -> Result<Head, TemporalError> {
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
        let input = match first.attributes {
            Some(Attributes::WorkflowExecutionStartedEventAttributes(start)) => start.input,
            _ => None,
        };
        let payload = input.and_then(|input| input.payloads.into_iter().next()).unwrap_or_default();
        let mut head: Head = serde_json::from_slice(&payload.data).map_err(|error| {
            failed(format!("it is no run that this program can read ({error})"))
        })?;
        head.epoch = head.epoch.or(first.event_time.and_then(|time| time.try_into().ok()));
        Ok(head)
    }
}

impl Debug for Client {
    /// Leaves out the SDK's client, whose `Debug` shows the API key.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("config", &self.config).finish_non_exhaustive()
    }
}
