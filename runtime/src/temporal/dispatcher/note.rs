//! What the dispatcher has to tell people: routes, lost workers, and who did how much.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::temporal::names::WorkerId;

/// A line for the client's log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::temporal) enum Note {
    Routed { node: u32, item: Option<usize>, worker: WorkerId, losses: u32 },
    Silent { worker: WorkerId, cause: String, ban: Option<Duration> },
    Unlisted { cause: String },
}

/// One worker's part in a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkerReport {
    /// Its name.
    pub name: String,
    /// The attempts that it ran to their end, whatever that was.
    pub attempts: u64,
    /// The attempts and other chores, such as gathering a list, that it did not answer for.
    pub lost: u64,
    /// How often it was banned.
    pub bans: u32,
}

impl WorkerReport {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), attempts: 0, lost: 0, bans: 0 }
    }
}
