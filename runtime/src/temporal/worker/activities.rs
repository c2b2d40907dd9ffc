//! The activities: three on a worker's own queue, and one on the shared queue.

use std::sync::Arc;
use std::time::Duration;

use temporalio_sdk::activities::{ActivityContext, ActivityError, activities};
use tokio::time::sleep;

use super::job_table::JobTable;
use crate::temporal::connect::list_workers;
use crate::temporal::names::Card;
use crate::temporal::wire::{Answer, Ping, Pong, Request, Stops};

/// A request is answered after so long even without news, so that every activity has an end.
pub(in crate::temporal) const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);

pub(in crate::temporal) struct Own(pub(super) Arc<JobTable>);

#[activities]
impl Own {
    #[activity(name = "opweave.work")]
    pub(in crate::temporal) async fn work(
        self: Arc<Self>,
        activity: ActivityContext,
        request: Request,
    ) -> Result<Answer, ActivityError> {
        let (job_table, mut request) = (&self.0, request);
        // Injected delays pass without a heartbeat, so they count against the timeout.
        pause(request.dispatch_delay).await;
        let refused = job_table.admit(&mut request);
        let allowed = activity.info().heartbeat_timeout.unwrap_or(Duration::MAX);
        let heartbeats = async {
            loop {
                sleep(allowed / 3).await;
                let _ = activity.record_heartbeat(()).await;
            }
        };
        tokio::select! {
            () = job_table.await_news(&request) => {}
            () = sleep(LONGEST_WAIT) => {}
            () = heartbeats => {}
            () = job_table.keep(&request) => {}
            // The jobs go on: the run has moved to a fresh history, and will ask again.
            () = activity.cancelled() => return Err(ActivityError::cancelled()),
        }
        pause(request.result_delay).await;
        // An answer to a history that has ended would only make the SDK warn.
        job_table.answer(&request, refused).ok_or(ActivityError::WillCompleteAsync)
    }

    #[activity(name = "opweave.stop")]
    pub(in crate::temporal) async fn stop(
        self: Arc<Self>,
        _activity: ActivityContext,
        stops: Stops,
    ) -> Result<(), ActivityError> {
        self.0.stop(&stops);
        Ok(())
    }

    #[activity(name = "opweave.ping")]
    pub(in crate::temporal) async fn ping(
        self: Arc<Self>,
        _activity: ActivityContext,
        ping: Ping,
    ) -> Result<Pong, ActivityError> {
        pause(ping.delay).await;
        Ok(self.0.pong(&ping))
    }
}

async fn pause(delay: Duration) {
    if !delay.is_zero() {
        sleep(delay).await;
    }
}

pub(in crate::temporal) struct Shared;

#[activities]
impl Shared {
    #[activity(name = "opweave.list_workers")]
    pub(in crate::temporal) async fn list(
        activity: ActivityContext,
    ) -> Result<Vec<Card>, ActivityError> {
        Ok(list_workers(&activity.client(), &activity.info().task_queue).await?)
    }
}
