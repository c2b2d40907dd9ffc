//! A run's state, from one history to the next.

use std::collections::BTreeMap;
use std::mem;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::log::{Log, Logged, Progress};
use super::spec::{Restart, RunSpec, Summary};
use crate::config::client::ShowRoute;
use crate::engine::{Engine, Input, PoolState, Task};
use crate::exec::fault::TryCounts;
use crate::model::name::NodeIndex;
use crate::model::portable::Portable;
use crate::model::record::{NodeState, Stop};
use crate::model::time::Time;
use crate::model::topology::Class;
use crate::temporal::dispatcher::{Dispatcher, Note};
use crate::temporal::wire::{Blob, Format, MAX_MESSAGE, Ticket, size_of};

/// What a job is for.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) enum Purpose {
    Attempt(Task, Duration),
    Open(NodeIndex),
    StorePage(NodeIndex),
    /// Putting the output together, or moving it to the store.
    Close(NodeIndex),
}

/// A fan-out's outcomes on their way to the store.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Paging {
    /// At least the weight of those that are in no page yet.
    pub(super) weight: usize,
    /// Pages that have not arrived there.
    pub(super) storing: usize,
    /// The engine waits for the output.
    pub(super) is_closing: bool,
    pub(super) lost: Option<Portable>,
}

#[derive(Serialize, Deserialize)]
pub(in crate::temporal) struct Driver {
    format: Format,
    pub(super) spec: RunSpec,
    pub(super) engine: Engine<Blob, Vec<PoolState>>,
    pub(super) dispatcher: Dispatcher,
    pub(super) purposes: BTreeMap<Ticket, Purpose>,
    pub(super) pagings: BTreeMap<NodeIndex, Paging>,
    pub(super) tries: TryCounts,
    pub(super) log: Log,
    /// The server's time when the run began.
    epoch: Option<SystemTime>,
    pub(super) now: Duration,
    fatal: Option<String>,
}

impl Driver {
    /// The engine opens and closes every node, and starts at the time zero.
    pub(in crate::temporal) fn new(
        spec: RunSpec,
        engine: Engine<Blob, Vec<PoolState>>,
        dispatcher: Dispatcher,
        tries: TryCounts,
    ) -> Self {
        let (purposes, pagings, log, epoch, now, fatal) = Default::default();
        Self {
            format: Format,
            spec,
            engine,
            dispatcher,
            purposes,
            pagings,
            tries,
            log,
            epoch,
            now,
            fatal,
        }
    }

    pub(in crate::temporal) fn spec(&self) -> &RunSpec {
        &self.spec
    }

    /// The time since the run began.
    pub(in crate::temporal) fn clock(&mut self, time: Option<SystemTime>) -> Duration {
        self.epoch = self.epoch.or(time);
        let elapsed =
            time.zip(self.epoch).and_then(|(time, epoch)| time.duration_since(epoch).ok());
        self.now.max(elapsed.unwrap_or_default())
    }

    /// A history begins.
    pub(in crate::temporal) fn resume(&mut self, now: Duration) {
        self.dispatcher.abandon_requests(now);
    }

    pub(in crate::temporal) fn cancel(&mut self, now: Duration) {
        // What has arrived so far was finished before the cancel.
        self.take_arrivals(now);
        self.handle(Input::Stop(Stop::Cancel));
    }

    pub(in crate::temporal) fn resize(&mut self, workers: usize) {
        self.dispatcher.router.set_limit(Some(workers));
    }

    /// The history is nearly full, and the state is too large to move to another.
    pub(in crate::temporal) fn outgrown(&mut self, size: usize, now: Duration) {
        self.fatal = Some(format!(
            "its history is full, and its state of {size} bytes is over the {MAX_MESSAGE} that \
             may move to a new one; set a `store` (a shared folder or S3)"
        ));
        self.cancel(now);
    }

    fn take_arrivals(&mut self, now: Duration) -> bool {
        self.now = now;
        let mut any = false;
        while let Some((ticket, arrival)) = self.dispatcher.poll_arrival() {
            self.arrived(ticket, arrival);
            any = true;
        }
        any
    }

    /// Does all that can be done without a worker.
    pub(in crate::temporal) fn advance(&mut self, now: Duration) {
        self.take_arrivals(now);
        self.handle(Input::Tick);
        self.obey();
        loop {
            self.dispatcher.route(now);
            while self.start_attempt(Class::Async) | self.start_attempt(Class::Blocking) {}
            if !self.take_arrivals(now) {
                break;
            }
        }
        for note in self.dispatcher.take_notes() {
            let is_shown = match (&note, self.spec.show_route) {
                (Note::Routed { losses, .. }, ShowRoute::OnReroute) => *losses > 0,
                (Note::Routed { .. }, ShowRoute::Never) => false,
                _ => true,
            };
            if is_shown {
                self.log.push(now, Logged::Note(note));
            }
        }
    }

    pub(in crate::temporal) fn next_deadline(&self, now: Duration) -> Option<Duration> {
        let scheduled = self.engine.next_deadline().known();
        let scheduled = scheduled.map(|time| time.since(Time::default()));
        scheduled.into_iter().chain(self.dispatcher.next_deadline(now)).min()
    }

    pub(in crate::temporal) fn progress(&self, from: u64) -> Progress {
        self.log.since(from)
    }

    /// A copy that fits into a message, or else its size. The log makes way.
    pub(in crate::temporal) fn snapshot(&mut self) -> Result<Self, usize> {
        let mut log = mem::take(&mut self.log);
        let size = size_of(self);
        if size <= MAX_MESSAGE {
            log.shrink(MAX_MESSAGE - size);
        }
        self.log = log;
        let bytes = serde_json::to_vec(self).ok().filter(|_| size <= MAX_MESSAGE);
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).ok_or(size)
    }

    /// The result, once the run is over.
    pub(in crate::temporal) fn summary(&mut self, now: Duration) -> Option<Summary> {
        // A restart needs the pages that are still on their way.
        if !self.engine.is_done() || !self.pagings.is_empty() {
            return None;
        }
        let (saved, ended) = (self.engine.take_saved(), self.engine.end());
        let has_failed = ended.records.iter().any(|record| record.state == NodeState::Failed);
        let restart = if has_failed {
            Restart { saved, tries: mem::take(&mut self.tries) }
        } else {
            Restart::default()
        };
        let mut log = self.log.clone();
        log.shrink(MAX_MESSAGE);
        let mut summary = Summary {
            format: Format,
            elapsed: now,
            fatal: self.fatal.take(),
            ended,
            workers: self.dispatcher.tallies(),
            restart,
            entries: log.into_entries(),
        };
        summary.fit();
        Some(summary)
    }
}
