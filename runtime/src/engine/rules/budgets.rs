//! What attempts cost, and the budgets that they must fit into.

use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::protocol::TaskId;
use crate::engine::state::{Due, Job, State, Turn};
use crate::model::pool::{Costs, exceeds};
use crate::model::record::Stop;

impl<V: Clone, P: Pools> Step<'_, V, P> {
    /// If not, the turn waits for what running attempts really cost, or the run stops. A cleanup always fits.
    pub(super) fn fits_budgets(&mut self, turn: Turn) -> bool {
        let (rules, State { limits, reserved, queues, .. }) =
            (self.rules(turn.node), &mut *self.state);
        if limits.budgets.is_empty() || rules.policy.always {
            return true;
        }
        let next = queues.due.get(&(turn.node, turn.key)).and_then(|due| due.front());
        let costs = match next {
            Some(Due::Parked(_)) => return true,
            Some(Due::Job(job)) => job.costs(),
            None => Costs::NONE,
        };
        let budgets = limits.budgets.iter_mut().zip(&*reserved);
        let mut own = budgets.filter(|(budget, _)| rules.pools.contains(&budget.pool));
        let passed = own.find(|(budget, (reserved, _))| {
            exceeds(budget.spent + reserved + costs.of(&budget.unit), budget.limit)
        });
        match passed {
            None => return true,
            Some((budget, (_, 0))) => {
                budget.refused = Some(costs.of(&budget.unit));
                self.stop(Stop::BudgetSpent)
            }
            Some(_) => queues.over_budget.push(turn),
        }
        false
    }

    pub(super) fn reserve(&mut self, job: &Job) {
        let (pools, State { limits, reserved, .. }) =
            (&self.rules(job.node).pools, &mut *self.state);
        for (budget, (sum, count)) in limits.budgets.iter().zip(reserved) {
            if pools.contains(&budget.pool) && job.costs().of(&budget.unit) > 0.0 {
                (*sum, *count) = (*sum + job.costs().of(&budget.unit), *count + 1);
            }
        }
    }

    pub(super) fn note_spent(&mut self, id: TaskId, spent: Costs) {
        if let Some(attempt) = self.state.running.get_mut(id) {
            attempt.job.pricing.get_or_insert_default().spent = spent;
        }
    }

    /// Turns the estimate of an attempt that has ended into what it has cost.
    pub(super) fn account(&mut self, job: &Job, spent: &Costs) {
        let (pools, State { limits, reserved, ledger, queues, .. }) =
            (&self.rules(job.node).pools, &mut *self.state);
        let cost = job.costs().settled_by(spent);
        for (unit, amount) in cost.iter() {
            ledger.spent.entry(job.node).or_default().add(unit, amount);
        }
        let budgets = limits.budgets.iter_mut().zip(reserved);
        for (budget, (sum, count)) in budgets.filter(|(budget, _)| pools.contains(&budget.pool)) {
            budget.spent += cost.of(&budget.unit);
            if job.costs().of(&budget.unit) > 0.0 {
                *count -= 1;
                *sum = if *count == 0 { 0.0 } else { *sum - job.costs().of(&budget.unit) };
            }
        }
        for turn in queues.over_budget.drain(..) {
            queues.by_class[self.topology.rules(turn.node).class as usize].push(turn);
        }
    }
}
