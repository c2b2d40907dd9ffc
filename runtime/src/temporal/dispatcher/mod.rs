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
use super::message_faults::{Sends, WireFaults};
use super::names::WorkerId;
use super::route::{Choice, Router};
use super::wire::{Done, Job, Order, Stops, Ticket, Work};
use crate::model::duration::Rounded;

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
struct PendingJob {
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

impl PendingJob {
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
    pub(super) needs_arguments: bool,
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
pub(super) struct Dispatcher {
    pub(super) router: Router,
    pub(super) faults: WireFaults,
    /// How long a job may find no worker.
    patience: Duration,
    /// The ops that have no worker, and since when.
    stranded: BTreeMap<u32, Duration>,
    jobs: BTreeMap<Ticket, PendingJob>,
    next_ticket: Ticket,
    /// For each fan-out, the workers that have its inputs.
    has_arguments: BTreeMap<u32, BTreeSet<WorkerId>>,
    /// For each fan-out, how long its items have been taking.
    paces: BTreeMap<u32, Duration>,
    stops: BTreeMap<WorkerId, Stops>,
    arrivals: VecDeque<(Ticket, Arrival)>,
    notes: Vec<Note>,
    tallies: BTreeMap<String, WorkerReport>,
}

impl Dispatcher {
    pub(super) fn new(router: Router, faults: WireFaults, patience: Duration) -> Self {
        Self {
            router,
            faults,
            patience,
            stranded: BTreeMap::new(),
            jobs: BTreeMap::new(),
            next_ticket: 0,
            has_arguments: BTreeMap::new(),
            paces: BTreeMap::new(),
            stops: BTreeMap::new(),
            arrivals: VecDeque::new(),
            notes: Vec::new(),
            tallies: BTreeMap::new(),
        }
    }

    /// Whether to take on another attempt. One waits here at most while all workers are busy, so
    /// that the engine's starts stay close to the real ones.
    pub(super) fn has_room(&self, now: Duration) -> bool {
        let ready = |job: &PendingJob| job.is_due(now);
        self.jobs.len() < MAX_OUT
            && (!self.jobs.values().rev().any(ready) || self.router.has_free_slot(now))
    }

    pub(super) fn post(&mut self, sender: Sender, work: Work, now: Duration) -> Ticket {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        let job = PendingJob {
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
        self.jobs.insert(ticket, job);
        if self.jobs.len() <= MAX_OUT {
            self.place(ticket, now);
        }
        ticket
    }

    /// Stops a job. It still ends in an arrival, and is never delivered again.
    pub(super) fn interrupt(&mut self, ticket: Ticket) {
        let Some(job) = self.jobs.get_mut(&ticket) else { return };
        match &job.place {
            Place::Waiting { .. } => self.finish(ticket, Arrival::Interrupted),
            Place::With { worker, .. } => {
                job.interrupted = true;
                self.stops.entry(worker.clone()).or_default().interrupt.push(ticket);
            }
        }
    }

    /// Gives up on a job. No arrival follows.
    pub(super) fn abandon(&mut self, ticket: Ticket) {
        if let Some(PendingJob { place: Place::With { worker, .. }, .. }) =
            self.jobs.remove(&ticket)
        {
            self.router.release(&worker);
            self.stops.entry(worker).or_default().forget.push(ticket);
        }
    }

    /// The node has settled, so nothing more is remembered of it.
    pub(super) fn forget_node(&mut self, node: u32) {
        self.has_arguments.remove(&node);
        self.paces.remove(&node);
    }

    /// Finds workers for the jobs that wait, oldest first.
    pub(super) fn route(&mut self, now: Duration) {
        let oldest = self.jobs.iter().take(MAX_OUT);
        let waiting: Vec<_> =
            oldest.filter(|(_, job)| job.is_due(now)).map(|(&ticket, _)| ticket).collect();
        for ticket in waiting {
            self.place(ticket, now);
        }
    }

    fn depth(&self, job: &PendingJob) -> u32 {
        match (&job.work, self.paces.get(&job.sender.node)) {
            (Work::Attempt(_), Some(pace)) if !job.sender.punctual => {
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
        let Some(depth) = self.jobs.get(&ticket).map(|p| self.depth(p)) else { return false };
        let Some(job) = self.jobs.get_mut(&ticket).filter(|p| p.is_due(now)) else {
            return false;
        };
        let Sender { node, op, .. } = job.sender;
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
                if let Some(other) = job.lost_by.take().filter(|other| *other != worker) {
                    self.stops.entry(other).or_default().forget.push(ticket);
                }
                if let Work::Attempt(Order { item, .. }) = job.work {
                    let (worker, losses) = (worker.clone(), job.losses);
                    self.notes.push(Note::Routed { node, item, worker, losses });
                }
                job.place = Place::With { worker: worker.clone(), accepted: false, asking: false };
                if self.faults.dispatch.strikes(&mut job.dispatches, &worker) {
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
        for (&ticket, job) in &mut self.jobs {
            let Place::With { worker, accepted, asking: asking @ false } = &mut job.place else {
                continue;
            };
            let sender = job.sender;
            let is_attempt = matches!(job.work, Work::Attempt(_));
            // A chore may be bulky, so it travels alone.
            if batch.as_ref().is_some_and(|batch| {
                !is_attempt || batch.worker != *worker || batch.sender.node != sender.node
            }) {
                continue;
            }
            let batch = batch.get_or_insert_with(|| {
                let (worker, jobs, items) = (worker.clone(), Vec::new(), Vec::new());
                Batch { worker, sender, jobs, items, needs_arguments: false }
            });
            *asking = true;
            let has_arguments =
                self.has_arguments.get(&sender.node).is_some_and(|all| all.contains(worker));
            batch.needs_arguments |= !*accepted && !has_arguments && job.work.reads_inputs();
            batch.items.extend(job.work.item());
            batch.jobs.push(Job {
                ticket,
                work: (!*accepted).then(|| job.work.clone()),
                interrupted: job.interrupted,
                overdue: job.overdue,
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
        let Some(job) = self.jobs.remove(&ticket) else { return };
        if let Place::With { worker, .. } = job.place {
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
        for job in self.jobs.values_mut() {
            if let Place::With { asking, .. } = &mut job.place {
                *asking = false;
            }
        }
    }

    pub(super) fn next_deadline(&self, now: Duration) -> Option<Duration> {
        let due = self.jobs.values().filter_map(|job| match job.place {
            Place::Waiting { not_before, .. } if not_before > now => Some(not_before),
            Place::Waiting { .. } => {
                self.stranded.get(&job.sender.op).map(|since| since.saturating_add(self.patience))
            }
            Place::With { .. } => None,
        });
        due.chain(self.router.next_deadline(now)).min()
    }
}
