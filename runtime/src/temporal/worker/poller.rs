//! Polls one Temporal queue, on a thread of its own.
//!
//! The SDK's worker is not `Send`, and heartbeats must go on while ops keep the program's own
//! runtime busy. So each queue gets a thread with a private runtime; no op ever runs there.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::runtime::{PollerBehavior, RuntimeOptions};
use temporalio_sdk::workflow_interceptors::WorkflowInterceptorConstructor;
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::activities::{Own, Shared};
use super::job_table::JobTable;
use super::query_guard::QueryGuard;
use crate::config::client::ClientConfig;
use crate::temporal::connect::{connect, describe, list_workers};
use crate::temporal::error::{TemporalError, root_cause};
use crate::temporal::host::RunWorkflow;
use crate::temporal::names::{Card, own_queue, release, shared_queue};
use crate::temporal::survey::SurveyWorkflow;

/// The job table limits ops. Requests only wait, and a ping must never queue behind them.
const ACTIVITY_SLOTS: usize = 20_000;
/// How long a run waits for the worker that hosted it last, before any other may take over.
const STICKY_WAIT: Duration = Duration::from_secs(2);
/// How long a stopping poller may wait for a server that does not answer.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// Which of a worker's two queues.
pub(super) enum Role {
    Own(Arc<JobTable>),
    Shared,
}

/// Dropping it stops the thread.
pub(super) struct Poller {
    stop: oneshot::Sender<()>,
    ended: oneshot::Receiver<Result<(), TemporalError>>,
}

fn failed(cause: impl ToString) -> TemporalError {
    TemporalError::failed("serve a Temporal queue", cause)
}

fn thread_died(_: oneshot::error::RecvError) -> TemporalError {
    failed("its thread has panicked")
}

impl Poller {
    /// Returns once it is connected.
    pub(super) async fn start(
        config: &ClientConfig,
        card: &Card,
        role: Role,
    ) -> Result<Self, TemporalError> {
        let (config, card) = (config.clone(), card.clone());
        let (stop, stopped) = oneshot::channel();
        let (end, ended) = oneshot::channel();
        let (ready, connected) = oneshot::channel();
        let body = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let _ = end.send(runtime.map_err(failed).and_then(|runtime| {
                let result = runtime.block_on(poll(&config, &card, role, ready, stopped));
                runtime.shutdown_background();
                result
            }));
        };
        thread::Builder::new().name("opweave-temporal".into()).spawn(body).map_err(failed)?;
        let mut poller = Self { stop, ended };
        match connected.await {
            Ok(()) => Ok(poller),
            Err(_) => Err(poller.failure().await),
        }
    }

    /// Waits for it to end by itself, which is always an error.
    pub(super) async fn failure(&mut self) -> TemporalError {
        match (&mut self.ended).await.map_err(thread_died) {
            Ok(Ok(())) => failed("polling has stopped"),
            Ok(Err(error)) | Err(error) => error,
        }
    }

    pub(super) async fn stop(self) -> Result<(), TemporalError> {
        drop(self.stop);
        self.ended.await.map_err(thread_died)?
    }
}

async fn poll(
    config: &ClientConfig,
    card: &Card,
    role: Role,
    ready: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
) -> Result<(), TemporalError> {
    let client = connect(config, &card.to_string()).await?;
    // The SDK would only log a wrong namespace or key, and poll on.
    list_workers(&client, &shared_queue(&config.queue_prefix)).await.map_err(|status| {
        TemporalError::failed(
            format!("use the namespace `{}`", config.namespace),
            describe(&status),
        )
    })?;
    let runtime = RuntimeOptions::builder().heartbeat_interval(None).build().map_err(failed)?;
    let runtime = Runtime::from_current_tokio(runtime).map_err(failed)?;
    let options = options(config, card, &role)?;
    let mut worker =
        Worker::new(&runtime, client.clone(), options).map_err(|e| failed(root_cause(&e)))?;
    let shut_down = worker.shutdown_handle();
    let _ = ready.send(());

    let is_server_up = async || {
        let queue = shared_queue(&config.queue_prefix);
        matches!(timeout(config.connect_timeout, list_workers(&client, &queue)).await, Ok(Ok(_)))
    };
    let housekeeping = async {
        match &role {
            Role::Own(job_table) => job_table.expire(is_server_up).await,
            Role::Shared => pending().await,
        }
    };
    let mut polling = pin!(worker.run());
    let result = tokio::select! {
        result = &mut polling => result,
        () = housekeeping => Ok(()),
        _ = stopped => {
            shut_down();
            timeout(STOP_TIMEOUT, polling).await.unwrap_or(Ok(()))
        }
    };
    result.map_err(|error| failed(root_cause(&error)))
}

fn options(
    config: &ClientConfig,
    card: &Card,
    role: &Role,
) -> Result<WorkerOptions, TemporalError> {
    let prefix = &config.queue_prefix;
    let (queue, pollers) = match role {
        Role::Own(_) => (own_queue(prefix, &card.id()), 8),
        Role::Shared => (shared_queue(prefix), 4),
    };
    let tuner = TunerHolder::builder()
        .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(100))
        .activity_task_slot_supplier(FixedSizeSlotSupplier::new(ACTIVITY_SLOTS))
        .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
        .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1))
        .build();
    let options = WorkerOptions::new(queue)
        // The default hashes the whole executable.
        .deployment_options(WorkerDeploymentOptions::from_build_id(format!(
            "opweave-{}",
            release()
        )))
        .tuner(tuner)
        .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(pollers))
        .workflow_task_poller_behavior(PollerBehavior::SimpleMaximum(8))
        .nonsticky_to_sticky_poll_ratio(0.5)
        .max_cached_workflows(100)
        .sticky_queue_schedule_to_start_timeout(STICKY_WAIT)
        // Heartbeats are paced where they are sent; the SDK's own pace leaves no margin.
        .max_heartbeat_throttle_interval(Duration::from_millis(100))
        .graceful_shutdown_period(Duration::ZERO);
    Ok(match role {
        Role::Own(job_table) => options.register_activities(Own(Arc::clone(job_table))).build(),
        Role::Shared => {
            let guard = WorkflowInterceptorConstructor::new(|_| QueryGuard::default());
            let options = options.register_activities(Shared).workflow_interceptor(guard);
            let options = options.register_workflow::<RunWorkflow>().map_err(failed)?;
            options.register_workflow::<SurveyWorkflow>().map_err(failed)?.build()
        }
    })
}
