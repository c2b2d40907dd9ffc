//! The latest events of a run, for clients that ask.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::{Budget, Happened};
use crate::model::name::NodeIndex;
use crate::model::pool::Costs;
use crate::model::time::Time;
use crate::model::usage::{Load, Waits};
use crate::temporal::dispatcher::Note;
use crate::temporal::wire::{Format, size_of};

/// Entries about attempts that are kept. Those about nodes are all kept, for a client that
/// attaches late.
const KEPT: usize = 16_384;
/// How much of a message the entries may take.
const MAX_BYTES: usize = 250_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::temporal) enum Logged {
    Happened(Happened),
    Note(Note),
}

/// Its number, its time, and what happened.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::temporal) struct LogLine(pub u64, pub Duration, pub Logged);

/// Entries in order. A gap in their numbers is what the client has missed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::temporal) struct Progress {
    pub(in crate::temporal) format: Format,
    pub(in crate::temporal) entries: Vec<LogLine>,
    /// There are more already.
    pub(in crate::temporal) more: bool,
    pub(in crate::temporal) standing: Standing,
}

/// What the entries do not tell of a run under way.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::temporal) struct Standing {
    pub(in crate::temporal) now: Time,
    pub(in crate::temporal) loads: BTreeMap<NodeIndex, Load>,
    pub(in crate::temporal) spent: BTreeMap<NodeIndex, Costs>,
    pub(in crate::temporal) budgets: Vec<Budget>,
    pub(in crate::temporal) waits: Waits,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Log {
    entries: VecDeque<LogLine>,
    next: u64,
}

impl Log {
    pub(super) fn push(&mut self, at: Duration, logged: Logged) {
        self.entries.push_back(LogLine(self.next, at, logged));
        self.next += 1;
        if self.next.is_multiple_of(KEPT as u64) {
            self.thin(KEPT);
        }
    }

    /// Drops all entries about attempts but for those among the last `recent`.
    fn thin(&mut self, recent: usize) {
        let from = self.next.saturating_sub(recent as u64);
        self.entries.retain(|LogLine(number, _, logged)| {
            *number >= from
                || matches!(
                    logged,
                    Logged::Happened(Happened::FannedOut(..) | Happened::Settled(..))
                )
        });
    }

    /// Makes the log fit into `room` bytes, and its share of a message.
    pub(super) fn shrink(&mut self, room: usize) {
        for recent in [2_048, 512, 64, 0] {
            self.thin(recent);
            if size_of(self) <= room.min(MAX_BYTES) {
                return;
            }
        }
        self.entries.clear();
    }

    pub(super) fn since(&self, from: u64, standing: Standing) -> Progress {
        let start = self.entries.partition_point(|entry| entry.0 < from);
        let mut size = 0;
        let fits = |entry: &&LogLine| {
            size += if let Logged::Happened(Happened::Ended(_, _, Some(failure), _)) = &entry.2 {
                failure.weight()
            } else {
                0
            } + 150;
            size <= MAX_BYTES
        };
        let entries: Vec<_> = self.entries.range(start..).take_while(fits).cloned().collect();
        Progress {
            format: Format,
            more: start + entries.len() < self.entries.len(),
            entries,
            standing,
        }
    }

    pub(super) fn into_entries(self) -> Vec<LogLine> {
        self.entries.into()
    }
}
