//! Follows a run from a client: passes its events on, carries orders to it, and makes its report.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use temporalio_client::errors::WorkflowQueryError;
use temporalio_client::{WorkflowCancelOptions, WorkflowQueryOptions, WorkflowSignalOptions};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::connect::describe;
use super::dispatcher::WorkerReport;
use super::driver::{Restart, Summary, time_at};
use super::error::{TemporalError, root_cause};
use super::handle::{Handle, PAUSE, await_change, result};
use super::host::RunWorkflow;
use super::keeper::Keeper;
use super::names::shared_queue;
use super::prepare::Prepared;
use super::relay::Relay;
use super::values::Values;
use crate::config::client::ClientConfig;
use crate::engine::Why;
use crate::graph::Plan;
use crate::model::portable::Portable;
use crate::model::sync::lock;
use crate::op::SharedMap;
use crate::report::{Error, Facts, Report, Run};
use crate::workflow::events::EventSource;

/// A server may bill each request, so after a run's first minute events come once a second.
const LATER_PAUSE: (Duration, Duration) = (Duration::from_secs(60), Duration::from_secs(1));

/// The longest pause after queries that have failed.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Orders {
    pub(super) cancel: bool,
    pub(super) workers: Option<usize>,
}

/// How an execution ended.
pub(super) struct Ended {
    pub(super) result: Result<Run, Error>,
    pub(super) workers: Vec<WorkerReport>,
    pub(super) restart: Restart,
    pub(super) leftovers: Option<Leftovers>,
    /// Only a resume may follow, since that takes the run's leases to be released.
    pub(super) has_lost_journal: bool,
}

/// The objects of a run in its store.
pub(super) struct Leftovers {
    values: Values,
    /// The outputs, which a client that attaches later will read.
    keep: BTreeSet<String>,
}

impl Leftovers {
    pub(super) async fn sweep(self) {
        if let Err(error) = self.values.store.sweep(&self.keep).await {
            tracing::warn!(%error, "the run's intermediate values are still in the store");
        }
    }
}

impl Ended {
    pub(super) fn with(error: Error) -> Self {
        Self {
            result: Err(error),
            workers: Vec::new(),
            restart: Restart::default(),
            leftovers: None,
            has_lost_journal: false,
        }
    }
}

pub(super) struct Follower {
    temporal: temporalio_client::Client,
    config: Arc<ClientConfig>,
    pub(super) run_id: String,
    pub(super) started: SystemTime,
    plan: Arc<Plan>,
    map: Arc<SharedMap>,
    values: Values,
    relay: Relay,
    pub(super) keeper: Option<Arc<Keeper>>,
    /// False if another client has the run's journal, and may be resuming it in the same folder.
    pub(super) may_sweep: bool,
}

impl Follower {
    pub(super) fn new(
        temporal: temporalio_client::Client,
        config: Arc<ClientConfig>,
        prepared: &Prepared,
        values: Values,
        started: SystemTime,
    ) -> (Self, EventSource) {
        let (launch, run_id) = (&prepared.launch, prepared.launch.run_id.clone());
        let (events, observer) = EventSource::new();
        let observers = [&launch.observers[..], &[observer]].concat();
        let relay = Relay::new(&observers, &run_id, &launch.plan.graph, started);
        let (plan, map) = (Arc::clone(&launch.plan), Arc::clone(&launch.map));
        (
            Self {
                temporal,
                config,
                run_id,
                started,
                plan,
                map,
                values,
                relay,
                keeper: None,
                may_sweep: true,
            },
            events,
        )
    }

    pub(super) async fn follow(
        mut self,
        orders: watch::Receiver<Orders>,
    ) -> Result<Ended, TemporalError> {
        let handle: Handle = self.temporal.get_workflow_handle(&self.run_id);
        let run_id = self.run_id.clone();
        let asking = tokio::sync::Mutex::new(());
        let finished = async {
            let summary = result(&handle, &run_id).await;
            // A query that is dropped makes its worker log a warning.
            drop(timeout(PAUSE, asking.lock()).await);
            summary
        };
        let keeper = self.keeper.clone();
        let keeping = async {
            match &keeper {
                Some(keeper) => keeper.serve(&handle).await,
                None => pending().await,
            }
        };
        let summary = tokio::select! {
            biased;
            summary = finished => summary?,
            error = self.listen(&handle, &asking) => return Err(error),
            never = obey(&handle, orders) => match never {},
            never = keeping => match never {},
        };
        self.conclude(summary).await
    }

    /// Passes events on, until the run has been out of reach for too long.
    async fn listen(&mut self, handle: &Handle, asking: &tokio::sync::Mutex<()>) -> TemporalError {
        let config = &self.config;
        // A run needs some time to leave a worker that has died.
        let patience =
            config.startup_timeout.saturating_add(task_timeout(config.heartbeat_timeout));
        let (began, mut history) = (Instant::now(), None);
        let (mut heard, mut cause) = (began, None);
        loop {
            let query = handle.query(
                RunWorkflow::progress,
                self.relay.next(),
                WorkflowQueryOptions::default(),
            );
            let left = patience.saturating_sub(heard.elapsed());
            let answer = {
                let _asking = asking.lock().await;
                timeout(left, query).await
            };
            match answer {
                Ok(Ok(progress)) => {
                    let is_quiet = progress.entries.is_empty();
                    self.relay.stand(&self.plan, progress.standing);
                    self.relay.show(progress.entries);
                    if is_quiet {
                        await_change(handle, &mut history).await;
                    }
                    (heard, cause) = (Instant::now(), None);
                    if progress.more {
                        continue;
                    }
                }
                Ok(Err(WorkflowQueryError::Rpc(status))) => cause = Some(describe(&status)),
                Ok(Err(error)) => cause = Some(root_cause(&error)),
                Err(_) => {}
            }
            if heard.elapsed() >= patience {
                let cause = cause.unwrap_or_else(|| {
                    let queue = shared_queue(&self.config.queue_prefix);
                    format!("the server is gone, or every worker on the queue `{queue}`")
                });
                return TemporalError::LostContact {
                    run_id: self.run_id.clone(),
                    waited: patience,
                    cause,
                };
            }
            let usual = if began.elapsed() < LATER_PAUSE.0 { PAUSE } else { LATER_PAUSE.1 };
            // A query that fails may have cost the run a replay (see `query_guard`), and one right after that
            // would cost it another. So the run gets more time for itself than has been lost.
            let after_failure = (heard.elapsed() * 2).min(LONGEST_PAUSE).min(patience / 4);
            sleep(usual.max(after_failure)).await;
        }
    }

    async fn conclude(mut self, mut summary: Summary) -> Result<Ended, TemporalError> {
        summary.restore();
        let failed =
            |cause| TemporalError::failed(format!("finish the run `{}`", self.run_id), cause);
        if let Some(why) = summary.fatal {
            return Err(failed(why));
        }
        let graph = &self.plan.graph;
        let mut outputs = BTreeMap::new();
        for (&node, blob) in &summary.ended.outputs {
            let Some(op) = graph.node(node).op() else { continue };
            let what = format!("the output of `{}`", graph.name(node));
            let value = self.values.read(blob, op.output, &what).await;
            outputs.insert(node, value.map_err(|why| failed(format!("{:#}", why.failure.0)))?);
        }
        let keep =
            summary.ended.outputs.values().filter_map(|blob| blob.stored().cloned()).collect();
        let time = time_at(Duration::ZERO)..time_at(summary.elapsed);
        let mut reruns = BTreeMap::new();
        if let Some(keeper) = &self.keeper {
            reruns = keeper.store.take_reruns();
            for (node, why) in &mut summary.ended.whys {
                if let (Why::Own(words), Some(failure)) = (why, lock(&keeper.failures).remove(node))
                {
                    *words = Portable(failure);
                }
            }
        }
        let ended = summary.ended.with_outputs(outputs);
        let report = Report::new(Facts {
            reruns,
            ..Facts::new(self.run_id, self.plan, self.map, time, ended)
        });
        // A run without a recorded end is taken to have released its leases.
        if let Some(keeper) = self.keeper.filter(|_| !summary.has_lost_journal) {
            keeper.store.finish(&report).await;
        }
        self.relay.show(summary.entries);
        self.relay.finish(&report);
        Ok(Ended {
            result: report.into_result(),
            workers: summary.workers,
            restart: summary.restart,
            leftovers: self.may_sweep.then_some(Leftovers { values: self.values, keep }),
            has_lost_journal: summary.has_lost_journal,
        })
    }
}

/// Sends each order until it is through.
async fn obey(handle: &Handle, mut orders: watch::Receiver<Orders>) -> Infallible {
    let mut sent = Orders::default();
    loop {
        let wanted = *orders.borrow_and_update();
        if wanted.cancel && !sent.cancel {
            sent.cancel = handle.cancel(WorkflowCancelOptions::default()).await.is_ok();
        }
        if let Some(workers) = wanted.workers.filter(|_| wanted.workers != sent.workers)
            && handle
                .signal(RunWorkflow::resize, workers, WorkflowSignalOptions::default())
                .await
                .is_ok()
        {
            sent.workers = wanted.workers;
        }
        if (sent.cancel, sent.workers) != (wanted.cancel, wanted.workers) {
            sleep(PAUSE).await;
        } else if orders.changed().await.is_err() {
            return pending().await;
        }
    }
}

/// How long a worker may take over one step of a run before another takes over. It must be enough
/// to replay a whole history.
pub(super) fn task_timeout(heartbeat_timeout: Duration) -> Duration {
    heartbeat_timeout.clamp(Duration::from_secs(5), Duration::from_secs(60))
}
