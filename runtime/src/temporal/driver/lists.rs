//! Lists that are held whole: opening them, moving their items to the store, and putting them together.

use std::mem;

use super::jobs::failure_of;
use super::spec::needs_shape;
use super::state::{Driver, Purpose};
use crate::engine::{Input, Known, ListFacts, Made, Opened};

use crate::model::name::NodeIndex;
use crate::model::portable::Portable;
use crate::model::record::Origin;
use crate::temporal::blob::Blob;
use crate::temporal::dispatcher::Arrival;
use crate::temporal::wire::{Done, List, Work};

/// With a store, a node's outcomes move there in pages of this weight.
const PAGE: usize = 128_000;
/// What a node that has failed may keep of them outside the store, for a restart.
const LAST_PAGE: usize = 2_000;

/// Without a store, they must all fit into the message that puts them together.
const MAX_ITEM_RESULTS: usize = 1_500_000;

/// With a store, outputs move there whatever their size while the run holds more than this.
const MAX_HELD: usize = 400_000;

/// An output of this weight is no larger than its name in the store.
const NAME_WEIGHT: usize = 128;

impl Driver {
    pub(super) fn open(&mut self, node: NodeIndex, looks_up: bool) {
        if !self.engine.is_opening(node) {
            return;
        }
        if let Some(plan) = self.engine.stage(node).filter(|plan| plan.is_over_lists()) {
            let is_limited = |dep| self.engine.topology().is_limited(node, dep);
            let limit = self.engine.limit().filter(|_| is_limited(plan.ties[0].dep));
            self.post(node, Work::Open { limit }, Purpose::Open(node, looks_up));
        } else {
            self.opened(
                node,
                looks_up,
                Arrival::Done(Done::Opened { lists: Vec::new(), page: None }, 0),
            );
        }
    }

    pub(super) fn opened(&mut self, node: NodeIndex, looks_up: bool, arrival: Arrival) {
        let facts = |List { length, failed }| {
            let failed = failed.into_iter().map(|(at, why)| (at, why.map(|why: Portable| why.0)));
            ListFacts { length, failed: failed.collect() }
        };
        let answer = match arrival {
            Arrival::Done(Done::Opened { lists, page }, _) => {
                Ok(Opened::Run { looks_up, lists: lists.into_iter().map(facts).collect(), page })
            }
            other => Err(failure_of(other).0),
        };
        if self.engine.stage(node).is_some_and(|plan| plan.is_collected) {
            self.pagings.entry(node).or_default();
        }
        self.handle(Input::Opened(node, answer));
    }

    /// Moves outcomes to the store, or fails their node if there is none and they have outgrown a message.
    pub(super) fn make_room(&mut self) {
        for node in Vec::from_iter(self.pagings.keys().copied()) {
            if self.pagings[&node].is_sent {
                continue;
            }
            if self.spec.run.store.is_some() {
                self.store_pages(node, PAGE);
            } else if self.weigh(node) > MAX_ITEM_RESULTS && self.pagings[&node].lost.is_none() {
                let why = "its items together are over the 1 MiB that may pass through Temporal; set \
                           a `store` (a shared folder or S3), with `use_server_to_server` on";
                self.lose_items(node, Portable::error(why));
            }
        }
    }

    /// The weight of a node's outcomes that are in no page.
    fn weigh(&mut self, node: NodeIndex) -> usize {
        let Some((paging, results)) = self.pagings.get_mut(&node).zip(self.engine.results(node))
        else {
            return 0;
        };
        if paging.weighed > results.tail.len() {
            (paging.weighed, paging.weight) = (0, 0);
        }
        paging.weight += results.tail[paging.weighed..].iter().map(weight).sum::<usize>();
        paging.weighed = results.tail.len();
        paging.weight
    }

    fn store_pages(&mut self, node: NodeIndex, from_weight: usize) {
        if self.weigh(node) < from_weight {
            return;
        }
        let mut outcomes = self.engine.take_page(node).into_iter().peekable();
        while outcomes.peek().is_some() {
            let (mut page, mut size) = (Vec::new(), 0);
            while let Some(outcome) = outcomes.next_if(|_| size < 2 * PAGE) {
                size += weight(&outcome);
                page.push(outcome);
            }
            self.post(node, Work::StorePage(page), Purpose::StorePage(node));
            let paging = self.pagings.entry(node).or_default();
            (paging.weighed, paging.weight, paging.storing) = (0, 0, paging.storing + 1);
        }
    }

    pub(super) fn page_stored(&mut self, node: NodeIndex, arrival: Arrival) {
        let paging = self.pagings.entry(node).or_default();
        paging.storing -= 1;
        let is_closing = paging.is_closing;
        match arrival {
            Arrival::Done(Done::Made(page, _), _) => {
                self.engine.results(node).into_iter().for_each(|it| it.pages.push(page.clone()))
            }
            other => self.lose_items(node, failure_of(other)),
        }
        if is_closing { self.close(node) } else { self.forget_pages(node) }
    }

    fn lose_items(&mut self, node: NodeIndex, why: Portable) {
        self.pagings.entry(node).or_default().lost = Some(why.clone());
        self.handle(Input::ItemsLost(node, why.0));
    }

    pub(super) fn close(&mut self, node: NodeIndex) {
        self.make_room();
        let Some(paging) = self.pagings.get_mut(&node) else {
            return self.hold(node, self.engine.output(node).cloned(), None);
        };
        paging.is_closing = paging.storing > 0;
        match paging.lost.clone() {
            _ if paging.is_closing => {}
            Some(why) => self.handle(Input::Closed(node, None, Err(why.0))),
            None => {
                // With a store they take little room, and a restart needs them if the store fails now.
                let has_store = self.spec.run.store.is_some();
                let results = self.engine.results(node);
                let results = if has_store { results.cloned() } else { results.map(mem::take) };
                let with_shape = needs_shape(self.engine.topology(), node);
                paging.is_sent = true;
                let work = Work::Close { results: results.unwrap_or_default(), with_shape };
                self.post(node, work, Purpose::Close(node, None));
            }
        }
    }

    /// `shape` is from an earlier step of closing the node.
    pub(super) fn closed(&mut self, node: NodeIndex, shape: Option<Vec<usize>>, arrival: Arrival) {
        match arrival {
            Arrival::Done(Done::Made(output, own), _) => {
                self.hold(node, Some(output), own.or(shape))
            }
            other => self.handle(Input::Closed(node, None, Err(failure_of(other).0))),
        }
    }

    /// Closes a node with this output, once the run has room for it.
    fn hold(&mut self, node: NodeIndex, output: Option<Blob>, shape: Option<Vec<usize>>) {
        let movable = output
            .as_ref()
            .filter(|blob| self.spec.run.store.is_some() && blob.weight() > NAME_WEIGHT);
        let others =
            || self.engine.outputs().filter(|&(own, _)| own != node).map(|(_, blob)| blob.weight());
        match movable.filter(|blob| blob.weight() + others().sum::<usize>() > MAX_HELD) {
            Some(blob) => {
                self.post(node, Work::StoreValue(blob.clone()), Purpose::Close(node, shape));
            }
            None => {
                let known = Known { shape, ..Known::new(output, false, Origin::Computed) };
                self.commit(node, known);
            }
        }
    }

    pub(super) fn settled(&mut self, node: NodeIndex) {
        let is_opening =
            |_: &_, purpose: &mut Purpose| matches!(*purpose, Purpose::Open(own, _) if own == node);
        for (ticket, _) in self.purposes.extract_if(.., is_opening) {
            self.dispatcher.abandon(ticket);
        }
        self.dispatcher.forget_node(node.0);
        // The run's result has to hold what all its failed nodes leave to a restart.
        if let Some(paging) = self.pagings.get_mut(&node).filter(|paging| paging.lost.is_none())
            && self.spec.run.store.is_some()
        {
            (paging.weighed, paging.weight) = (0, 0);
            self.store_pages(node, LAST_PAGE);
        }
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
}

/// About how much of a message an item's outcome takes.
fn weight((_, outcome): &(usize, Result<Made<Blob>, Portable>)) -> usize {
    let values = |made: &Made<Blob>| made.values().iter().map(Blob::weight).sum();
    24 + outcome.as_ref().map_or_else(Portable::weight, values)
}
