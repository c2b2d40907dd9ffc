//! A run's state, from one history to the next.

use std::collections::BTreeMap;
use std::mem;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::asking::Asking;
use super::channel::Channel;
use super::log::{Log, Logged, Progress, Standing};
use super::spec::{Restart, RunSpec, Summary, time_at};
use crate::config::client::ShowRoute;
use crate::engine::{Engine, Estimate, Input, PoolState, Task};
use crate::exec::fault::TryCounts;
use crate::model::name::NodeIndex;
use crate::model::portable::Portable;
use crate::model::record::{NodeState, Stop};

use crate::model::topology::Class;
use crate::temporal::blob::Blob;
use crate::temporal::dispatcher::{Dispatcher, Note};
use crate::temporal::wire::{Format, MAX_MESSAGE, Ticket};

/// What a job is for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Purpose {
    Attempt(Task, Duration),
    /// With the places of its answers among those that the engine has asked for.
    Estimate(Vec<usize>),
    /// With whether the journal looks its items up.
    Open(NodeIndex, bool),
    StorePage(NodeIndex),
    /// Putting the output together, or moving it to the store while its shape waits here.
    Close(NodeIndex, Option<Vec<usize>>),
}

/// A node's outcomes on their way to the store.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Paging {
    /// How many of those that are in no page yet have been weighed, and their weight.
    pub(super) weighed: usize,
    pub(super) weight: usize,
    /// Pages that have not arrived there.
    pub(super) storing: usize,
    /// The engine waits for the output.
    pub(super) is_closing: bool,
    /// A worker has them, to put them together.
    pub(super) is_sent: bool,
    pub(super) lost: Option<Portable>,
}

#[derive(Serialize, Deserialize)]
pub(in crate::temporal) struct Driver {
    pub(super) spec: RunSpec,
    pub(super) engine: Engine<Blob, Vec<PoolState>>,
    pub(super) dispatcher: Dispatcher,
    pub(super) purposes: BTreeMap<Ticket, Purpose>,
    pub(super) pagings: BTreeMap<NodeIndex, Paging>,
    pub(super) channels: BTreeMap<Ticket, Channel>,
    /// The answers so far to the engine's question about costs.
    pub(super) estimates: BTreeMap<usize, Result<Estimate, Portable>>,
    pub(super) journal: Option<Asking>,
    pub(super) tries: TryCounts,
    pub(super) log: Log,
    /// How many histories it has begun.
    pub(super) history: u64,
    /// The server's time when the run began.
    epoch: Option<SystemTime>,
    pub(super) now: Duration,
    fatal: Option<String>,
}

impl Driver {
    /// The engine opens and closes every node, and starts at [`time_at`] zero.
    pub(in crate::temporal) fn new(
        spec: RunSpec,
        engine: Engine<Blob, Vec<PoolState>>,
        dispatcher: Dispatcher,
        tries: TryCounts,
    ) -> Self {
        let (purposes, pagings, channels, estimates, log, epoch, now, fatal) = Default::default();
        Self {
            journal: spec.has_journal.then(Asking::default),
            spec,
            engine,
            dispatcher,
            purposes,
            pagings,
            channels,
            estimates,
            tries,
            log,
            history: 0,
            epoch,
            now,
            fatal,
        }
    }

    pub(in crate::temporal) fn spec(&self) -> &RunSpec {
        &self.spec
    }

    pub(in crate::temporal) fn epoch(&self) -> Option<SystemTime> {
        self.epoch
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
        self.history += 1;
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
        self.dispatcher.note_full_history();
        self.cancel(now);
    }

    pub(super) fn take_arrivals(&mut self, now: Duration) -> bool {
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
        self.fit_windows();
        loop {
            self.take_answers();
            self.make_room();
            self.obey();
            self.serve_channels();
            self.obey();
            self.dispatcher.route(now);
            while self.start_attempt(Class::Async) | self.start_attempt(Class::Blocking) {}
            let has_arrivals = self.take_arrivals(now);
            let has_answers = self.journal.as_ref().is_some_and(Asking::has_answers);
            if !has_arrivals && !has_answers && !self.channels.values().any(Channel::is_due) {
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
        let scheduled = scheduled.map(|time| time.since(time_at(Duration::ZERO)));
        [scheduled, self.dispatcher.next_deadline(now), self.journal_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    pub(in crate::temporal) fn progress(&self, from: u64) -> Progress {
        let (spent, budgets, waits) = self.engine.usage();
        let standing = Standing {
            now: self.engine.now(),
            loads: self.engine.loads(),
            spent: spent.clone(),
            budgets,
            waits: waits.clone(),
        };
        self.log.since(from, standing)
    }

    /// Whether a signal from the client may come at any moment.
    pub(in crate::temporal) fn awaits_journal(&self) -> bool {
        self.journal.as_ref().is_some_and(|journal| !journal.is_idle())
    }

    /// The result, once the run is over.
    pub(in crate::temporal) fn summary(&mut self, now: Duration) -> Option<Summary> {
        // A restart needs the pages that are still on their way.
        if !self.engine.is_done() || !self.pagings.is_empty() || self.awaits_journal() {
            return None;
        }
        let (saved, ended) = (self.engine.take_saved(), self.engine.end());
        let has_failed = ended.records.iter().any(|record| record.state == NodeState::Failed);
        let restart = if has_failed {
            let (tries, budgets) = (mem::take(&mut self.tries), ended.budgets.clone());
            Restart { saved, tries, budgets, ..Restart::default() }
        } else {
            Restart::default()
        };
        let mut log = self.log.clone();
        log.shrink(MAX_MESSAGE);
        let mut summary = Summary {
            format: Format,
            elapsed: now,
            fatal: self.fatal.take(),
            has_lost_journal: self.journal.as_ref().is_some_and(|journal| journal.is_incomplete),
            ended,
            workers: self.dispatcher.tallies(),
            restart,
            entries: log.into_entries(),
        };
        summary.fit();
        Some(summary)
    }
}
