//! Items that are quicker than the journal and their listeners, so that work is left to their runner.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use opweave::{EventKind, Workflow, op};

use super::Desk;

const LAST: usize = 19_999;

#[derive(Default)]
struct Gate(Mutex<bool>, Condvar);

impl Gate {
    fn open(&self) {
        *self.0.lock().unwrap() = true;
        self.1.notify_all();
    }

    /// Holds on to its thread, as an op that computes does. The limit only turns a hang into a failure.
    fn pass(&self) {
        let limit = Duration::from_secs(120);
        let waited = self.1.wait_timeout_while(self.0.lock().unwrap(), limit, |is_open| !*is_open);
        assert!(*waited.unwrap().0, "the run stood still");
    }
}

#[op]
async fn positions() -> Vec<usize> {
    (0..=LAST).collect()
}

#[op(deps = [positions], each = positions, pool = "service")]
async fn brief(positions: usize, #[resource] stall: &(usize, &'static Gate)) -> usize {
    if positions == stall.0 {
        stall.1.pass();
    }
    positions
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_item_that_keeps_its_thread_holds_up_no_event_and_no_other_item() {
    for at in [5_000, 12_345, LAST] {
        let (desk, gate) = (Desk::new(), &*Box::leak(Box::<Gate>::default()));
        let workflow = Workflow::of::<brief>().pool("service", 8).resource((at, gate));
        let run = desk.set_up(workflow).start();
        let mut events = run.events();
        while let Some(event) = events.next().await {
            if matches!(event.kind, EventKind::AttemptStarted { attempt, .. } if attempt.item == Some(LAST))
            {
                gate.open();
            }
        }
        assert!(run.await.unwrap().output::<brief>().unwrap().iter().copied().eq(0..=LAST));
    }
}
