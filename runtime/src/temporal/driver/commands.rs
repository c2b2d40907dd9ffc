//! Carries out the engine's commands, and tells it what has arrived from the workers.

use std::mem;
use std::time::Duration;

use super::log::Logged;
use super::state::{Driver, Purpose};
use crate::engine::{
    Command, Input, ItemOutput, Known, ListFacts, Made, Opened, Outcome, Retry, Returned, Task,
    TaskId,
};
use crate::exec::fault::{Injection, Injector};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::portable::Portable;
use crate::model::record::Origin;
use crate::model::time::Time;
use crate::model::topology::Class;
use crate::temporal::dispatcher::{Arrival, Sender};
use crate::temporal::wire::{Blob, Done, Ending, Order, Ticket, Work};

/// With a store, a fan-out's outcomes move there in pages of this weight.
const PAGE: usize = 128_000;

/// Without one, they must all fit into the message that puts them together.
const MAX_ITEM_RESULTS: usize = 1_500_000;

/// With a store, outputs move there whatever their size while the run holds more than this.
const MAX_HELD: usize = 400_000;

/// An output of this weight is no larger than its name in the store.
const NAME_WEIGHT: usize = 128;

impl Driver {
    pub(super) fn handle(&mut self, input: Input<Blob>) {
        self.engine.handle(Time::from_epoch(self.now), input);
    }

    fn post(&mut self, node: NodeIndex, work: Work, purpose: Purpose) {
        let node_spec = &self.spec.nodes[node.index()];
        let sender = Sender { node: node.0, op: node_spec.op, punctual: node_spec.rate_limited };
        self.purposes.insert(self.dispatcher.post(sender, work, self.now), purpose);
    }

    /// Starts one attempt, if the engine has one and a worker may soon take it.
    pub(super) fn start_attempt(&mut self, class: Class) -> bool {
        if !self.engine.may_start(class) || !self.dispatcher.has_room(self.now) {
            return false;
        }
        if let Some(task @ Task { attempt, .. }) =
            self.engine.poll_start(Time::from_epoch(self.now), class)
        {
            let limit = self.engine.time_limit(attempt.node).unwrap_or(self.spec.request_timeout);
            let injection = self.spec.faults.injection(self.tries.next(attempt));
            let injection = Some(injection).filter(|it| *it != Injection::default());
            let takes_lease = self.engine.topology().rules(attempt.node).lease;
            let order =
                Order { item: attempt.item, number: attempt.number, limit, injection, takes_lease };
            self.post(attempt.node, Work::Attempt(order), Purpose::Attempt(task, limit));
        }
        self.obey();
        true
    }

    pub(super) fn obey(&mut self) {
        while let Some(command) = self.engine.poll_command() {
            match command {
                Command::Emit(happened) => self.log.push(self.now, Logged::Happened(happened)),
                Command::Open(node) => self.open(node),
                Command::Interrupt(id) => {
                    self.ticket_of(id).into_iter().for_each(|it| self.dispatcher.interrupt(it))
                }
                Command::Abandon(task) => {
                    if let Some(ticket) = self.ticket_of(task.id) {
                        self.purposes.remove(&ticket);
                        self.dispatcher.abandon(ticket);
                    }
                }
                Command::Close(node, _) => self.close(node),
                Command::Settled(node, _) => self.settled(node),
                // A worker learns of a stop only when the attempt has to end.
                Command::Hurry(_) | Command::HurryStore => {}
                Command::LookUp(_) | Command::Save(_) | Command::Wake(_) | Command::WakeRun(_) => {
                    unreachable!("a run here has no journal, and shares no pool")
                }
                Command::Estimate | Command::Resume(_) => {
                    unreachable!("such a workflow is refused before the run")
                }
            }
        }
        *self.engine.released() = Default::default();
    }

    fn ticket_of(&self, id: TaskId) -> Option<Ticket> {
        let is_it =
            |purpose: &Purpose| matches!(purpose, Purpose::Attempt(task, _) if task.id == id);
        self.purposes.iter().find(|(_, purpose)| is_it(purpose)).map(|(&ticket, _)| ticket)
    }

    fn open(&mut self, node: NodeIndex) {
        if self.engine.stage(node).is_none() {
            self.handle(Input::Opened(
                node,
                Ok(Opened::Run { looks_up: false, lists: Vec::new(), page: None }),
            ));
        } else if self.engine.is_opening(node) {
            self.post(node, Work::Open, Purpose::Open(node));
        }
    }

    /// Moves a fan-out's outcomes to the store, or fails it if there is none and they have outgrown a
    /// message. `added` is at least what they have gained.
    fn make_room(&mut self, node: NodeIndex, added: usize) {
        let limit = if self.spec.run.store.is_some() { PAGE } else { MAX_ITEM_RESULTS };
        let Some(paging) = self.pagings.get_mut(&node) else { return };
        paging.weight += added;
        if paging.weight <= limit {
            return;
        }
        let outcomes = self.engine.results(node).into_iter().flat_map(|results| &results.tail);
        paging.weight = outcomes
            .map(|(_, outcome)| weight(outcome.as_ref().map(|made| &made.values()[0])))
            .sum();
        if self.spec.run.store.is_some() && paging.weight > PAGE / 2 {
            (paging.weight, paging.storing) = (0, paging.storing + 1);
            let page = self.engine.take_page(node);
            self.post(node, Work::StorePage(page), Purpose::StorePage(node));
        } else if paging.weight > limit {
            let why = "its items together are over the 1 MiB that may pass through Temporal; set a \
                       `store` (a shared folder or S3), with `use_server_to_server` on";
            self.lose_items(node, Portable::error(why));
        }
    }

    fn lose_items(&mut self, node: NodeIndex, why: Portable) {
        self.pagings.entry(node).or_default().lost = Some(why.clone());
        self.handle(Input::ItemsLost(node, why.0));
    }

    fn close(&mut self, node: NodeIndex) {
        let Some(paging) = self.pagings.get_mut(&node) else {
            return self.hold(node, self.engine.output(node).cloned());
        };
        paging.is_closing = paging.storing > 0;
        match paging.lost.clone() {
            _ if paging.is_closing => {}
            Some(why) => self.handle(Input::Closed(node, None, Err(why.0))),
            None => {
                let results = self.engine.results(node).map(mem::take).unwrap_or_default();
                self.post(node, Work::Close(results), Purpose::Close(node));
            }
        }
    }

    /// Closes a node with this output, once the run has room for it.
    fn hold(&mut self, node: NodeIndex, output: Option<Blob>) {
        let movable = output
            .as_ref()
            .filter(|blob| self.spec.run.store.is_some() && blob.weight() > NAME_WEIGHT);
        let others =
            || self.engine.outputs().filter(|&(own, _)| own != node).map(|(_, blob)| blob.weight());
        match movable.filter(|blob| blob.weight() + others().sum::<usize>() > MAX_HELD) {
            Some(blob) => self.post(node, Work::StoreValue(blob.clone()), Purpose::Close(node)),
            None => self.handle(Input::Closed(
                node,
                Some(Known::new(output, false, Origin::Computed)),
                Ok(()),
            )),
        }
    }

    fn settled(&mut self, node: NodeIndex) {
        let is_opening = |_: &Ticket, purpose: &mut Purpose| matches!(*purpose, Purpose::Open(own) if own == node);
        for (ticket, _) in self.purposes.extract_if(.., is_opening) {
            self.dispatcher.abandon(ticket);
        }
        self.dispatcher.forget_node(node.0);
        self.forget_pages(node);
    }

    /// Call it when a node has settled or a page has arrived. A restart must not count on a page that is lost.
    fn forget_pages(&mut self, node: NodeIndex) {
        let is_over = self.engine.has_settled(node)
            && self.pagings.get(&node).is_some_and(|it| it.storing == 0);
        if is_over && self.pagings.remove(&node).is_some_and(|paging| paging.lost.is_some()) {
            self.engine.results(node).map(mem::take);
        }
    }

    pub(super) fn arrived(&mut self, ticket: Ticket, arrival: Arrival) {
        let purpose = match arrival {
            Arrival::Overdue => self.purposes.get(&ticket).copied(),
            _ => self.purposes.remove(&ticket),
        };
        match purpose {
            Some(Purpose::Attempt(task, limit)) => self.attempted(task, limit, arrival),
            Some(Purpose::Open(node)) => self.opened(node, arrival),
            Some(Purpose::StorePage(node)) => self.page_stored(node, made(arrival)),
            Some(Purpose::Close(node)) => match made(arrival) {
                Ok(output) => self.hold(node, Some(output)),
                Err(why) => self.handle(Input::Closed(node, None, Err(why.0))),
            },
            None => {}
        }
        self.obey();
    }

    fn attempted(&mut self, Task { id, attempt }: Task, limit: Duration, arrival: Arrival) {
        let ending = match arrival {
            Arrival::Overdue => None,
            Arrival::Done(Done::Attempted { ending, spent, .. }) => {
                spent.into_iter().for_each(|spent| self.handle(Input::Spent(id, spent)));
                Some(ending)
            }
            other => Some(Ending::Failure { failure: failure_of(other), retry: Retry::Never }),
        };
        if !matches!(ending, Some(Ending::Value { .. }))
            && self.spec.faults.contains_key(&attempt.node)
            && ending.is_some()
        {
            self.tries.count(attempt);
        }
        let (added, outcome) = match ending {
            None => return self.handle(Input::TimedOut(id, limit)),
            Some(Ending::Value { blob, truth }) if attempt.item.is_none() => {
                (0, Outcome::Succeeded(Returned::Whole { value: blob, truth }))
            }
            Some(Ending::Value { blob, .. }) => (
                weight(Ok(&blob)),
                Outcome::Succeeded(Returned::Item(ItemOutput {
                    made: Made::One(blob),
                    record: None,
                })),
            ),
            Some(Ending::Failure { failure, retry }) => {
                (weight(Err(&failure)), Outcome::Failed(failure.0, retry))
            }
            Some(Ending::TimedOut) => {
                self.handle(Input::TimedOut(id, limit));
                let failure = Portable(Failure::timeout(limit));
                (weight(Err(&failure)), Outcome::Failed(failure.0, Retry::Never))
            }
        };
        self.handle(Input::Finished(id, outcome));
        self.make_room(attempt.node, added);
    }

    fn opened(&mut self, node: NodeIndex, arrival: Arrival) {
        let answer = match arrival {
            Arrival::Done(Done::Opened { total, carried, page }) => {
                let failed = carried.iter().map(|positions| (positions, None)).collect();
                Ok(Opened::Run {
                    looks_up: false,
                    lists: vec![ListFacts { length: total, failed }],
                    page,
                })
            }
            other => Err(failure_of(other).0),
        };
        self.pagings.entry(node).or_default();
        self.handle(Input::Opened(node, answer));
    }

    fn page_stored(&mut self, node: NodeIndex, page: Result<Blob, Portable>) {
        let paging = self.pagings.entry(node).or_default();
        paging.storing -= 1;
        let is_closing = paging.is_closing;
        match page {
            Ok(page) => {
                self.engine.results(node).into_iter().for_each(|it| it.pages.push(page.clone()))
            }
            Err(why) => self.lose_items(node, why),
        }
        if is_closing { self.close(node) } else { self.forget_pages(node) }
    }
}

/// About how much of a message an item's outcome takes.
fn weight(outcome: Result<&Blob, &Portable>) -> usize {
    20 + outcome.map_or_else(Portable::weight, Blob::weight)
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
