//! Follows a run from a client: passes its events on, carries orders to it, and makes its report.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::{FutureExt, StreamExt};
use temporalio_client::errors::{WorkflowGetResultError, WorkflowQueryError};
use temporalio_client::{
    HistoryEventFilterType, WorkflowCancelOptions, WorkflowFetchHistoryOptions,
    WorkflowGetResultOptions, WorkflowHandle, WorkflowHistory, WorkflowQueryOptions,
    WorkflowSignalOptions,
};
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::connect::{describe, is_transient};
use super::dispatcher::WorkerReport;
use super::driver::{Restart, Summary};
use super::error::{TemporalError, root_cause};
use super::host::RunWorkflow;
use super::names::shared_queue;
use super::prepare::Prepared;
use super::relay::Relay;
use super::values::Values;
use crate::config::client::ClientConfig;
use crate::graph::Plan;
use crate::model::text::Printable;
use crate::model::time::Time;
use crate::op::SharedMap;
use crate::report::{Error, Facts, Report, Run};
use crate::workflow::EventSource;

/// The pause between two requests for events, and before a request is repeated.
const PAUSE: Duration = Duration::from_millis(200);
/// A server may bill each request, so after a run's first minute events come once a second.
const LATER_PAUSE: (Duration, Duration) = (Duration::from_secs(60), Duration::from_secs(1));

type Handle = WorkflowHandle<temporalio_client::Client, RunWorkflow>;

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
        (Self { temporal, config, run_id, started, plan, map, values, relay }, events)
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
        let summary = tokio::select! {
            biased;
            summary = finished => summary?,
            error = self.listen(&handle, &asking) => return Err(error),
            never = obey(&handle, orders) => match never {},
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
            sleep(if began.elapsed() < LATER_PAUSE.0 { PAUSE } else { LATER_PAUSE.1 }).await;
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
        let time = Time::default()..Time::from_epoch(summary.elapsed);
        let report = Report::new(Facts::new(
            self.run_id,
            self.plan,
            self.map,
            time,
            summary.ended.with_outputs(outputs),
        ));
        self.relay.show(summary.entries);
        self.relay.finish(&report);
        Ok(Ended {
            result: report.into_result(),
            workers: summary.workers,
            restart: summary.restart,
            leftovers: Some(Leftovers { values: self.values, keep }),
        })
    }
}

/// Waits on the server until the run's history grows or ends, or the server fails.
async fn await_change(handle: &Handle, history: &mut Option<WorkflowHistory>) {
    let options = WorkflowFetchHistoryOptions::builder().wait_new_event(true).build();
    let events = history.get_or_insert_with(|| handle.fetch_history(options));
    let mut next = Some(events.next().await);
    while let Some(event) = next {
        if !matches!(event, Some(Ok(_))) {
            return *history = None;
        }
        next = events.next().now_or_never();
    }
}

/// The server's reason for ending a run, which only the closing event has.
async fn why_terminated(handle: &Handle) -> String {
    let options = WorkflowFetchHistoryOptions::builder()
        .event_filter_type(HistoryEventFilterType::CloseEvent)
        .build();
    match handle.fetch_history(options).next().await.and_then(|event| event.ok()?.attributes) {
        Some(Attributes::WorkflowExecutionTerminatedEventAttributes(end))
            if !end.reason.is_empty() =>
        {
            format!("it was terminated, so no cleanup has run: {}", Printable(end.reason))
        }
        _ => "it was terminated, so no cleanup has run".into(),
    }
}

/// Waits for the result, through restarts of the server.
async fn result(handle: &Handle, run_id: &str) -> Result<Summary, TemporalError> {
    let cause = loop {
        match handle.get_result(WorkflowGetResultOptions::default()).await {
            Ok(summary) => return Ok(summary),
            Err(WorkflowGetResultError::Rpc(status)) if is_transient(&status) => sleep(PAUSE).await,
            Err(WorkflowGetResultError::Rpc(status)) => break describe(&status),
            Err(WorkflowGetResultError::NotFound(_)) => break "the server has forgotten it".into(),
            Err(WorkflowGetResultError::Terminated { .. }) => break why_terminated(handle).await,
            Err(error) => break root_cause(&error),
        }
    };
    Err(TemporalError::failed(format!("finish the run `{run_id}`"), cause))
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
