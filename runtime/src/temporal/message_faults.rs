//! Message faults, as plain data: the workflow that applies them may move between workers.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::names::WorkerId;

/// What a fault plan does to one kind of message.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct KindFaults {
    /// The first so many sends of each message to each worker fail.
    pub(super) failures: u32,
    pub(super) delay: Duration,
}

/// How often one message was sent to or by each worker.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Sends(BTreeMap<WorkerId, u32>);

impl KindFaults {
    /// Counts a send, and says whether it fails.
    pub(super) fn strikes(&self, sends: &mut Sends, worker: &WorkerId) -> bool {
        if self.failures == 0 {
            return false;
        }
        let count = sends.0.entry(worker.clone()).or_default();
        *count = count.saturating_add(1);
        *count <= self.failures
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct WireFaults {
    pub(super) dispatch: KindFaults,
    pub(super) result: KindFaults,
    pub(super) ping: KindFaults,
    /// All pings are the same message.
    pub(super) pings: Sends,
}

impl WireFaults {
    pub(super) fn ping_fails(&mut self, worker: &WorkerId) -> bool {
        self.ping.strikes(&mut self.pings, worker)
    }
}
