//! Carries out the scheduler's commands, and tells it what has arrived from the workers.

use std::mem;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Driver;
use super::ledger::{Gathering, cancelled};
use super::log::Logged;
use super::spec::Output;
use crate::engine::{Command, Opened, Outcome, Task, TaskId, Verdict};
use crate::exec::fault::{Injection, Injector};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Origin};
use crate::model::time::Time;
use crate::model::topology::Class;
use crate::temporal::dispatcher::{Arrival, Sender};
use crate::temporal::portable::Portable;
use crate::temporal::wire::{Blob, Done, Ending, Order, Ticket, Work};

/// With a store, a fan-out's outcomes move there in pages of this weight.
const PAGE: usize = 128_000;
/// Without one, they must all fit into the message that puts them together.
const MAX_ITEM_RESULTS: usize = 1_500_000;
/// With a store, outputs move there whatever their size while the run holds more than this.
const MAX_HELD: usize = 400_000;
/// An output of this weight is no larger than its name in the store.
const TRIFLE: usize = 128;

/// What a job is for.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) enum Purpose {
    Attempt(Task, Duration),
    Open(NodeIndex),
    StorePage(NodeIndex),
    /// Gathering the output, or moving it to the store.
    Close(NodeIndex),
}

/// What the attempt that was just handed in came back with.
type Returned = Option<(TaskId, Result<Output, Portable>)>;

impl Driver {
    fn time(&self) -> Time {
        Time::from_epoch(self.now)
    }

    fn post(&mut self, node: NodeIndex, work: Work, purpose: Purpose) {
        let node_spec = &self.spec.nodes[node.index()];
        let sender = Sender { node: node.0, op: node_spec.op, punctual: node_spec.rate_limited };
        self.purposes.insert(self.dispatcher.post(sender, work, self.now), purpose);
    }

    /// Starts one attempt, if the scheduler has one and a worker may soon take it.
    pub(super) fn start_attempt(&mut self, class: Class) -> bool {
        if !self.scheduler.may_start(class) || !self.dispatcher.has_room(self.now) {
            return false;
        }
        if let Some(task) = self.scheduler.poll_start(self.time(), class, &mut self.pools) {
            let limit =
                self.scheduler.attempt_limit(task.node).unwrap_or(self.spec.request_timeout);
            let injection = self.spec.faults.injection(self.ledger.saved.counted_on(task));
            let injection = Some(injection).filter(|it| *it != Injection::default());
            let order = Order { item: task.item, number: task.number, limit, injection };
            self.post(task.node, Work::Attempt(order), Purpose::Attempt(task, limit));
        }
        self.obey(None);
        true
    }

    pub(super) fn obey(&mut self, mut returned: Returned) {
        while let Some(command) = self.scheduler.poll_command() {
            match command {
                Command::Ready(node) => self.log.push(self.now, Logged::Ready(node)),
                Command::FannedOut(node, items) => {
                    self.log.push(self.now, Logged::FannedOut(node, items));
                }
                Command::Started { task, queued, waited_for } => {
                    self.log.push(self.now, Logged::Started(task.into(), queued, waited_for));
                }
                Command::Open(node) => self.open(node),
                Command::Interrupt(id) => {
                    if let Some(ticket) = self.ticket_of(id) {
                        self.dispatcher.interrupt(ticket);
                    }
                }
                Command::Ended { task, verdict, took, retry_in } => {
                    let ending = match verdict {
                        Verdict::TimedOut(limit) => Err(Portable::from(&Failure::timeout(limit))),
                        Verdict::Cancelled => Err(cancelled()),
                        Verdict::Succeeded | Verdict::Failed => {
                            let own = returned.take_if(|(id, _)| *id == task.id);
                            own.map_or_else(
                                || Err(Portable::error("its result is lost")),
                                |own| own.1,
                            )
                        }
                    };
                    let failure = ending.as_ref().err().cloned();
                    if failure.is_some() && self.spec.faults.contains_key(&task.node) {
                        self.ledger.saved.count_failure(task);
                    }
                    self.log.push(self.now, Logged::Ended(task.into(), took, failure, retry_in));
                    self.ledger.ended(task, ending, retry_in.is_none());
                    self.make_room(task.node);
                }
                Command::Abandoned(task) => {
                    self.ledger.abandoned(task, self.spec.grace);
                    if let Some(ticket) = self.ticket_of(task.id) {
                        self.purposes.remove(&ticket);
                        self.dispatcher.abandon(ticket);
                    }
                }
                Command::Close(node) => self.close(node),
                Command::Settled(node, state) => self.settled(node, state),
            }
        }
        self.scheduler.take_released().for_each(|node| self.ledger.release(node));
    }

    fn ticket_of(&self, id: TaskId) -> Option<Ticket> {
        let is_it =
            |purpose: &Purpose| matches!(purpose, Purpose::Attempt(task, _) if task.id == id);
        self.purposes.iter().find(|(_, purpose)| is_it(purpose)).map(|(&ticket, _)| ticket)
    }

    fn open(&mut self, node: NodeIndex) {
        if !self.scheduler.is_opening(node) {
            return;
        }
        let fans_out = self.scheduler.topology().rules(node).fan_out.is_some();
        let saved = self.ledger.saved.outputs.remove(&node);
        let results = self.ledger.saved.item_results.remove(&node).unwrap_or_default();
        let provided = self.spec.nodes[node.index()].provided.take();
        let known = provided.map(|p| (p, Origin::Provided)).or(saved.map(|p| (p, Origin::Reused)));
        let answer = match known {
            Some((output, origin)) => {
                let truth = output.1;
                self.ledger.outputs.insert(node, output);
                self.ledger.origins.insert(node, origin);
                Opened::Done { truth }
            }
            None if fans_out => {
                self.ledger.gatherings.insert(node, Gathering::new(results.clone()));
                return self.post(node, Work::Open(results), Purpose::Open(node));
            }
            None => Opened::Run,
        };
        self.scheduler.opened(self.time(), node, answer, &mut self.pools);
    }

    /// Moves a fan-out's outcomes to the store, or fails it if there is none and they have outgrown
    /// a message.
    fn make_room(&mut self, node: NodeIndex) {
        let Some(gathering) = self.ledger.gatherings.get_mut(&node) else { return };
        if self.spec.run.store.is_some() && gathering.weight > PAGE {
            (gathering.weight, gathering.stashing) = (0, gathering.stashing + 1);
            let page = mem::take(&mut gathering.results.tail);
            self.post(node, Work::StorePage(page), Purpose::StorePage(node));
        } else if gathering.weight > MAX_ITEM_RESULTS {
            let why = "its items together are over the 1 MiB that may pass through Temporal; set a \
                       `store` (a shared folder or S3), with `use_server_to_server` on";
            self.spoil(node, Portable::error(why));
        }
    }

    fn spoil(&mut self, node: NodeIndex, why: Portable) {
        self.ledger.fail(node, why);
        self.scheduler.spoil(self.time(), node, &mut self.pools);
    }

    fn close(&mut self, node: NodeIndex) {
        let is_spoilt = self.ledger.reasons.contains_key(&node);
        if let Some(gathering) = self.ledger.gatherings.get_mut(&node).filter(|_| !is_spoilt) {
            gathering.closing = true;
            if gathering.stashing == 0 {
                gathering.conclude();
                let results = mem::take(&mut gathering.results);
                self.ledger.gatherings.remove(&node);
                self.post(node, Work::Close(results), Purpose::Close(node));
            }
            return;
        }
        let blob = self.ledger.outputs.get(&node).map(|output| &output.0);
        match blob.filter(|blob| self.spec.run.store.is_some() && blob.weight() > TRIFLE) {
            Some(blob) if self.ledger.weight() > MAX_HELD => {
                self.post(node, Work::StoreValue(blob.clone()), Purpose::Close(node));
            }
            _ => self.scheduler.closed(self.time(), node, !is_spoilt, &mut self.pools),
        }
    }

    fn settled(&mut self, node: NodeIndex, state: NodeState) {
        let origin = Origin::of(state, self.ledger.origins.get(&node));
        if state != NodeState::Succeeded {
            self.ledger.fell(node, state, &self.scheduler);
            let is_chore = |_: &Ticket, purpose: &mut Purpose| matches!(*purpose, Purpose::Open(own) if own == node);
            for (ticket, _) in self.purposes.extract_if(.., is_chore) {
                self.dispatcher.abandon(ticket);
            }
        }
        self.dispatcher.forget_node(node.0);
        self.log.push(self.now, Logged::Settled(node, state, origin));
    }

    pub(super) fn arrived(&mut self, ticket: Ticket, arrival: Arrival) {
        let purpose = match arrival {
            Arrival::Overdue => self.purposes.get(&ticket).copied(),
            _ => self.purposes.remove(&ticket),
        };
        match purpose {
            Some(Purpose::Attempt(task, limit)) => return self.attempted(task, limit, arrival),
            Some(Purpose::Open(node)) => self.opened(node, arrival),
            Some(Purpose::StorePage(node)) => self.stashed(node, made(arrival)),
            Some(Purpose::Close(node)) => self.closed(node, made(arrival)),
            None => {}
        }
        self.obey(None);
    }

    fn attempted(&mut self, task: Task, limit: Duration, arrival: Arrival) {
        let (now, fatal) = (self.time(), Outcome::Failed { retry: false, floor: Duration::ZERO });
        let (outcome, ending) = match arrival {
            Arrival::Overdue => {
                self.scheduler.timed_out(now, task.id, limit, &mut self.pools);
                return self.obey(None);
            }
            Arrival::Done(Done::Attempted { ending, .. }) => match ending {
                Ending::Value { blob, truth } => {
                    (Outcome::Succeeded { truth }, Ok(Output(blob, truth)))
                }
                Ending::Failure { failure, retry, floor } => {
                    (Outcome::Failed { retry, floor }, Err(failure))
                }
                Ending::TimedOut => {
                    self.scheduler.timed_out(now, task.id, limit, &mut self.pools);
                    (fatal, Err(cancelled()))
                }
            },
            other => (fatal, Err(failure_of(other))),
        };
        self.scheduler.finished(now, task.id, outcome, &mut self.pools);
        self.obey(Some((task.id, ending)));
    }

    fn opened(&mut self, node: NodeIndex, arrival: Arrival) {
        let answer = match (arrival, self.ledger.gatherings.get_mut(&node)) {
            (Arrival::Done(Done::Opened { total, reused, carried, page }), Some(gathering)) => {
                gathering.results.total = total;
                gathering.results.pages.extend(page);
                let [reused, carried] =
                    [reused, carried].map(|runs| runs.into_iter().flatten().collect());
                Opened::Items { total, reused, carried }
            }
            (other, _) => {
                self.ledger.fail(node, failure_of(other));
                Opened::Failed
            }
        };
        self.scheduler.opened(self.time(), node, answer, &mut self.pools);
    }

    fn stashed(&mut self, node: NodeIndex, page: Result<Blob, Portable>) {
        let Some(gathering) = self.ledger.gatherings.get_mut(&node) else {
            if let Some(results) = self.ledger.saved.item_results.get_mut(&node) {
                results.pages.extend(page);
            }
            return;
        };
        gathering.stashing -= 1;
        let closing = gathering.closing;
        match page {
            Ok(page) => gathering.results.pages.push(page),
            Err(why) => self.spoil(node, why),
        }
        if closing {
            self.close(node);
        }
    }

    fn closed(&mut self, node: NodeIndex, output: Result<Blob, Portable>) {
        let ok = output.is_ok();
        match output {
            Ok(blob) => drop(self.ledger.outputs.insert(node, Output(blob, false))),
            Err(why) => self.ledger.fail(node, why),
        }
        // Its weight may now be too much to hold.
        if ok {
            self.close(node);
        } else {
            self.scheduler.closed(self.time(), node, false, &mut self.pools);
        }
    }
}

fn made(arrival: Arrival) -> Result<Blob, Portable> {
    match arrival {
        Arrival::Done(Done::Made(blob)) => Ok(blob),
        other => Err(failure_of(other)),
    }
}

fn failure_of(arrival: Arrival) -> Portable {
    match arrival {
        Arrival::Done(Done::Failed(failure)) => failure,
        Arrival::Undeliverable(why) => Portable::error(why),
        _ => Portable::error("its worker stopped it"),
    }
}
