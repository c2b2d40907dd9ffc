//! Sources and readers: attempts that give or take items, and are parked while they wait on their stream.

use super::items::work_of;
use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::protocol::{Command, Read, TaskId};
use crate::engine::results::Made;
use crate::engine::state::{Cell, Due, Fate, ItemId, Verdict};
use crate::model::failure::Failure;
use crate::model::flow::Reach;
use crate::model::portable::Portable;
use crate::model::record::NodeState;
use crate::model::time::Time;

impl<V: Clone, P: Pools> Step<'_, V, P> {
    fn stage_of_attempt(&self, id: TaskId) -> Option<u32> {
        self.rules(self.state.running.get(id)?.job.node).stage
    }

    /// A source has given an item. It is taken even from one that should have stopped: it may be a lease.
    pub(crate) fn yielded(&mut self, id: TaskId, item: Result<V, Failure>) {
        let source = self.stage_of_attempt(id).filter(|&stage| {
            self.state.stages[stage as usize].has_job
                && (self.rules(self.plan(stage).node).lease || !self.state.has_given_enough(stage))
        });
        let Some((stage, flow)) = source.and_then(|stage| Some((stage, self.plan(stage).feeds?)))
        else {
            let released = &mut self.state.ledger.released;
            return item.map_or_else(
                |failure| released.failures.push(failure),
                |value| released.values.push(value),
            );
        };
        let attempt = &mut self.state.running[id];
        attempt.has_flowed = true;
        let (is_open, is_collected) = (attempt.fate == Fate::Open, self.plan(stage).is_collected);
        let own = self.state.stage(stage);
        let position = own.counts.total;
        own.counts.total += 1;
        own.uncollected += usize::from(is_collected);
        match item.map_err(Portable) {
            Ok(value) => {
                own.counts.succeeded += 1;
                self.add_item(flow, position, Cell::Made(Made::One(value)));
            }
            Err(failure) => {
                let item = self.add_item(flow, position, Cell::Failed(failure.clone()));
                self.count_failure(stage, item, 1, &failure);
                self.halt_if_too_many_failed(stage);
            }
        }
        if is_open && self.rules(self.plan(stage).node).policy.timeout.is_some() {
            self.start_clock(id);
        }
        self.state.review_later(stage);
    }

    fn has_room(&self, stage: u32) -> bool {
        let is_open =
            |flow: u32| self.state.under_way[flow as usize] < self.state.windows[flow as usize];
        self.plan(stage).feeds.is_some_and(is_open)
    }

    /// Whether a source may be asked for its next item. If not, it is parked.
    pub(crate) fn may_pull(&mut self, id: TaskId) -> bool {
        let Some(stage) = self.stage_of_attempt(id) else { return false };
        let attempt = &self.state.running[id];
        let rules = self.rules(attempt.job.node);
        match attempt.fate {
            Fate::Open => {}
            // It was spared for the item that it has now given.
            Fate::Spared(Verdict::Cancelled) => {
                self.interrupt(id, Verdict::Cancelled);
                return false;
            }
            Fate::Spared(_) | Fate::Decided(_) => return false,
        }
        if self.state.has_given_enough(stage) {
            return false;
        }
        // Later stages are served first, so it gives up a scarce slot after each item.
        let is_in_the_way = !rules.pools.is_empty()
            || (self.state.free_workers(rules.class) == 0 && self.state.queues.has_turns());
        if attempt.holds_slots && self.has_room(stage) && !(attempt.has_pulled && is_in_the_way) {
            self.state.running[id].has_pulled = true;
            return true;
        }
        self.state.running[id].awaits_room = true;
        self.set_timer(id, Time::NEVER);
        self.free_slots(id);
        self.state.review_later(stage);
        false
    }

    /// The item that a reader would get next, be it a failure to pass over.
    pub(super) fn next_to_read(&self, stage: u32) -> Option<ItemId> {
        let (plan, own) = (self.plan(stage), &self.state.stages[stage as usize]);
        let next = if self.keeps_order(plan) { own.in_order.front() } else { own.ready.front() };
        next.copied().filter(|&item| {
            matches!(self.state.trees.cell(item, work_of(plan).column), Cell::Active(_))
        })
    }

    pub(crate) fn has_item_for(&self, id: TaskId) -> bool {
        self.stage_of_attempt(id).is_some_and(|stage| self.next_to_read(stage).is_some())
    }

    /// How a reader's stream has ended, if it has.
    fn end_of_stream(&self, stage: u32) -> Option<Read<V>> {
        let (node, own) = (self.plan(stage).node, &self.state.stages[stage as usize]);
        match self.state.nodes[node.index()].halt.map(|halt| halt.state) {
            Some(NodeState::UpstreamFailed) => self.blocker(node).map(Read::Failed),
            Some(_) => Some(Read::Cancelled),
            None => (own.inflow == 0 && own.unfinished == 0).then_some(Read::End),
        }
    }

    /// A reader is through with its last item, and asks for the next.
    pub(crate) fn read(&mut self, id: TaskId) -> Read<V> {
        let is_open =
            self.state.running.get(id).is_some_and(|it| !matches!(it.fate, Fate::Decided(_)));
        let Some(stage) = self.stage_of_attempt(id).filter(|_| is_open) else {
            return Read::Cancelled;
        };
        let plan = self.plan(stage);
        let Some(Reach::Up { column, .. }) = plan.ties.first().map(|tie| &tie.reach) else {
            unreachable!("a reader works on the level of its stream")
        };
        if let Some(item) = self.state.stage(stage).lent.take() {
            self.finish_item(stage, item, Cell::Void);
        }
        while let Some(item) =
            self.next_to_read(stage).filter(|_| self.state.running[id].holds_slots)
        {
            let (keeps_order, own) = (self.keeps_order(plan), self.state.stage(stage));
            _ = if keeps_order { own.in_order.pop_front() } else { own.ready.pop_front() };
            if let Cell::Made(Made::One(value)) = self.state.trees.cell(item, *column) {
                let value = value.clone();
                let own = self.state.stage(stage);
                (own.lent, own.given) = (Some(item), own.given + 1);
                self.state.running[id].has_flowed = true;
                return Read::Item(value);
            }
            self.finish_item(stage, item, Cell::Void);
        }
        match self.end_of_stream(stage) {
            Some(Read::End) if !self.state.running[id].holds_slots => {}
            Some(end) => return end,
            None => {}
        }
        self.state.running[id].awaits_item = true;
        self.free_slots(id);
        self.state.review_later(stage);
        Read::Wait
    }

    /// Gives a parked attempt its slots again, or a turn for them, once it has what it waited for.
    pub(super) fn unpark_if_due(&mut self, stage: u32, id: TaskId) {
        let attempt = &self.state.running[id];
        let has_item = || self.next_to_read(stage).is_some() || self.end_of_stream(stage).is_some();
        let is_due =
            (attempt.awaits_item && has_item()) || (attempt.awaits_room && self.has_room(stage));
        if !is_due || attempt.children > 0 || matches!(attempt.fate, Fate::Decided(_)) {
            return;
        }
        debug_assert!(!attempt.holds_slots);
        let (node, key) = (attempt.job.node, attempt.job.key());
        let rules = self.rules(node);
        if !self.state.node(node).is_working() {
            return self.wake_without_slots(id);
        }
        let attempt = &mut self.state.running[id];
        (attempt.awaits_item, attempt.awaits_room) = (false, false);
        let free = self.state.free_workers(rules.class);
        if self.state.queues.has_due(node, key) {
            // It has asked again while it waits for its turn.
        } else if rules.pools.is_empty()
            && (free > 1 || (free == 1 && !self.state.queues.has_turns()))
        {
            self.state.running.workers[rules.class as usize] += 1;
            self.resume(id);
        } else {
            self.queue_due(node, key, Due::Parked(id));
        }
    }

    /// A parked attempt has its slots again.
    pub(super) fn resume(&mut self, id: TaskId) {
        let attempt = &mut self.state.running[id];
        (attempt.holds_slots, attempt.has_pulled) = (true, false);
        if attempt.timer == Time::NEVER && attempt.fate == Fate::Open {
            self.start_clock(id);
        }
        self.wake_without_slots(id);
    }

    pub(super) fn wake_without_slots(&mut self, id: TaskId) {
        let attempt = &mut self.state.running[id];
        (attempt.awaits_item, attempt.awaits_room, attempt.awaits_slots) = (false, false, false);
        self.command(Command::Resume(id));
    }
}
