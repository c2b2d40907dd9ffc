//! Batches: when a short one starts, and finding the bad items of one that fails.
//!
//! Without `batch`, a batch has one item and is never short.

use super::items::work_of;
use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::state::{ItemIds, Job, ShortBatch, Timer};
use crate::model::name::NodeIndex;
use crate::model::topology::Rules;

impl<V: Clone, P: Pools> Step<'_, V, P> {
    /// The node must have a batch.
    #[inline]
    pub(super) fn take_batch(&mut self, rules: &Rules) -> ItemIds {
        let stage = rules.stage.expect("only a fan-out has batches");
        let ready = &mut self.state.stage(stage).ready;
        let items = match rules.policy.batch {
            None => ready.pop_front().map_or(ItemIds::NONE, ItemIds::One),
            Some(size) => ItemIds::Other(ready.drain(..size.min(ready.len())).collect()),
        };
        debug_assert!(!items.is_empty());
        // A list may have more to begin, and a short batch needs its timer.
        if ready.len() < rules.policy.batch_size() {
            self.state.review_later(stage);
        }
        if rules.policy.batch.is_some() {
            self.set_short_batch(stage, ShortBatch::None);
        }
        items
    }

    /// Gives the stage a turn, or the host its jobs to estimate, if it has a batch.
    #[inline]
    pub(super) fn offer_batches(&mut self, stage: u32, node: NodeIndex, rules: &Rules) {
        while rules.estimated && self.state.stage(stage).has_batch(rules.policy.batch_size()) {
            let job = Job::new(node, self.take_batch(rules));
            self.state.to_estimate.push_back(job);
        }
        let own = self.state.stage(stage);
        if own.has_batch(rules.policy.batch_size()) {
            self.queue_node(node, rules);
        } else if !own.ready.is_empty() && own.short_batch == ShortBatch::None {
            let due = self.state.now.after(rules.policy.batch_wait());
            self.set_short_batch(stage, ShortBatch::WaitsUntil(due));
        }
    }

    pub(super) fn set_short_batch(&mut self, stage: u32, next: ShortBatch) {
        if let ShortBatch::WaitsUntil(due) =
            std::mem::replace(&mut self.state.stage(stage).short_batch, next)
        {
            self.state.timers.remove(&(due, Timer::Batch(stage)));
            self.state.short_batches.remove(&stage);
        }
        if let ShortBatch::WaitsUntil(due) = next {
            self.state.timers.insert((due, Timer::Batch(stage)));
            self.state.short_batches.insert(stage);
        }
    }

    pub(super) fn start_short_batch(&mut self, stage: u32) {
        self.set_short_batch(stage, ShortBatch::MayStart);
        self.state.review_later(stage);
    }

    /// Starts a short batch to which nothing more can come before it has run. Says whether there was one.
    pub(super) fn start_last_batches(&mut self) -> bool {
        let found = self.state.short_batches.iter().copied().find(|&stage| !self.may_grow(stage));
        found.inspect(|&stage| self.start_short_batch(stage)).is_some()
    }

    fn may_grow(&self, stage: u32) -> bool {
        let (flows, stages) = (&self.topology.flows, &self.state.stages);
        let (own, work) = (&stages[stage as usize], work_of(self.plan(stage)));
        let maker = |level: &u32| flows.levels[*level as usize].made_by;
        let above = |&stage: &u32| maker(&work_of(self.plan(stage)).level);
        let mut makers = std::iter::successors(maker(&work.level), above);
        let is_looking_up = !own.to_look_up.is_empty() || !own.looking_up.is_empty();
        if is_looking_up
            || own.unfinished > own.active
            || makers.any(|it| stages[it as usize].unfinished > 0)
        {
            return true;
        }
        let flow = flows.flow_of(work) as usize;
        let has_ended = match flows.flows[flow].source {
            Some(source) => !stages[source as usize].has_job,
            None => own.cursor.next >= own.counts.total,
        };
        let under_way = self.state.under_way[flow];
        if has_ended || under_way < self.state.windows[flow] {
            return !has_ended;
        }
        // The window is full. Room comes only from an item that this batch does not hold up.
        let holds_all = own.ready.len() >= under_way && {
            let mut trees = Vec::from_iter(own.ready.iter().map(|item| item.tree));
            trees.sort_unstable();
            trees.dedup();
            trees.len() == under_way
        };
        !holds_all && flows.flows[flow].stages.iter().any(|&stage| self.is_busy(stage))
    }

    /// Whether a stage will finish an item without being given another.
    fn is_busy(&self, stage: u32) -> bool {
        let own = &self.state.stages[stage as usize];
        if self.plan(stage).is_reader {
            return own.lent.is_some() || self.next_to_read(stage).is_some();
        }
        let is_short = own.ready.len() < self.rules(self.plan(stage).node).policy.batch_size();
        let waiting =
            if is_short && own.short_batch != ShortBatch::MayStart { own.ready.len() } else { 0 };
        own.active > waiting || !own.unsaved_trees.is_empty()
    }

    pub(super) fn may_split(&self, node: NodeIndex) -> bool {
        let policy = &self.rules(node).policy;
        policy.max_failed_items.is_some()
            && !self.state.limits.is_dry_run
            && self.state.nodes[node.index()].is_working()
    }

    /// The halves go on with the retries that the batch had left.
    pub(super) fn split(&mut self, job: Job) {
        for half in <[_; 2]>::from(job.items.split_at(job.items.len() / 2)) {
            let half = Job {
                attempts: job.attempts,
                failures: job.failures,
                ..Job::new(job.node, ItemIds::Other(half.into()))
            };
            if self.rules(job.node).estimated {
                self.state.to_estimate.push_back(half);
            } else {
                self.queue_job(half);
            }
        }
        self.state.ledger.released.failure(job.last_failure);
    }
}
