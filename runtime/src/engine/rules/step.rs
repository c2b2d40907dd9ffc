//! A run while it takes one input, and the loop that sees the input's effects through.

use std::time::Duration;

use crate::engine::admission::Pools;
use crate::engine::protocol::{Command, Happened, Input};
use crate::engine::state::{State, Timer};
use crate::model::flow::StagePlan;
use crate::model::name::NodeIndex;
use crate::model::record::Stop;
use crate::model::time::Time;
use crate::model::topology::{Rules, Topology};

pub(crate) struct Step<'a, V, P> {
    pub(crate) topology: &'a Topology,
    pub(crate) state: &'a mut State<V, P>,
}

impl<'a, V: Clone, P: Pools> Step<'a, V, P> {
    #[inline]
    pub(super) fn rules(&self, node: NodeIndex) -> &'a Rules {
        self.topology.rules(node)
    }

    #[inline]
    pub(super) fn plan(&self, stage: u32) -> &'a StagePlan {
        &self.topology.flows.stages[stage as usize]
    }

    pub(super) fn command(&mut self, command: Command) {
        self.state.commands.push_back(command);
    }

    #[inline]
    pub(super) fn emit(&mut self, happened: impl FnOnce(&State<V, P>) -> Happened) {
        if self.state.is_watched {
            self.add_event(happened);
        }
    }

    #[inline(never)]
    fn add_event(&mut self, happened: impl FnOnce(&State<V, P>) -> Happened) {
        let event = (self.state.now, happened(self.state));
        self.state.events.push(event);
    }

    /// Moves the clock to the moment of an input. Timers of that very moment wait, so an attempt
    /// that ends exactly at its timeout has made it.
    #[inline]
    pub(crate) fn arrive(&mut self, now: Time) {
        self.state.now = self.state.now.max(now);
        if !self.state.timers.is_empty() {
            self.fire_timers(self.state.now);
        }
    }

    #[inline]
    pub(crate) fn tick(&mut self) {
        if !self.state.timers.is_empty() {
            self.fire_timers(self.state.now.after(Duration::from_nanos(1)));
        }
    }

    #[inline(never)]
    fn fire_timers(&mut self, before: Time) {
        while let Some(&(due, timer)) = self.state.timers.first()
            && due < before
        {
            self.state.timers.pop_first();
            match timer {
                Timer::Deadline => self.stop(Stop::Deadline),
                Timer::Attempt(id) => self.attempt_overdue(id),
                Timer::Retry(backoff) => self.backoff_over(backoff),
                Timer::Lane(lane) => self.wake_lane(lane),
                Timer::Batch(stage) => self.start_short_batch(stage),
                Timer::Counts(stage) => self.tell_counts(stage),
            }
            self.advance();
        }
    }

    pub(crate) fn take(&mut self, input: Input<V>) {
        match input {
            Input::Tick => self.tick(),
            Input::Stop(reason) => self.stop(reason),
            Input::MaxWorkers(workers) => {
                self.state.limits.max_workers = Some(workers);
                self.state.queues.rank();
            }
            Input::Woken(ticket) => self.wake_lane((ticket.lane, ticket.key)),
            Input::BudgetSettled => self.budget_settled(),
            Input::Shown(id, elements) => self.note_shown(id, elements),
            Input::ChildBegan(id) => self.child_began(id),
            Input::ChildEnded(id, spent) => self.child_ended(id, &spent),
            Input::Opened(node, answer) => self.opened(node, answer),
            Input::LookedUp(node, answer) => self.looked_up(node, answer),
            Input::Estimated(answers) => self.estimated(answers),
            Input::Spent(id, spent) => self.note_spent(id, spent),
            Input::TimedOut(id, limit) => self.time_out(id, limit),
            Input::Saved(node, answer) => self.saved(node, answer),
            Input::ItemsLost(node, failure) => self.fail_stage(node, failure),
            Input::Closed(node, output, answer) => self.closed(node, output, answer),
        }
    }

    /// Does all that follows from what has happened.
    #[inline]
    pub(crate) fn advance(&mut self) {
        if self.state.has_loose_ends() {
            self.see_through();
        }
    }

    /// Skips, failures and items pass down the graph through this loop, not through recursion.
    fn see_through(&mut self) {
        loop {
            while let Some(node) = self.state.unblocked.pop_front() {
                self.decide(node);
            }
            if self.state.needs_sweep {
                self.sweep();
            } else if self.state.has_items_to_move() {
                self.move_items();
            } else if self.state.short_batches.is_empty() || !self.start_last_batches() {
                break;
            }
        }
        if !self.state.to_estimate.is_empty() {
            self.ask_for_estimates();
        }
        if !self.state.queues.newly_woken.is_empty() {
            self.pass_on_room();
        }
    }

    #[inline(never)]
    fn move_items(&mut self) {
        while let Some((stage, item)) = self.state.to_check.pop_front() {
            self.check_item(stage, item);
        }
        // Only now, since a check may name a tree that is done.
        while let Some(tree) = self.state.done_trees.pop() {
            self.retire(tree);
        }
        if let Some(stage) = self.state.to_review.pop_front() {
            self.review(stage);
        }
    }
}
