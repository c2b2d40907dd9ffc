//! Turns what the engine wants done into jobs for workers.

use std::time::Duration;

use super::spec::time_at;
use super::state::{Driver, Purpose};
use crate::engine::{Input, ItemId, Pick, Task};
use crate::exec::fault::{Injection, Injector};
use crate::model::edges::EdgeKind;
use crate::model::name::NodeIndex;
use crate::model::portable::Portable;

use crate::model::topology::Class;
use crate::temporal::dispatcher::{Arrival, Sender};
use crate::temporal::wire::{self, Done, Element, Elements, Order, Ticket, Wide, Work, weight_of};

/// The weight of the elements in one question about costs.
const MAX_ESTIMATED: usize = 256_000;

impl Driver {
    pub(super) fn post(&mut self, node: NodeIndex, work: Work, purpose: Purpose) -> Ticket {
        let ticket = self.hold_job(node, work, purpose);
        self.dispatcher.release(ticket, self.now);
        ticket
    }

    fn hold_job(&mut self, node: NodeIndex, work: Work, purpose: Purpose) -> Ticket {
        let node_spec = &self.spec.nodes[node.index()];
        let sender = Sender { node: node.0, op: node_spec.op, punctual: node_spec.is_punctual };
        let ticket = self.dispatcher.hold(sender, work);
        self.purposes.insert(ticket, purpose);
        ticket
    }

    pub(super) fn inputs(&self, node: NodeIndex) -> Vec<wire::Input> {
        let name = |node: NodeIndex| self.spec.nodes[node.index()].name.as_str();
        let inputs = self.engine.inputs(node).map(|input| match input {
            Ok(Some(output)) => wire::Input::Value(output.clone()),
            Ok(None) => wire::Input::Stream,
            Err(dep) => wire::Input::Failure(Portable(self.engine.failure(dep, &name))),
        });
        inputs.collect()
    }

    pub(super) fn elements(&self, node: NodeIndex, items: &[ItemId]) -> Elements {
        let mut elements = Vec::new();
        let Some(plan) = self.engine.stage(node) else { return elements };
        for &item in items {
            self.engine.picks(plan, item, |slot, pick| {
                elements.push(match pick {
                    Pick::At(position) => (slot, Element::At(position)),
                    Pick::Own(blob) => (slot, Element::Own(blob.clone())),
                });
            });
        }
        elements
    }

    /// Starts one attempt, if the engine has one and a worker may soon take it.
    pub(super) fn start_attempt(&mut self, class: Class) -> bool {
        let is_journal_behind = self.journal.as_ref().is_some_and(|it| it.is_behind(self.now));
        if !self.engine.may_start(class) || is_journal_behind || !self.dispatcher.has_room(self.now)
        {
            return false;
        }
        if let Some(id) = self.engine.poll_start(time_at(self.now), class) {
            let task @ Task { attempt, .. } = *self.engine.task(id);
            let (node, stream) = (attempt.node, self.stream_order(attempt.node));
            // Nothing shows how far a reader has come in a whole list.
            let default = match self.list_read_by(node) {
                Some(_) => Duration::MAX,
                None => self.spec.request_timeout,
            };
            let limit = self.engine.time_limit(node).unwrap_or(default);
            let injection = self.spec.faults.injection(self.tries.next(attempt));
            let order = Order {
                item: attempt.item,
                number: attempt.number,
                limit,
                elements: self.elements(node, self.engine.job(id).0),
                stream,
                injection: Some(injection).filter(|it| *it != Injection::default()),
                takes_lease: self.engine.topology().rules(node).lease,
                identity: self.identity(task).map(Wide::from),
                is_journalled: self.journal.is_some(),
            };
            let ticket = self.hold_job(node, Work::Attempt(order), Purpose::Attempt(task, limit));
            match self.is_reserved(task) {
                true => self.reserve(task, ticket),
                false => self.dispatcher.release(ticket, self.now),
            }
            if let Some(order) = stream {
                self.open_channel(ticket, task, order);
            }
        }
        self.obey();
        true
    }

    /// The whole list that `node` has a `Reader` of.
    pub(super) fn list_read_by(&self, node: NodeIndex) -> Option<NodeIndex> {
        let mut deps = self.engine.topology().deps.of(node).iter();
        deps.find(|edge| edge.kind == EdgeKind::Reader && !edge.streams).map(|edge| edge.node)
    }

    /// Asks for the engine's estimates, in as few jobs as their nodes and their weight allow.
    pub(super) fn estimate(&mut self) {
        let mut jobs = Vec::<(NodeIndex, usize, Vec<usize>, Vec<Elements>)>::new();
        for (place, (node, items)) in self.engine.estimating().enumerate() {
            let elements = self.elements(node, items);
            let weight = weight_of(&elements);
            match jobs.iter_mut().find(|job| job.0 == node && job.1 + weight <= MAX_ESTIMATED) {
                Some((_, total, places, all)) => {
                    *total += weight;
                    places.push(place);
                    all.push(elements);
                }
                None => jobs.push((node, weight, vec![place], vec![elements])),
            }
        }
        for (node, _, places, all) in jobs {
            self.post(node, Work::Estimate(all), Purpose::Estimate(places));
        }
    }

    pub(super) fn estimated(&mut self, places: Vec<usize>, arrival: Arrival) {
        let answers = match arrival {
            Arrival::Done(Done::Estimated(answers), _) => answers,
            other => vec![Err(failure_of(other)); places.len()],
        };
        self.estimates.extend(places.into_iter().zip(answers));
        if self.estimates.len() == self.engine.estimating().count() {
            let answers = std::mem::take(&mut self.estimates).into_values();
            self.handle(Input::Estimated(answers.map(|it| it.map_err(|why| why.0)).collect()));
        }
    }
}

pub(super) fn failure_of(arrival: Arrival) -> Portable {
    match arrival {
        Arrival::Done(Done::Failed(failure), _) => failure,
        Arrival::Undeliverable(why) => Portable::error(why),
        _ => Portable::error("its worker stopped it"),
    }
}
