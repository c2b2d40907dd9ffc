//! Carries out the engine's commands, and tells it what has arrived from the workers.

use std::time::Duration;

use super::jobs::failure_of;
use super::journal::item_output;
use super::log::Logged;
use super::spec::time_at;
use super::state::{Driver, Purpose};
use crate::engine::{Closing, Command, Input, Outcome, Retry, Returned, Task, TaskId};
use crate::model::failure::Failure;
use crate::model::pool::Costs;

use crate::temporal::blob::Blob;
use crate::temporal::dispatcher::Arrival;
use crate::temporal::questions::Notice;
use crate::temporal::wire::{Done, Ending, Ticket};

impl Driver {
    pub(super) fn handle(&mut self, input: Input<Blob>) {
        self.engine.handle(time_at(self.now), input);
    }

    pub(super) fn obey(&mut self) {
        while let Some(command) = self.engine.poll_command() {
            match command {
                Command::Open(node) => self.recall(node),
                Command::LookUp(node) => self.look_up(node),
                Command::Save(node) => self.save(node),
                Command::Estimate => self.estimate(),
                Command::Resume(id) => {
                    let own = self.channels.values_mut().filter(|channel| channel.task.id == id);
                    own.for_each(|channel| channel.resume());
                }
                Command::Interrupt(id) => {
                    self.ticket_of(id).into_iter().for_each(|it| self.dispatcher.interrupt(it))
                }
                Command::Abandon(task) => {
                    if let Some(ticket) = self.ticket_of(task.id) {
                        self.purposes.remove(&ticket);
                        self.channels.remove(&ticket);
                        self.dispatcher.abandon(ticket);
                    }
                }
                Command::Close(node, closing) => {
                    let journal = self.journal.as_mut().filter(|_| closing == Closing::Output);
                    journal.map(|journal| journal.uncommitted.insert(node));
                    self.close(node);
                }
                Command::Settled(node, state) => {
                    self.tell(Notice::Settled(node, state));
                    self.settled(node);
                }
                Command::HurryStore => self.tell(Notice::Hurry),
                // A worker learns of a stop only when the attempt has to end.
                Command::Hurry(_) => {}
                // Pages are cut by their bytes here.
                Command::Pack(_) => {}
                Command::Wake(_) | Command::WakeRun(_) => unreachable!("a run here shares no pool"),
            }
        }
        for (_, happened) in self.engine.events().drain(..) {
            self.log.push(self.now, Logged::Happened(happened));
        }
        *self.engine.released() = Default::default();
    }

    fn ticket_of(&self, id: TaskId) -> Option<Ticket> {
        let is_it =
            |purpose: &Purpose| matches!(purpose, Purpose::Attempt(task, _) if task.id == id);
        self.purposes.iter().find(|(_, purpose)| is_it(purpose)).map(|(&ticket, _)| ticket)
    }

    pub(super) fn arrived(&mut self, ticket: Ticket, arrival: Arrival) {
        let purpose = match arrival {
            Arrival::Overdue => self.purposes.get(&ticket).cloned(),
            _ => {
                self.channels.remove(&ticket);
                self.purposes.remove(&ticket)
            }
        };
        match purpose {
            Some(Purpose::Attempt(task, limit)) => self.attempted(task, limit, arrival),
            Some(Purpose::Estimate(places)) => self.estimated(places, arrival),
            Some(Purpose::Open(node, looks_up)) => self.opened(node, looks_up, arrival),
            Some(Purpose::StorePage(node)) => self.page_stored(node, arrival),
            Some(Purpose::Close(node, shape)) => self.closed(node, shape, arrival),
            None => {}
        }
        self.obey();
    }

    fn attempted(&mut self, task @ Task { id, attempt }: Task, limit: Duration, arrival: Arrival) {
        let ending = match arrival {
            Arrival::Overdue => return self.handle(Input::TimedOut(id, limit)),
            Arrival::Done(Done::Attempted { ending, spent, has_read, shown, uses, .. }, losses) => {
                self.note_uses(attempt.node, uses);
                self.charge(task, spent, losses);
                if !shown.is_empty() {
                    self.handle(Input::Shown(id, shown));
                }
                if let Some(list) = self.list_read_by(attempt.node).filter(|_| has_read) {
                    self.engine.read_whole(id, list);
                }
                ending
            }
            other => Ending::Failure { failure: failure_of(other), retry: Retry::Never },
        };
        let mut tokens = self.tokens(task).into_iter();
        let mut output = |item| item_output(item, tokens.next().flatten());
        let outcome = match ending {
            Ending::Value { blob, truth } => {
                Outcome::Succeeded(Returned::Whole { value: blob, truth })
            }
            Ending::Item(item) => Outcome::Succeeded(Returned::Item(output(item))),
            Ending::Batch(all) => {
                Outcome::Succeeded(Returned::Batch(all.into_iter().map(output).collect()))
            }
            Ending::End => Outcome::Succeeded(Returned::End),
            Ending::Failure { failure, retry } => Outcome::Failed(failure.0, retry),
            Ending::TimedOut => {
                self.handle(Input::TimedOut(id, limit));
                Outcome::Failed(Failure::timeout(limit), Retry::Never)
            }
        };
        if matches!(outcome, Outcome::Failed(..)) && self.spec.faults.contains_key(&attempt.node) {
            self.tries.count(attempt);
        }
        let is_throttled = matches!(outcome, Outcome::Failed(_, Retry::Throttled(_)));
        let paused =
            (is_throttled && self.engine.is_running(id)).then(|| self.engine.estimate(id).0);
        self.engine.finish(time_at(self.now), id, outcome);
        paused.into_iter().for_each(|key| self.note_pause(attempt.node, key));
    }

    /// A worker that was lost may have paid for the attempt too, so each such delivery costs the estimate.
    fn charge(&mut self, Task { id, attempt }: Task, spent: Option<Costs>, losses: u32) {
        let mut spent = spent.unwrap_or_default();
        if losses > 0 && self.engine.is_running(id) {
            for (unit, amount) in self.engine.estimate(id).1.iter() {
                let is_told = spent.iter().any(|(told, _)| told == unit);
                spent.add(unit, amount * f64::from(losses + u32::from(!is_told)));
            }
        }
        if !spent.is_empty() && self.engine.is_running(id) {
            self.correct(id, attempt.node, &spent);
            self.handle(Input::Spent(id, spent));
        }
    }
}
