//! A node with items: looking them up, saving them, counting them, and when it has succeeded or failed.

use std::time::Duration;

use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::protocol::{Closing, Command, Happened, ItemOutput, ItemRecord, TaskId};
use crate::engine::state::{Cell, ItemId, Job, Phase, ShortBatch, Timer};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::record::{ItemCounts, NodeState, Stop};
use crate::model::topology::Rules;

/// How long counts that have changed wait for further changes before watchers are told.
const COUNTS_EVERY: Duration = Duration::from_millis(100);

impl<V: Clone, P: Pools> Step<'_, V, P> {
    pub(super) fn stage_of(&self, node: NodeIndex) -> u32 {
        self.rules(node).stage.expect("only a stage has items")
    }

    #[inline(never)]
    pub(super) fn begin_stage(&mut self, stage: u32, looks_up: bool) {
        let plan = self.plan(stage);
        let own = self.state.stage(stage);
        (own.has_begun, own.looks_up, own.has_job) = (true, looks_up, !plan.fans_out());
        if !looks_up {
            own.ready.append(&mut own.to_look_up);
        }
        // What a stream has so far is told like what it gets later.
        let counts = if plan.streams { ItemCounts::default() } else { own.counts };
        own.told.0 = counts;
        if plan.fans_out() || plan.streams {
            self.emit(|_| Happened::FannedOut(plan.node, counts));
        }
        if self.state.limits.may_restart {
            self.note_deps(plan.node);
        }
        for edge in self.topology.dependants.of(plan.node).iter().filter(|edge| edge.streams) {
            self.unblock(edge.node);
        }
        self.state.review_later(stage);
    }

    /// `dep`, from which items stream to `node`, has settled.
    #[inline(never)]
    pub(super) fn stream_ended(&mut self, dep: NodeIndex, node: NodeIndex) {
        let of_dep = &self.state.stages[self.stage_of(dep) as usize];
        if !(of_dep.has_begun || of_dep.is_wound_down) {
            self.unblock(node);
        }
        let (stage, now) = (self.stage_of(node), self.state.now);
        let own = self.state.stage(stage);
        own.inflow -= 1;
        if own.inflow == 0 {
            own.inflow_ended = now;
        }
        self.state.review_later(stage);
    }

    /// Does whatever a stage can do now.
    pub(super) fn review(&mut self, stage: u32) {
        let plan = self.plan(stage);
        if let Some(level) = plan.below {
            self.number_rows(stage, level);
        }
        let (rules, status) = (self.rules(plan.node), self.state.node(plan.node));
        let has_begun = status.phase == Phase::Working;
        if rules.fans_out && status.is_working() {
            if !plan.streams {
                self.feed(stage, rules);
            }
            let own = self.state.stage(stage);
            if !own.to_look_up.is_empty() && own.looking_up.is_empty() {
                let count = own.to_look_up.len().min(own.page());
                own.looking_up.extend(own.to_look_up.drain(..count));
                self.command(Command::LookUp(plan.node));
            }
            self.offer_batches(stage, plan.node, rules);
        }
        let own = &mut self.state.stages[stage as usize];
        own.needs_review = false;
        if !own.unsaved.is_empty() && own.saving.is_none() {
            (own.saving, own.saving_since) = (Some(0), self.state.now);
            self.state.commands.push_back(Command::Save(plan.node));
        }
        let is_idle = own.active == 0 && !own.has_job && own.unsaved_trees.is_empty();
        if let Some(id) = own.attempt {
            self.unpark_if_due(stage, id);
        }
        if has_begun && self.state.is_watched {
            self.tell_counts_soon(stage);
        }
        if has_begun && is_idle {
            self.end_if_over(stage);
        }
    }

    /// Fails a stage for a reason that is not in its items.
    pub(super) fn fail_stage(&mut self, node: NodeIndex, failure: Failure) {
        if self.state.node(node).is_working() {
            self.state.ledger.fail(node, failure);
            self.halt(node, NodeState::Failed, false);
        } else {
            self.state.ledger.released.failures.push(failure);
        }
    }

    #[inline]
    pub(super) fn succeed_item(&mut self, rules: &Rules, item: ItemId, output: ItemOutput<V>) {
        let stage = rules.stage.expect("only a stage has items");
        self.state.stage(stage).counts.succeeded += 1;
        if let Some(record) = output.record {
            self.save(stage, item, ItemRecord::Succeeded(record));
        }
        self.finish_item(stage, item, Cell::Made(output.made));
    }

    pub(super) fn save_items(
        &mut self,
        job: &Job,
        outputs: impl IntoIterator<Item = ItemOutput<V>>,
    ) {
        for (&item, ItemOutput { made, record }) in job.items.iter().zip(outputs) {
            self.state.ledger.released.made(made);
            if let Some(record) = record {
                self.save(self.stage_of(job.node), item, ItemRecord::Succeeded(record));
            }
        }
    }

    pub(super) fn drop_items(&mut self, job: Job) {
        let stage = self.stage_of(job.node);
        job.items.iter().for_each(|&item| self.finish_item(stage, item, Cell::Void));
        self.state.ledger.released.failure(job.last_failure);
    }

    pub(super) fn fail_items(&mut self, job: Job) {
        let stage = self.stage_of(job.node);
        let failure = job.last_failure.expect("a job fails only after a failure");
        for &item in job.items.iter() {
            self.count_failure(stage, item, job.attempts, &failure);
            self.finish_item(stage, item, Cell::Failed(failure.clone()));
        }
        self.state.ledger.released.failures.push(failure.0);
        self.halt_if_too_many_failed(stage);
    }

    pub(super) fn halt_if_too_many_failed(&mut self, stage: u32) {
        let plan = self.plan(stage);
        let (policy, counts) = (&self.rules(plan.node).policy, self.state.stage(stage).counts);
        let allowed = policy.max_failed_items.map_or(0, |allowed| match plan.streams {
            true => allowed.so_far(counts.total),
            false => allowed.of(counts.total),
        });
        // One lease that cannot be given back is no reason to keep the others.
        let releases = policy.always && self.topology.leases_of(plan.node).next().is_some();
        let is_over =
            (counts.failed > allowed && !releases) || self.state.now >= self.grace_ends(plan.node);
        if is_over && !self.state.limits.is_dry_run && self.state.node(plan.node).is_working() {
            self.halt(plan.node, NodeState::Failed, false);
            if self.state.limits.fail_fast {
                self.stop(Stop::FailFast);
            }
        }
    }

    /// Takes no more items, and gives up those that wait for an attempt or a reader.
    pub(super) fn shut(&mut self, stage: u32) {
        self.state.review_later(stage);
        if std::mem::replace(&mut self.state.stage(stage).is_shut, true) {
            return;
        }
        self.set_short_batch(stage, ShortBatch::None);
        let (plan, own) = (self.plan(stage), self.state.stage(stage));
        let mut items = Vec::from_iter(own.to_look_up.drain(..).chain(own.ready.drain(..)));
        items.append(&mut own.looking_up);
        if plan.is_reader {
            own.in_order.clear();
        }
        items.into_iter().for_each(|item| self.finish_item(stage, item, Cell::Void));
        if self.keeps_order(plan) {
            // Those that have no position yet are in no list.
            let Some(work) = plan.work else { return };
            let (lent, active) =
                (self.state.stage(stage).lent, self.state.trees.active_in(work.level, work.column));
            for item in active.into_iter().filter(|&item| Some(item) != lent) {
                self.finish_item(stage, item, Cell::Void);
            }
        }
    }

    /// An attempt of the stage is not running any more.
    #[inline(never)]
    pub(super) fn let_go_of_stage(
        &mut self,
        stage: u32,
        id: TaskId,
        node: NodeIndex,
        rules: &Rules,
    ) {
        let own = self.state.stage(stage);
        own.running -= 1;
        if own.attempt.take_if(|own| *own == id).is_some() {
            // Until now its code may have used the item, which may be a lease.
            own.lent.take().into_iter().for_each(|item| self.finish_item(stage, item, Cell::Void));
        }
        self.offer_held_back(node, rules);
    }

    #[inline(never)]
    pub(super) fn end_job_of_stage(&mut self, stage: u32, state: NodeState) {
        let node = self.plan(stage).node;
        self.state.stage(stage).has_job = false;
        if state == NodeState::Succeeded {
            self.shut(stage);
            self.want_nothing(node);
        } else {
            self.halt(node, state, false);
        }
        self.state.review_later(stage);
    }

    /// For a stage that has nothing in hand.
    #[inline(never)]
    fn end_if_over(&mut self, stage: u32) {
        let plan = self.plan(stage);
        let (node, own) = (plan.node, &self.state.stages[stage as usize]);
        let counts = own.counts;
        let halted = self.state.nodes[node.index()].halt.map(|halt| halt.state);
        let is_complete =
            !plan.streams && own.has_begun && counts.succeeded + counts.carried == counts.total;
        let is_lease = self.rules(node).lease && plan.is_collected;
        // A stream that has failed does not wait for its other branches, unless it has leases among them.
        if own.uncollected > 0 && (halted.is_none() || is_lease || !plan.streams) {
            return;
        }
        match halted {
            // All the items that were let finish were all that was left.
            Some(NodeState::Cancelled) if is_complete && plan.fans_out() => {
                self.state.node(node).halt = None;
                self.close(node, true);
            }
            Some(NodeState::UpstreamFailed) if self.blocker(node).is_none() => {}
            Some(_) if is_lease && own.results.succeeded().count() > 0 => {
                if halted == Some(NodeState::Failed) && !self.state.ledger.whys.contains_key(&node)
                {
                    let failure = self.failure_of_items(node);
                    self.state.ledger.fail(node, failure);
                }
                self.state.node(node).enter(Phase::Closing);
                self.command(Command::Close(node, Closing::Leases));
            }
            Some(state) => self.settle(node, state),
            None => {
                let may_get_more = match plan.streams {
                    true => own.inflow > 0,
                    false => own.cursor.next < counts.total,
                };
                if plan.fans_out() && (may_get_more || own.unfinished > 0) {
                    return;
                }
                let allowed =
                    self.rules(node).policy.max_failed_items.map_or(0, |it| it.of(counts.total));
                let tolerates_none = counts.succeeded == 0 || self.state.limits.is_dry_run;
                if counts.failed > allowed || (counts.failed > 0 && tolerates_none) {
                    self.halt(node, NodeState::Failed, false);
                } else {
                    self.close(node, plan.is_collected);
                }
            }
        }
    }

    /// The failure of a node that too many items have failed.
    pub(super) fn failure_of_items(&self, node: NodeIndex) -> Failure {
        let own = &self.state.stages[self.stage_of(node) as usize];
        let noted = own.failed.iter().map(|noted| (noted.position, noted.failure.0.clone()));
        let mut failed = Vec::from_iter(noted);
        // A whole list has the others too, besides those that it has only carried along.
        let kept = own.results.tail.iter().filter(|_| !self.plan(self.stage_of(node)).streams);
        let kept = kept.filter(|(position, _)| !own.cursor.passed_over.contains(*position));
        failed.extend(
            kept.filter_map(|(at, outcome)| Some((*at, outcome.as_ref().err()?.0.clone()))),
        );
        failed.sort_by_key(|&(position, _)| position);
        failed.dedup_by_key(|&mut (position, _)| position);
        Failure::of_items(own.counts.total, own.counts.failed, failed)
    }

    /// The stage is about to settle.
    #[inline(never)]
    pub(super) fn end_stage(&mut self, stage: u32, state: NodeState) {
        let plan = self.plan(stage);
        self.shut(stage);
        self.want_nothing(plan.node);
        self.tell_counts(stage);
        let mut results = std::mem::take(&mut self.state.stage(stage).results);
        let is_of_use =
            self.state.limits.may_restart && !plan.streams && state != NodeState::Succeeded;
        if is_of_use && self.state.stage(stage).has_begun && plan.fans_out() {
            let failed = results.tail.extract_if(.., |(_, outcome)| outcome.is_err());
            self.state
                .ledger
                .released
                .failures
                .extend(failed.filter_map(|(_, it)| Some(it.err()?.0)));
            self.state.saved.items.insert(plan.node, results);
        } else {
            self.state.ledger.released.results(results);
        }
    }

    /// Watchers count attempts, which is enough for a whole list without batches or reuse.
    fn has_untold_counts(&self, stage: u32) -> bool {
        let (plan, own) = (self.plan(stage), &self.state.stages[stage as usize]);
        self.state.is_watched
            && own.has_begun
            && own.counts != own.told.0
            && (plan.streams
                || own.counts.reused != own.told.0.reused
                || self.rules(plan.node).policy.batch.is_some())
    }

    #[inline(never)]
    fn tell_counts_soon(&mut self, stage: u32) {
        if !self.state.stage(stage).told.1 && self.has_untold_counts(stage) {
            self.state.stage(stage).told.1 = true;
            self.state.timers.insert((self.state.now.after(COUNTS_EVERY), Timer::Counts(stage)));
        }
    }

    pub(super) fn tell_counts(&mut self, stage: u32) {
        let (node, counts) = (self.plan(stage).node, self.state.stage(stage).counts);
        if self.has_untold_counts(stage) && self.state.node(node).state().is_none() {
            self.emit(|_| Happened::Counted(node, counts));
        }
        self.state.stage(stage).told = (counts, false);
    }
}
