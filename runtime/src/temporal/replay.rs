//! Records a run's histories, and checks that this build would take the same steps. It is for
//! our own tests, and no part of the stable API.

use futures::TryStreamExt;
use temporalio_client::{
    WorkflowExecutionInfo, WorkflowFetchHistoryOptions, WorkflowHandle, WorkflowHistory,
};
use temporalio_common::protos::temporal::api::history::v1::History;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use temporalio_sdk::workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions};

use super::client::Client;
use super::error::{TemporalError, root_cause};
use super::host::RunWorkflow;
use crate::report::Error;

/// The queue that workers with this `queue_prefix` share.
pub fn queue_of(prefix: &str) -> String {
    super::names::shared_queue(prefix)
}

/// The histories of a run so far, oldest first, for [`replay`]. A long run has several.
///
/// # Errors
///
/// If the server cannot give them.
pub async fn histories(client: &Client, run_id: &str) -> Result<Vec<Vec<u8>>, Error> {
    let failed = |cause| TemporalError::failed(format!("read the history of `{run_id}`"), cause);
    let (mut histories, mut execution) = (Vec::new(), None);
    loop {
        let info = WorkflowExecutionInfo::builder()
            .namespace(client.config.namespace.clone())
            .workflow_id(run_id.to_owned())
            .maybe_run_id(execution)
            .build();
        let handle = WorkflowHandle::<_, RunWorkflow>::new(client.temporal.clone(), info);
        let events = handle.fetch_history(WorkflowFetchHistoryOptions::default()).try_collect();
        let history = History { events: events.await.map_err(|error| failed(root_cause(&error)))? };
        execution = match history.events.first().and_then(|first| first.attributes.as_ref()) {
            Some(Attributes::WorkflowExecutionStartedEventAttributes(start)) => {
                Some(start.continued_execution_run_id.clone()).filter(|id| !id.is_empty())
            }
            _ => None,
        };
        let json = WorkflowHistory::from(history).to_json().await;
        histories.push(json.map_err(|error| failed(root_cause(&error)))?);
        if execution.is_none() {
            histories.reverse();
            return Ok(histories);
        }
    }
}

/// Replays one of a run's [`histories`], as a worker that takes the run over
/// must. It needs no server and runs no op. It blocks the calling thread.
///
/// # Errors
///
/// If the bytes are no history, or this build departs from it.
pub fn replay(history: &[u8]) -> Result<(), Error> {
    fn failed(error: impl std::error::Error + 'static) -> TemporalError {
        TemporalError::failed("replay the history", root_cause(&error))
    }
    let replay = || {
        let history = WorkflowHistory::from_json(history).map_err(failed)?;
        let options =
            WorkflowReplayerOptions::new().register_workflow::<RunWorkflow>().map_err(failed)?;
        let replayer = WorkflowReplayer::new(options.build()).map_err(failed)?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
        runtime.block_on(replayer.replay_workflow(history)).map_err(failed)
    };
    // On a thread of its own, the private runtime never meets the caller's.
    let replayed = std::thread::scope(|scope| scope.spawn(replay).join());
    Ok(replayed.unwrap_or_else(|payload| std::panic::resume_unwind(payload))?)
}
