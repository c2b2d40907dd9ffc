//! What becomes of jobs when their worker answers, or does not.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use super::{Arrival, Dispatcher, Note, PendingJob, Place, Sender, WorkerReport};
use crate::model::text::counted;
use crate::temporal::names::WorkerId;
use crate::temporal::wire::{Answer, Done, Reply, Ticket, Work};

impl Dispatcher {
    /// The job, if `worker` still holds it.
    fn held_by(&mut self, worker: &WorkerId, ticket: Ticket) -> Option<&mut PendingJob> {
        let job = self.jobs.get_mut(&ticket)?;
        matches!(&job.place, Place::With { worker: w, .. } if w == worker).then_some(job)
    }

    pub(in crate::temporal) fn answered(
        &mut self,
        worker: &WorkerId,
        asked: &[Ticket],
        answer: Answer,
        now: Duration,
    ) {
        let mut replies: BTreeMap<_, _> = answer.replies.into_iter().collect();
        let (kind_faults, mut dropped) = (self.faults.result, Vec::new());
        for &ticket in asked {
            self.fetching.remove(&ticket);
            let Some(job) = self.held_by(worker, ticket) else { continue };
            let losses = job.losses;
            let Sender { node, op, .. } = job.sender;
            let of_fan_out = job.work.is_of_fan_out();
            let reply = replies.remove(&ticket);
            let accepted =
                matches!(reply, None | Some(Reply::Done(_) | Reply::Overdue | Reply::Bulky));
            job.place =
                Place::With { worker: worker.clone(), accepted, asking: false, in_doubt: false };
            job.is_bulky = matches!(reply, Some(Reply::Bulky));
            match reply {
                Some(Reply::Bulky) => self.drop_unless_wanted(ticket),
                None | Some(Reply::Unknown) => {}
                Some(Reply::Done(_)) if kind_faults.strikes(&mut job.results, worker) => {
                    dropped.push(ticket);
                }
                Some(Reply::Done(done)) => {
                    if let Done::Attempted { took, .. } = done {
                        self.tally(worker).attempts += 1;
                        if of_fan_out {
                            let pace = self.paces.entry(node).or_insert(took);
                            *pace = took / 4 + *pace / 4 * 3;
                        }
                    }
                    self.received.entry(worker.clone()).or_default().push(ticket);
                    self.finish(ticket, Arrival::Done(done, losses));
                }
                Some(Reply::Overdue) => {
                    job.overdue = true;
                    self.arrivals.push_back((ticket, Arrival::Overdue));
                }
                Some(Reply::Interrupted) => self.finish(ticket, Arrival::Interrupted),
                Some(Reply::Draining) => {
                    self.router.draining(worker);
                    self.take_back(ticket, now);
                }
                Some(Reply::Unfit(why)) => {
                    self.router.unfit(worker, op, why);
                    self.take_back(ticket, now);
                }
            }
            let has_arguments = self.has_arguments.entry(node).or_default();
            if !accepted {
                has_arguments.remove(worker);
            } else if of_fan_out {
                has_arguments.insert(worker.clone());
            }
        }
        if dropped.is_empty() {
            self.router.answered(worker);
        } else {
            self.unanswered(worker, &dropped, "injected failure of a result", now);
        }
    }

    /// Leaves the bulky reply of an interrupted job unfetched, unless it is a lease, or a journal can keep it.
    pub(super) fn drop_unless_wanted(&mut self, ticket: Ticket) {
        let Some(job) = self.jobs.get(&ticket) else { return };
        let is_wanted = matches!(&job.work, Work::Attempt(order)
            if order.takes_lease || (order.is_journalled && !self.is_history_full));
        if job.is_bulky && job.interrupted && !is_wanted {
            self.finish(ticket, Arrival::Interrupted);
        }
    }

    /// What room the history has left is for leases and cleanups.
    pub(in crate::temporal) fn note_full_history(&mut self) {
        self.is_history_full = true;
        for ticket in Vec::from_iter(self.jobs.keys().copied()) {
            self.drop_unless_wanted(ticket);
        }
    }

    /// The worker did not take the request, or fell silent over it. An outage of the server looks the
    /// same, so its jobs are lost only if it misses the next request too.
    pub(in crate::temporal) fn timed_out(
        &mut self,
        worker: &WorkerId,
        asked: &[Ticket],
        cause: &str,
        now: Duration,
    ) {
        let mut lost = Vec::new();
        for &ticket in asked {
            self.fetching.remove(&ticket);
            if let Some(PendingJob { place: Place::With { asking, in_doubt, .. }, .. }) =
                self.held_by(worker, ticket)
            {
                *asking = false;
                lost.extend(mem::replace(in_doubt, true).then_some(ticket));
            }
        }
        self.unanswered(worker, &lost, cause, now);
    }

    /// The worker has failed to answer, and these of its jobs are lost.
    pub(super) fn unanswered(
        &mut self,
        worker: &WorkerId,
        asked: &[Ticket],
        cause: &str,
        now: Duration,
    ) {
        let mut jobs = 0;
        for &ticket in asked {
            let Some(job) = self.held_by(worker, ticket) else { continue };
            job.losses = job.losses.saturating_add(1);
            job.lost_by = Some(worker.clone());
            let losses = job.losses;
            jobs += 1;
            match self.router.rules().redelivery_wait(losses) {
                Some(wait) => self.take_back(ticket, now.saturating_add(wait)),
                None => {
                    let tries = counted(losses as usize, "time");
                    let why = format!(
                        "it was lost {tries}, last by the worker `{worker}` ({cause}), and \
                         `max_retries` allows no more"
                    );
                    self.stops.entry(worker.clone()).or_default().forget.push(ticket);
                    self.finish(ticket, Arrival::Undeliverable(why));
                }
            }
        }
        let ban = self.router.silent(worker, now);
        let tally = self.tally(worker);
        tally.lost += jobs;
        tally.bans += u32::from(ban.is_some());
        if jobs > 0 || ban.is_some() {
            self.notes.push(Note::Silent { worker: worker.clone(), cause: cause.to_owned(), ban });
        }
    }

    fn take_back(&mut self, ticket: Ticket, not_before: Duration) {
        let Some(job) = self.jobs.get_mut(&ticket) else { return };
        if job.interrupted || job.overdue {
            return self.finish(ticket, Arrival::Interrupted);
        }
        job.is_bulky = false;
        self.waiting.insert(ticket);
        if let Place::With { worker, .. } =
            mem::replace(&mut job.place, Place::Waiting { not_before })
            && job.takes_slot()
        {
            self.router.release(&worker);
        }
    }

    fn tally(&mut self, worker: &WorkerId) -> &mut WorkerReport {
        self.tallies.entry(worker.to_string()).or_insert_with_key(|name| WorkerReport::new(name))
    }
}
