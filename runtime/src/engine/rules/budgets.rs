//! What attempts cost, and the budgets that they must fit into.

use super::step::Step;
use crate::engine::admission::{Account, Fit, Pools};
use crate::engine::protocol::{Command, TaskId};
use crate::engine::state::{Job, Turn};
use crate::model::name::NodeIndex;
use crate::model::pool::Costs;
use crate::model::record::Stop;

impl<V: Clone, P: Pools> Step<'_, V, P> {
    fn accounts(&self, node: NodeIndex) -> impl Iterator<Item = &Account> {
        let pools = &self.rules(node).pools;
        self.state.limits.budgets.iter().filter(|account| pools.contains(&account.pool))
    }

    /// If its estimate does not fit, the turn waits for what running attempts really cost, or the run
    /// stops. A cleanup always fits.
    pub(super) fn reserve(&mut self, turn: Turn) -> bool {
        if self.state.limits.budgets.is_empty() {
            return true;
        }
        let Some(costs) = self.state.queues.costs_of(turn) else { return true };
        let (run, insists) = (self.state.limits.run, self.rules(turn.node).policy.always);
        let fits = self
            .accounts(turn.node)
            .map(|account| account.reserve(costs.of(&account.unit), run, insists));
        let Some((reserved, fit)) = fits.enumerate().find(|&(_, fit)| fit != Fit::Reserved) else {
            return true;
        };
        self.unreserve(turn, reserved);
        match fit {
            Fit::Later => self.state.queues.over_budget.push(turn),
            _ => {
                self.stop(Stop::BudgetSpent);
                // The caller goes on to the next turn, whose job may fit.
                self.sweep();
            }
        }
        false
    }

    /// For a turn that does not start after all, and has reserved in so many of its budgets.
    pub(super) fn unreserve(&mut self, turn: Turn, budgets: usize) {
        let Some(costs) = self.state.queues.costs_of(turn) else { return };
        let accounts = self.accounts(turn.node).take(budgets);
        let woken =
            accounts.flat_map(|account| account.settle(costs.of(&account.unit), 0.0)).collect();
        self.wake_runs(woken);
    }

    pub(super) fn note_spent(&mut self, id: TaskId, spent: Costs) {
        if let Some(attempt) = self.state.running.get_mut(id) {
            attempt.job.pricing.get_or_insert_default().spent = spent;
        }
    }

    /// Counts a parent's estimate as spent for now, or its child could wait for ever to see it settled.
    pub(super) fn charge_ahead(&mut self, id: TaskId) {
        let job = &mut self.state.running[id].job;
        if job.pricing.as_mut().is_some_and(|it| !std::mem::replace(&mut it.is_charged, true)) {
            let job = &self.state.running[id].job;
            let charge = |account: &Account| {
                account.settle(job.costs().of(&account.unit), job.costs().of(&account.unit))
            };
            let woken = self.accounts(job.node).flat_map(charge).collect();
            self.wake_runs(woken);
        }
    }

    /// Turns the estimate of an attempt that has ended into what it has cost.
    pub(super) fn account(&mut self, job: &mut Job, spent: &Costs) {
        let is_charged = job.pricing.as_mut().is_some_and(|it| std::mem::take(&mut it.is_charged));
        let cost = job.costs().settled_by(spent);
        self.state.ledger.add_spent(job.node, &cost);
        let settle = |account: &Account| {
            let (estimate, cost) = (job.costs().of(&account.unit), cost.of(&account.unit));
            if is_charged {
                account.settle(0.0, cost - estimate)
            } else {
                account.settle(estimate, cost)
            }
        };
        let woken = self.accounts(job.node).flat_map(settle).collect();
        self.wake_runs(woken);
    }

    fn wake_runs(&mut self, runs: Vec<u64>) {
        for run in runs {
            if run == self.state.limits.run {
                self.budget_settled()
            } else {
                self.command(Command::WakeRun(run))
            }
        }
    }

    pub(super) fn budget_settled(&mut self) {
        let queues = &mut self.state.queues;
        for turn in queues.over_budget.drain(..) {
            queues.by_class[self.topology.rules(turn.node).class as usize].push(turn);
        }
    }
}
