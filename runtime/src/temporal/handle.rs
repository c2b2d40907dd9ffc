//! Waiting on the server for a run.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use temporalio_client::errors::WorkflowGetResultError;
use temporalio_client::{
    HistoryEventFilterType, WorkflowFetchHistoryOptions, WorkflowGetResultOptions, WorkflowHandle,
    WorkflowHistory,
};
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use tokio::time::sleep;

use super::connect::{describe, is_transient};
use super::driver::Summary;
use super::error::{TemporalError, root_cause};
use super::host::RunWorkflow;
use crate::model::text::Printable;

/// The pause between two requests for events, and before a request is repeated.
pub(super) const PAUSE: Duration = Duration::from_millis(200);

pub(super) type Handle = WorkflowHandle<temporalio_client::Client, RunWorkflow>;

/// Waits on the server until the run's history grows or ends, or the server fails.
pub(super) async fn await_change(handle: &Handle, history: &mut Option<WorkflowHistory>) {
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
pub(super) async fn result(handle: &Handle, run_id: &str) -> Result<Summary, TemporalError> {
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
