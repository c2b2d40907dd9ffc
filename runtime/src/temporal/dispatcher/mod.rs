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
use super::names::{Card, WorkerId};
use super::route::{Choice, Router};
use super::wire::{Done, Job, MAX_REPLY, Order, Stops, Ticket, Work, weight_of};
use crate::model::duration::Rounded;

/// Jobs on workers at once.
const MAX_OUT: usize = 4_000;
/// Requests under way. Temporal stalls a run that has 2,000 pending activities.
const MAX_OPEN: usize = 1_000;
/// The jobs in one request, and the weight of their elements.
const MAX_BATCH: (usize, usize) = (512, 256_000);
/// Quick items queue on a worker, up to this much work for each slot, so that it does not idle
/// during a round trip.
const PREFETCH: Duration = Duration::from_millis(400);
const MAX_DEPTH: u32 = 256;
/// No worker is too busy for a job of this depth.
const ANY_DEPTH: u32 = 100_000;

/// What an answer may take: so much, and so much more for each job. Answers that arrive all at once
/// must not fill a history, so these allowances together stay under 20 MB.
const ALLOWANCE: (usize, usize) = (8_000, 400);
/// The first few requests under way get so much on top, which saves most replies a second request.
const FIRST_FEW: (usize, usize) = (16, 256_000);
/// How many replies that are over their allowance are fetched at once.
const MAX_BULKY: usize = 3;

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
    /// Its worker has more to say of it than the last request allowed.
    is_bulky: bool,
    dispatches: Sends,
    results: Sends,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Place {
    /// Until [`Dispatcher::release`].
    Held,
    Waiting {
        not_before: Duration,
    },
    /// `in_doubt`: the last request got no answer.
    With {
        worker: WorkerId,
        accepted: bool,
        asking: bool,
        in_doubt: bool,
    },
}

impl PendingJob {
    fn is_due(&self, now: Duration) -> bool {
        matches!(self.place, Place::Waiting { not_before } if not_before <= now)
    }

    /// A source or a reader lasts as long as its stream, and would keep the stages from the slot.
    fn takes_slot(&self) -> bool {
        self.work.stream().is_none()
    }

    /// A chore or a reply may be bulky, and a source or a reader is asked about in its own time.
    fn travels_alone(&self) -> bool {
        !matches!(self.work, Work::Attempt(_)) || !self.takes_slot() || self.is_bulky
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
    /// See [`Request`](super::wire::Request) for these three.
    pub(super) received: Vec<Ticket>,
    pub(super) allowance: usize,
    pub(super) is_urgent: bool,
    /// Its items are known to take long.
    pub(super) is_slow: bool,
}

/// News of a job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Arrival {
    /// With how often it was lost before.
    Done(Done, u32),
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
    /// Those of them that are with no worker.
    waiting: BTreeSet<Ticket>,
    /// Those that are held, and must have a slot as soon as they are released.
    held: BTreeSet<Ticket>,
    /// Those whose bulky replies are being fetched.
    fetching: BTreeSet<Ticket>,
    next_ticket: Ticket,
    /// For each worker, the jobs that it has not been told have arrived.
    received: BTreeMap<WorkerId, Vec<Ticket>>,
    /// For each fan-out, the workers that have its inputs.
    has_arguments: BTreeMap<u32, BTreeSet<WorkerId>>,
    /// For each fan-out, how long its items have been taking.
    paces: BTreeMap<u32, Duration>,
    stops: BTreeMap<WorkerId, Stops>,
    arrivals: VecDeque<(Ticket, Arrival)>,
    notes: Vec<Note>,
    tallies: BTreeMap<String, WorkerReport>,
    /// The last request for the list of workers has failed, and the user was told.
    is_unlisted: bool,
    /// The run cannot move to another history, so this is never part of a saved state.
    #[serde(skip)]
    is_history_full: bool,
}

impl Dispatcher {
    pub(super) fn new(router: Router, faults: WireFaults, patience: Duration) -> Self {
        Self {
            router,
            faults,
            patience,
            stranded: BTreeMap::new(),
            jobs: BTreeMap::new(),
            waiting: BTreeSet::new(),
            held: BTreeSet::new(),
            fetching: BTreeSet::new(),
            next_ticket: 0,
            received: BTreeMap::new(),
            has_arguments: BTreeMap::new(),
            paces: BTreeMap::new(),
            stops: BTreeMap::new(),
            arrivals: VecDeque::new(),
            notes: Vec::new(),
            tallies: BTreeMap::new(),
            is_unlisted: false,
            is_history_full: false,
        }
    }

    /// Whether to take on another attempt. One waits here at most while all workers are busy, so
    /// that the engine's starts stay close to the real ones.
    pub(super) fn has_room(&self, now: Duration) -> bool {
        let ready = |ticket: &Ticket| self.jobs[ticket].is_due(now);
        let none_waits = self.held.is_empty() && !self.waiting.iter().rev().any(ready);
        self.jobs.len() < MAX_OUT && (none_waits || self.router.free_slots(now) > self.held.len())
    }

    /// Takes on a job that is not to go out yet.
    pub(super) fn hold(&mut self, sender: Sender, work: Work) -> Ticket {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        let job = PendingJob {
            sender,
            work,
            place: Place::Held,
            losses: 0,
            lost_by: None,
            interrupted: false,
            overdue: false,
            is_bulky: false,
            dispatches: Sends::default(),
            results: Sends::default(),
        };
        self.jobs.insert(ticket, job);
        self.held.extend(sender.punctual.then_some(ticket));
        ticket
    }

    /// It may have been stopped meanwhile.
    pub(super) fn release(&mut self, ticket: Ticket, now: Duration) {
        let Some(job) = self.jobs.get_mut(&ticket) else { return };
        job.place = Place::Waiting { not_before: now };
        self.held.remove(&ticket);
        self.waiting.insert(ticket);
        self.place(ticket, now);
    }

    /// Stops a job. It still ends in an arrival, and is never delivered again.
    pub(super) fn interrupt(&mut self, ticket: Ticket) {
        let Some(job) = self.jobs.get_mut(&ticket) else { return };
        match &job.place {
            Place::Held | Place::Waiting { .. } => self.finish(ticket, Arrival::Interrupted),
            Place::With { worker, .. } => {
                job.interrupted = true;
                self.stops.entry(worker.clone()).or_default().interrupt.push(ticket);
                self.drop_unless_wanted(ticket);
            }
        }
    }

    /// Gives up on a job. No arrival follows.
    pub(super) fn abandon(&mut self, ticket: Ticket) {
        if let Some(worker) = self.remove(ticket) {
            self.stops.entry(worker).or_default().forget.push(ticket);
        }
    }

    /// Gives the worker that had the job.
    fn remove(&mut self, ticket: Ticket) -> Option<WorkerId> {
        let job = self.jobs.remove(&ticket)?;
        self.waiting.remove(&ticket);
        self.held.remove(&ticket);
        self.fetching.remove(&ticket);
        let takes_slot = job.takes_slot();
        let Place::With { worker, .. } = job.place else { return None };
        if takes_slot {
            self.router.release(&worker);
        }
        Some(worker)
    }

    /// Asks about a job anew, without waiting for the request under way.
    pub(super) fn ask_again(&mut self, ticket: Ticket) {
        if let Some(PendingJob { place: Place::With { asking, .. }, .. }) =
            self.jobs.get_mut(&ticket)
        {
            *asking = false;
            self.fetching.remove(&ticket);
        }
    }

    /// The node has settled, so nothing more is remembered of it.
    pub(super) fn forget_node(&mut self, node: u32) {
        self.has_arguments.remove(&node);
        self.paces.remove(&node);
    }

    /// Finds workers for the jobs that wait, oldest first.
    pub(super) fn route(&mut self, now: Duration) {
        for ticket in self.waiting.clone() {
            self.place(ticket, now);
        }
    }

    fn depth(&self, job: &PendingJob) -> u32 {
        match (&job.work, self.paces.get(&job.sender.node)) {
            _ if !job.takes_slot() => ANY_DEPTH,
            (Work::Attempt(_), Some(pace)) if !job.sender.punctual => {
                let queued = PREFETCH.as_micros() / pace.as_micros().max(1);
                u32::try_from(queued + 1).unwrap_or(MAX_DEPTH).min(MAX_DEPTH)
            }
            (Work::Attempt(_), _) => 1,
            // Chores take no slot on the worker, and what waits for one takes up the run's state.
            _ => ANY_DEPTH,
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
                if !job.takes_slot() {
                    self.router.release(&worker);
                }
                let (accepted, asking, in_doubt) = (false, false, false);
                job.place = Place::With { worker: worker.clone(), accepted, asking, in_doubt };
                self.waiting.remove(&ticket);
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

    /// The next request to send, while `open` are under way. Its end goes to [`Self::answered`] or
    /// [`Self::timed_out`].
    pub(super) fn poll_batch(&mut self, open: usize) -> Option<Batch> {
        if open >= MAX_OPEN {
            return None;
        }
        let (mut batch, mut weight) = (None::<Batch>, 0);
        for (&ticket, job) in &mut self.jobs {
            let (sender, is_alone, takes_slot) =
                (job.sender, job.travels_alone(), job.takes_slot());
            let Place::With { worker, accepted, asking: asking @ false, in_doubt } = &mut job.place
            else {
                continue;
            };
            let is_apart = |batch: &Batch| {
                is_alone || batch.worker != *worker || batch.sender.node != sender.node
            };
            if batch.as_ref().is_some_and(is_apart)
                || (job.is_bulky && self.fetching.len() >= MAX_BULKY)
            {
                continue;
            }
            let own: usize = job.work.elements().iter().filter(|_| !*accepted).map(weight_of).sum();
            weight += own;
            if batch.is_some() && own > 0 && weight > MAX_BATCH.1 {
                break;
            }
            let batch = batch.get_or_insert_with(|| Batch {
                worker: worker.clone(),
                sender,
                jobs: Vec::new(),
                items: Vec::new(),
                needs_arguments: false,
                received: self.received.remove(worker).unwrap_or_default(),
                allowance: match open < FIRST_FEW.0 || !takes_slot {
                    true => ALLOWANCE.0 + FIRST_FEW.1,
                    false => ALLOWANCE.0,
                },
                is_urgent: false,
                is_slow: self.paces.get(&sender.node).is_some_and(|&pace| pace > PREFETCH),
            });
            *asking = true;
            let has_arguments =
                self.has_arguments.get(&sender.node).is_some_and(|all| all.contains(worker));
            batch.needs_arguments |= !*accepted && !has_arguments && job.work.reads_inputs();
            batch.is_urgent |= *in_doubt;
            batch.allowance += ALLOWANCE.1;
            if job.is_bulky {
                self.fetching.insert(ticket);
                batch.allowance = MAX_REPLY;
            }
            batch.items.extend(job.work.item());
            batch.jobs.push(Job {
                ticket,
                work: (!*accepted).then(|| job.work.clone()),
                interrupted: job.interrupted,
                overdue: job.overdue,
            });
            if is_alone || batch.jobs.len() == MAX_BATCH.0 {
                break;
            }
        }
        batch
    }

    /// Takes the server's list of workers, or the reason why there is none.
    pub(super) fn listed(&mut self, cards: Result<Vec<Card>, String>, now: Duration) {
        let was_unlisted = mem::replace(&mut self.is_unlisted, cards.is_err());
        if let (Err(cause), false) = (&cards, was_unlisted) {
            self.notes.push(Note::Unlisted { cause: cause.clone() });
        }
        self.router.refreshed(cards.ok(), now);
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
        if self.jobs.contains_key(&ticket) {
            self.remove(ticket);
            self.arrivals.push_back((ticket, arrival));
        }
    }

    pub(super) fn tallies(&self) -> Vec<WorkerReport> {
        self.tallies.values().cloned().collect()
    }

    /// The requests under way belong to a history that has ended; all are to be sent again.
    pub(super) fn abandon_requests(&mut self, now: Duration) {
        self.router.abandon_questions(now);
        self.fetching.clear();
        for job in self.jobs.values_mut() {
            if let Place::With { asking, .. } = &mut job.place {
                *asking = false;
            }
        }
    }

    pub(super) fn next_deadline(&self, now: Duration) -> Option<Duration> {
        let due = self.waiting.iter().map(|ticket| &self.jobs[ticket]).filter_map(|job| match job
            .place
        {
            Place::Waiting { not_before, .. } if not_before > now => Some(not_before),
            Place::Waiting { .. } => {
                self.stranded.get(&job.sender.op).map(|since| since.saturating_add(self.patience))
            }
            Place::Held | Place::With { .. } => None,
        });
        due.chain(self.router.next_deadline(now)).min()
    }
}
