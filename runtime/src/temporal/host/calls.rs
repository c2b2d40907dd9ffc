//! Turns the driver's calls into activities, and their ends back into plain data.

use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use temporalio_common::RetryPolicy;
use temporalio_sdk::{
    ActivityExecutionError, ActivityOptions, TimeoutType, WorkflowCancellationToken,
    WorkflowContext,
};

use crate::model::duration::Rounded;
use crate::temporal::driver::{Call, Return, RunSpec};
use crate::temporal::names::{WorkerId, own_queue, shared_queue};
use crate::temporal::worker::activities::{LONGEST_WAIT, Own, Shared};

/// A duration that Temporal's timestamps can hold.
pub(in crate::temporal) fn bounded(duration: Duration) -> Duration {
    duration.clamp(Duration::from_millis(1), Duration::from_secs(10 * 365 * 24 * 3600))
}

pub(in crate::temporal) fn since(earlier: Option<SystemTime>, now: Option<SystemTime>) -> Duration {
    now.zip(earlier).and_then(|(now, then)| now.duration_since(then).ok()).unwrap_or_default()
}

/// One try on one queue, within `limit`. Retries are the dispatcher's, for Temporal's own would stay
/// on that queue. A cancel of the run is the engine's, so it does not reach the activity.
fn once(queue: String, summary: String, limit: Duration) -> ActivityOptions {
    ActivityOptions::with_schedule_to_close_timeout(bounded(limit))
        .task_queue(queue)
        .summary(summary)
        .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
        .cancellation_token(WorkflowCancellationToken::new())
        .do_not_eagerly_execute(true)
        .build()
}

pub(in crate::temporal) fn ping_options(
    queue: String,
    worker: &WorkerId,
    limit: Duration,
) -> ActivityOptions {
    once(queue, format!("ping {worker}"), limit)
}

/// What the calls of one run have in common.
pub(super) struct Caller {
    prefix: String,
    heartbeat_timeout: Duration,
    ping_timeout: Duration,
    /// Makes the ids of activities unique.
    sent: u64,
}

impl Caller {
    pub(super) fn new(spec: &RunSpec) -> Self {
        let RunSpec { heartbeat_timeout, ping_timeout, .. } = *spec;
        Self { prefix: spec.prefix.clone(), heartbeat_timeout, ping_timeout, sent: 0 }
    }

    pub(super) fn send<'a, W>(
        &mut self,
        context: &'a WorkflowContext<W>,
        call: Call,
    ) -> LocalBoxFuture<'a, Return> {
        self.sent += 1;
        let silence = self.heartbeat_timeout;
        match call {
            Call::Work { worker, label, request, .. } => {
                let turn = request.supply.as_ref().map(|supply| supply.turn);
                let asked = request.jobs.iter().map(|job| job.ticket).collect();
                let limit = silence.saturating_mul(3).saturating_add(LONGEST_WAIT);
                let mut options = once(own_queue(&self.prefix, &worker), label.clone(), limit);
                options.activity_id = Some(format!("{label} #{}", self.sent));
                options.schedule_to_start_timeout = Some(bounded(silence));
                options.heartbeat_timeout = Some(bounded(silence));
                let answer = context.execute_activity(Own::work, *request, options);
                let answer =
                    answer.map(move |answer| answer.map_err(|error| explain(&error, silence)));
                answer.map(move |answer| Return::Work { worker, asked, turn, answer }).boxed_local()
            }
            Call::Stop { worker, stops } => {
                let options =
                    once(own_queue(&self.prefix, &worker), format!("stop on {worker}"), silence);
                context
                    .execute_activity(Own::stop, stops, options)
                    .map(|_| Return::Stopped)
                    .boxed_local()
            }
            Call::Ping { worker, ping, sent } => {
                let options =
                    ping_options(own_queue(&self.prefix, &worker), &worker, self.ping_timeout);
                let pong = context.execute_activity(Own::ping, ping, options);
                pong.map(move |pong| Return::Pong { worker, sent, pong: pong.ok() }).boxed_local()
            }
            Call::List => {
                let options = once(shared_queue(&self.prefix), "list workers".into(), silence);
                let cards = context.execute_activity(Shared::list, (), options);
                let cards = cards.map(move |cards| cards.map_err(|error| explain(&error, silence)));
                cards.map(Return::List).boxed_local()
            }
        }
    }
}

fn explain(error: &ActivityExecutionError, silence: Duration) -> String {
    match error.as_timeout().map(|timeout| timeout.timeout_type()) {
        Some(TimeoutType::ScheduleToStart) => {
            format!("it took no request for {}", Rounded(silence))
        }
        Some(_) => format!("it was silent for {}", Rounded(silence)),
        None => error.cause().map_or_else(|| error.to_string(), ToString::to_string),
    }
}
