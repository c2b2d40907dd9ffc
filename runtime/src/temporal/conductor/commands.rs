//! Carries out the scheduler's commands, and tells it what has arrived from the workers.

use std::mem;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Conductor;
use super::ledger::{Gathering, cancelled};
use super::log::Happening;
use super::score::Product;
use crate::data::failure::Failure;
use crate::data::name::NodeId;
use crate::data::record::{NodeState, Origin};
use crate::data::time::Time;
use crate::data::topology::Class;
use crate::fault::{Injection, Injector};
use crate::schedule::{Command, Opened, Outcome, Task, TaskId, Verdict};
use crate::temporal::courier::{Arrival, Sender};
use crate::temporal::portable::Portable;
use crate::temporal::wire::{Blob, Done, Ending, Order, Ticket, Work};

/// With a store, a fan-out's outcomes move there in pages of this weight.
const PAGE: usize = 128_000;
/// Without one, they must all fit into the message that puts them together.
const MAX_HARVEST: usize = 1_500_000;
/// With a store, outputs move there whatever their size while the run holds more than this.
const MAX_HELD: usize = 400_000;
/// An output of this weight is no larger than its name in the store.
const TRIFLE: usize = 128;

/// What a job is for.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) enum Duty {
    Attempt(Task, Duration),
    Open(NodeId),
    Stash(NodeId),
    /// Gathering or shelving the output.
    Close(NodeId),
}

/// What the attempt that was just handed in came back with.
type Returned = Option<(TaskId, Result<Product, Portable>)>;

impl Conductor {
    fn time(&self) -> Time {
        Time::from_epoch(self.now)
    }

    fn post(&mut self, node: NodeId, work: Work, duty: Duty) {
        let part = &self.score.parts[node.index()];
        let sender = Sender { node: node.0, op: part.op, punctual: part.rate_limited };
        self.duties.insert(self.courier.post(sender, work, self.now), duty);
    }

    /// Starts one attempt, if the scheduler has one and a worker may soon take it.
    pub(super) fn start_attempt(&mut self, class: Class) -> bool {
        if !self.scheduler.may_start(class) || !self.courier.has_room(self.now) {
            return false;
        }
        if let Some(task) = self.scheduler.poll_start(self.time(), class, &mut self.pools) {
            let limit =
                self.scheduler.attempt_limit(task.node).unwrap_or(self.score.request_timeout);
            let injection =
                Some(self.score.faults.injection(task)).filter(|i| *i != Injection::default());
            let order = Order { item: task.item, number: task.number, limit, injection };
            self.post(task.node, Work::Attempt(order), Duty::Attempt(task, limit));
        }
        self.obey(None);
        true
    }

    pub(super) fn obey(&mut self, mut returned: Returned) {
        while let Some(command) = self.scheduler.poll_command() {
            match command {
                Command::Ready(node) => self.log.push(self.now, Happening::Ready(node)),
                Command::FannedOut(node, items) => {
                    self.log.push(self.now, Happening::FannedOut(node, items))
                }
                Command::Started { task, queued, waited_for } => {
                    self.log.push(self.now, Happening::Started(task.into(), queued, waited_for));
                }
                Command::Open(node) => self.open(node),
                Command::Interrupt(id) => {
                    if let Some(ticket) = self.ticket_of(id) {
                        self.courier.interrupt(ticket);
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
                    self.log.push(self.now, Happening::Ended(task.into(), took, failure, retry_in));
                    self.ledger.ended(task, ending, retry_in.is_none());
                    self.make_room(task.node);
                }
                Command::Abandoned(task) => {
                    self.ledger.abandoned(task, self.score.grace);
                    if let Some(ticket) = self.ticket_of(task.id) {
                        self.duties.remove(&ticket);
                        self.courier.abandon(ticket);
                    }
                }
                Command::Close(node) => self.close(node),
                Command::Settled(node, state) => self.settled(node, state),
                Command::Release(node) => self.ledger.release(node),
            }
        }
    }

    fn ticket_of(&self, id: TaskId) -> Option<Ticket> {
        let is_it = |duty: &Duty| matches!(duty, Duty::Attempt(task, _) if task.id == id);
        self.duties.iter().find(|(_, duty)| is_it(duty)).map(|(&ticket, _)| ticket)
    }

    fn open(&mut self, node: NodeId) {
        if !self.scheduler.is_opening(node) {
            return;
        }
        let fans_out = self.scheduler.topology().rules(node).fan_out.is_some();
        let saved = self.ledger.saved.products.remove(&node);
        let harvest = self.ledger.saved.harvests.remove(&node).unwrap_or_default();
        let provided = self.score.parts[node.index()].provided.take();
        let known = provided.map(|p| (p, Origin::Provided)).or(saved.map(|p| (p, Origin::Reused)));
        let answer = match known {
            Some((product, origin)) => {
                let truth = product.1;
                self.ledger.products.insert(node, product);
                self.ledger.origins.insert(node, origin);
                Opened::Done { truth }
            }
            None if fans_out => {
                self.ledger.gatherings.insert(node, Gathering::new(harvest.clone()));
                return self.post(node, Work::Open(harvest), Duty::Open(node));
            }
            None => Opened::Run,
        };
        self.scheduler.opened(self.time(), node, answer, &mut self.pools);
    }

    /// Moves a fan-out's outcomes to the store, or fails it if there is none and they have outgrown
    /// a message.
    fn make_room(&mut self, node: NodeId) {
        let Some(gathering) = self.ledger.gatherings.get_mut(&node) else { return };
        if self.score.run.store.is_some() && gathering.weight > PAGE {
            (gathering.weight, gathering.stashing) = (0, gathering.stashing + 1);
            let page = mem::take(&mut gathering.harvest.tail);
            self.post(node, Work::Stash(page), Duty::Stash(node));
        } else if gathering.weight > MAX_HARVEST {
            let why = "its items together are over the 1 MiB that may pass through Temporal; set a \
                       `store` (a shared folder or S3), with `use_server_to_server` on";
            self.spoil(node, Portable::error(why));
        }
    }

    fn spoil(&mut self, node: NodeId, why: Portable) {
        self.ledger.fail(node, why);
        self.scheduler.spoil(self.time(), node, &mut self.pools);
    }

    fn close(&mut self, node: NodeId) {
        let is_spoilt = self.ledger.falls.contains_key(&node);
        if let Some(gathering) = self.ledger.gatherings.get_mut(&node).filter(|_| !is_spoilt) {
            gathering.closing = true;
            if gathering.stashing == 0 {
                gathering.conclude();
                let harvest = mem::take(&mut gathering.harvest);
                self.ledger.gatherings.remove(&node);
                self.post(node, Work::Close(harvest), Duty::Close(node));
            }
            return;
        }
        let blob = self.ledger.products.get(&node).map(|product| &product.0);
        match blob.filter(|blob| self.score.run.store.is_some() && blob.weight() > TRIFLE) {
            Some(blob) if self.ledger.weight() > MAX_HELD => {
                self.post(node, Work::Shelve(blob.clone()), Duty::Close(node));
            }
            _ => self.scheduler.closed(self.time(), node, !is_spoilt, &mut self.pools),
        }
    }

    fn settled(&mut self, node: NodeId, state: NodeState) {
        let origin = self.ledger.origins.get(&node).copied().unwrap_or_default();
        if state != NodeState::Succeeded {
            self.ledger.fell(node, state, &self.scheduler);
            let is_chore =
                |_: &Ticket, duty: &mut Duty| matches!(*duty, Duty::Open(own) if own == node);
            for (ticket, _) in self.duties.extract_if(.., is_chore) {
                self.courier.abandon(ticket);
            }
        }
        self.courier.forget_node(node.0);
        self.log.push(self.now, Happening::Settled(node, state, origin));
    }

    pub(super) fn arrived(&mut self, ticket: Ticket, arrival: Arrival) {
        let duty = match arrival {
            Arrival::Overdue => self.duties.get(&ticket).copied(),
            _ => self.duties.remove(&ticket),
        };
        match duty {
            Some(Duty::Attempt(task, limit)) => return self.attempted(task, limit, arrival),
            Some(Duty::Open(node)) => self.opened(node, arrival),
            Some(Duty::Stash(node)) => self.stashed(node, made(arrival)),
            Some(Duty::Close(node)) => self.closed(node, made(arrival)),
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
                    (Outcome::Succeeded { truth }, Ok(Product(blob, truth)))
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

    fn opened(&mut self, node: NodeId, arrival: Arrival) {
        let answer = match (arrival, self.ledger.gatherings.get_mut(&node)) {
            (Arrival::Done(Done::Opened { total, reused, carried, page }), Some(gathering)) => {
                gathering.harvest.total = total;
                gathering.harvest.pages.extend(page);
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

    fn stashed(&mut self, node: NodeId, page: Result<Blob, Portable>) {
        let Some(gathering) = self.ledger.gatherings.get_mut(&node) else {
            if let Some(harvest) = self.ledger.saved.harvests.get_mut(&node) {
                harvest.pages.extend(page);
            }
            return;
        };
        gathering.stashing -= 1;
        let closing = gathering.closing;
        match page {
            Ok(page) => gathering.harvest.pages.push(page),
            Err(why) => self.spoil(node, why),
        }
        if closing {
            self.close(node);
        }
    }

    fn closed(&mut self, node: NodeId, output: Result<Blob, Portable>) {
        let ok = output.is_ok();
        match output {
            Ok(blob) => drop(self.ledger.products.insert(node, Product(blob, false))),
            Err(why) => self.ledger.fail(node, why),
        }
        // Its weight may now be too much to hold.
        if ok {
            self.close(node)
        } else {
            self.scheduler.closed(self.time(), node, false, &mut self.pools)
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
