//! Gets each job to a worker and its reply back, however many workers are lost on the way.
//!
//! Pure. A job has a ticket, and a worker runs a ticket once however often it is asked. So a
//! request may return while some of its jobs still run, to be asked about again, and a run may
//! move to a fresh history without waiting for any of them.

mod note;
mod replies;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(super) use self::note::Note;
pub use self::note::WorkerReport;
use super::names::WorkerId;
use super::route::{Choice, Router};
use super::sabotage::{Sabotage, Sends};
use super::wire::{Done, Job, Order, Stops, Ticket, Work};
use crate::data::duration::Rounded;

/// Jobs on workers at once. Temporal stalls a run that has 2,000 pending activities.
const MAX_OUT: usize = 1_000;
const MAX_BATCH: usize = 128;
/// Quick items queue on a worker, up to this much work for each slot, so that it does not idle
/// during a round trip.
const PREFETCH: Duration = Duration::from_millis(400);
const MAX_DEPTH: u32 = 32;

/// Whose job it is.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Sender {
    pub(super) node: u32,
    pub(super) op: u32,
    /// Its start must not be put off, for a rate limit has counted it.
    pub(super) punctual: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Parcel {
    sender: Sender,
    work: Work,
    place: Place,
    losses: u32,
    /// The worker that lost it last, and may still be running it.
    lost_by: Option<WorkerId>,
    interrupted: bool,
    overdue: bool,
    dispatches: Sends,
    results: Sends,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Place {
    Waiting { not_before: Duration },
    With { worker: WorkerId, accepted: bool, asking: bool },
}

impl Parcel {
    fn is_due(&self, now: Duration) -> bool {
        matches!(self.place, Place::Waiting { not_before } if not_before <= now)
    }
}

/// Jobs of one node for one worker, which become one activity.
#[derive(Debug)]
pub(super) struct Batch {
    pub(super) worker: WorkerId,
    pub(super) sender: Sender,
    pub(super) jobs: Vec<Job>,
    /// The item of each job, for the activity's name.
    pub(super) items: Vec<usize>,
    pub(super) needs_brief: bool,
}

/// News of a job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Arrival {
    Done(Done),
    /// Blocking code has outlived its timeout, and runs on. Another arrival follows.
    Overdue,
    Interrupted,
    Undeliverable(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Courier {
    pub(super) router: Router,
    pub(super) sabotage: Sabotage,
    /// How long a job may find no worker.
    patience: Duration,
    /// The ops that have no worker, and since when.
    stranded: BTreeMap<u32, Duration>,
    parcels: BTreeMap<Ticket, Parcel>,
    next_ticket: Ticket,
    /// For each fan-out, the workers that have its inputs.
    briefed: BTreeMap<u32, BTreeSet<WorkerId>>,
    /// For each fan-out, how long its items have been taking.
    paces: BTreeMap<u32, Duration>,
    stops: BTreeMap<WorkerId, Stops>,
    arrivals: VecDeque<(Ticket, Arrival)>,
    notes: Vec<Note>,
    tallies: BTreeMap<String, WorkerReport>,
}

impl Courier {
    pub(super) fn new(router: Router, sabotage: Sabotage, patience: Duration) -> Self {
        Self {
            router,
            sabotage,
            patience,
            stranded: BTreeMap::new(),
            parcels: BTreeMap::new(),
            next_ticket: 0,
            briefed: BTreeMap::new(),
            paces: BTreeMap::new(),
            stops: BTreeMap::new(),
            arrivals: VecDeque::new(),
            notes: Vec::new(),
            tallies: BTreeMap::new(),
        }
    }

    /// Whether to take on another attempt. One waits here at most while all workers are busy, so
    /// that the scheduler's starts stay close to the real ones.
    pub(super) fn has_room(&self, now: Duration) -> bool {
        let ready = |parcel: &Parcel| parcel.is_due(now);
        self.parcels.len() < MAX_OUT
            && (!self.parcels.values().rev().any(ready) || self.router.has_free_slot(now))
    }

    pub(super) fn post(&mut self, sender: Sender, work: Work, now: Duration) -> Ticket {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        let parcel = Parcel {
            sender,
            work,
            place: Place::Waiting { not_before: now },
            losses: 0,
            lost_by: None,
            interrupted: false,
            overdue: false,
            dispatches: Sends::default(),
            results: Sends::default(),
        };
        self.parcels.insert(ticket, parcel);
        if self.parcels.len() <= MAX_OUT {
            self.place(ticket, now);
        }
        ticket
    }

    /// Stops a job. It still ends in an arrival, and is never delivered again.
    pub(super) fn interrupt(&mut self, ticket: Ticket) {
        let Some(parcel) = self.parcels.get_mut(&ticket) else { return };
        match &parcel.place {
            Place::Waiting { .. } => self.finish(ticket, Arrival::Interrupted),
            Place::With { worker, .. } => {
                parcel.interrupted = true;
                self.stops.entry(worker.clone()).or_default().interrupt.push(ticket);
            }
        }
    }

    /// Gives up on a job. No arrival follows.
    pub(super) fn abandon(&mut self, ticket: Ticket) {
        if let Some(Parcel { place: Place::With { worker, .. }, .. }) = self.parcels.remove(&ticket)
        {
            self.router.release(&worker);
            self.stops.entry(worker).or_default().forget.push(ticket);
        }
    }

    /// The node has settled, so nothing more is remembered of it.
    pub(super) fn forget_node(&mut self, node: u32) {
        self.briefed.remove(&node);
        self.paces.remove(&node);
    }

    /// Finds workers for the jobs that wait, oldest first.
    pub(super) fn route(&mut self, now: Duration) {
        let oldest = self.parcels.iter().take(MAX_OUT);
        let waiting: Vec<_> =
            oldest.filter(|(_, parcel)| parcel.is_due(now)).map(|(&ticket, _)| ticket).collect();
        for ticket in waiting {
            self.place(ticket, now);
        }
    }

    fn depth(&self, parcel: &Parcel) -> u32 {
        match (&parcel.work, self.paces.get(&parcel.sender.node)) {
            (Work::Attempt(_), Some(pace)) if !parcel.sender.punctual => {
                let queued = PREFETCH.as_micros() / pace.as_micros().max(1);
                u32::try_from(queued + 1).unwrap_or(MAX_DEPTH).min(MAX_DEPTH)
            }
            (Work::Attempt(_), _) => 1,
            // Chores take no slot on the worker.
            _ => MAX_DEPTH,
        }
    }

    fn place(&mut self, ticket: Ticket, now: Duration) {
        while self.try_to_place(ticket, now) {}
    }

    /// Says whether to try again, after an injected failure.
    fn try_to_place(&mut self, ticket: Ticket, now: Duration) -> bool {
        let Some(depth) = self.parcels.get(&ticket).map(|p| self.depth(p)) else { return false };
        let Some(parcel) = self.parcels.get_mut(&ticket).filter(|p| p.is_due(now)) else {
            return false;
        };
        let Sender { node, op, .. } = parcel.sender;
        let choice = self.router.choose(op, depth, now);
        if choice != Choice::Nobody {
            self.stranded.remove(&op);
        }
        match choice {
            Choice::Busy => {}
            Choice::Nobody => {
                if now.saturating_sub(*self.stranded.entry(op).or_insert(now)) >= self.patience {
                    self.finish(ticket, Arrival::Undeliverable(self.why_nobody(op)));
                }
            }
            Choice::Worker(worker) => {
                if let Some(other) = parcel.lost_by.take().filter(|other| *other != worker) {
                    self.stops.entry(other).or_default().forget.push(ticket);
                }
                if let Work::Attempt(Order { item, .. }) = parcel.work {
                    let (worker, losses) = (worker.clone(), parcel.losses);
                    self.notes.push(Note::Routed { node, item, worker, losses });
                }
                parcel.place =
                    Place::With { worker: worker.clone(), accepted: false, asking: false };
                if self.sabotage.dispatch.strikes(&mut parcel.dispatches, &worker) {
                    self.unanswered(&worker, &[ticket], "injected failure of a dispatch", now);
                    return true;
                }
            }
        }
        false
    }

    fn why_nobody(&self, op: u32) -> String {
        let obstacles = self.router.obstacles(op).into_iter().take(16);
        let list: String = obstacles.map(|(name, why)| format!("; `{name}`: {why}")).collect();
        format!("no eligible worker for {}{list}", Rounded(self.patience))
    }

    /// The next request to send. Its end goes to [`Self::answered`] or [`Self::unanswered`].
    pub(super) fn poll_batch(&mut self) -> Option<Batch> {
        let mut batch: Option<Batch> = None;
        for (&ticket, parcel) in &mut self.parcels {
            let Place::With { worker, accepted, asking: asking @ false } = &mut parcel.place else {
                continue;
            };
            let sender = parcel.sender;
            let is_attempt = matches!(parcel.work, Work::Attempt(_));
            // A chore may be bulky, so it travels alone.
            if batch.as_ref().is_some_and(|batch| {
                !is_attempt || batch.worker != *worker || batch.sender.node != sender.node
            }) {
                continue;
            }
            let batch = batch.get_or_insert_with(|| {
                let (worker, jobs, items) = (worker.clone(), Vec::new(), Vec::new());
                Batch { worker, sender, jobs, items, needs_brief: false }
            });
            *asking = true;
            let briefed = self.briefed.get(&sender.node).is_some_and(|all| all.contains(worker));
            batch.needs_brief |= !*accepted && !briefed && parcel.work.reads_inputs();
            batch.items.extend(parcel.work.item());
            batch.jobs.push(Job {
                ticket,
                work: (!*accepted).then(|| parcel.work.clone()),
                interrupted: parcel.interrupted,
                overdue: parcel.overdue,
            });
            if !is_attempt || batch.jobs.len() == MAX_BATCH {
                break;
            }
        }
        batch
    }

    pub(super) fn poll_stops(&mut self) -> Option<(WorkerId, Stops)> {
        self.stops.pop_first()
    }

    pub(super) fn poll_arrival(&mut self) -> Option<(Ticket, Arrival)> {
        self.arrivals.pop_front()
    }

    pub(super) fn take_notes(&mut self) -> Vec<Note> {
        mem::take(&mut self.notes)
    }

    /// Ends a job.
    pub(super) fn finish(&mut self, ticket: Ticket, arrival: Arrival) {
        let Some(parcel) = self.parcels.remove(&ticket) else { return };
        if let Place::With { worker, .. } = parcel.place {
            self.router.release(&worker);
        }
        self.arrivals.push_back((ticket, arrival));
    }

    pub(super) fn tallies(&self) -> Vec<WorkerReport> {
        self.tallies.values().cloned().collect()
    }

    /// The requests under way belong to a history that has ended; all are to be sent again.
    pub(super) fn abandon_requests(&mut self, now: Duration) {
        self.router.abandon_questions(now);
        for parcel in self.parcels.values_mut() {
            if let Place::With { asking, .. } = &mut parcel.place {
                *asking = false;
            }
        }
    }

    pub(super) fn next_deadline(&self, now: Duration) -> Option<Duration> {
        let due = self.parcels.values().filter_map(|parcel| match parcel.place {
            Place::Waiting { not_before, .. } if not_before > now => Some(not_before),
            Place::Waiting { .. } => self
                .stranded
                .get(&parcel.sender.op)
                .map(|since| since.saturating_add(self.patience)),
            Place::With { .. } => None,
        });
        due.chain(self.router.next_deadline(now)).min()
    }
}
