//! How a run stands, for those who show it.

use std::collections::BTreeMap;

use super::admission::{Account, Budget};
use super::machine::Engine;
use crate::model::flow::StagePlan;
use crate::model::name::NodeIndex;
use crate::model::pool::Costs;
use crate::model::usage::{Load, Waits};

impl<V, P> Engine<V, P> {
    /// What each node has spent so far, the budgets, and the waits for pools.
    pub(crate) fn usage(&self) -> (&BTreeMap<NodeIndex, Costs>, Vec<Budget>, &Waits) {
        (
            &self.state.ledger.spent,
            self.state.limits.budgets.iter().map(Account::budget).collect(),
            &self.state.ledger.waits,
        )
    }

    /// For each source, stage, reader and fan-out that has begun and not settled.
    pub(crate) fn loads(&self) -> BTreeMap<NodeIndex, Load> {
        let flows = &self.topology.flows;
        let live = flows.stages.iter().zip(&self.state.stages);
        let live = live.filter(|(plan, own)| own.has_begun && !self.has_settled(plan.node));
        let mut running = BTreeMap::<NodeIndex, usize>::new();
        for attempt in self.state.running.iter() {
            *running.entry(attempt.job.node).or_default() += attempt.job.items.len();
        }
        let mut loads = BTreeMap::from_iter(live.map(|(plan, own)| {
            let running = running.get(&plan.node).unwrap_or(&0) + usize::from(own.lent.is_some());
            let mut counts = own.counts;
            if plan.is_reader && plan.feeds.is_none() {
                counts.succeeded = own.given - usize::from(own.lent.is_some());
                counts.total = counts.succeeded + own.unfinished;
            }
            let in_hand = match plan.streams || plan.is_reader {
                true => own.active,
                false => counts.total.saturating_sub(counts.finished()),
            };
            let (waiting, may_grow) = (in_hand.saturating_sub(running), self.may_grow(plan));
            (plan.node, Load { counts, running, waiting, may_grow, holds_up: false })
        }));
        for flow in flows.flows.iter().filter(|flow| !flow.stages.is_empty()) {
            let slowest = flow.source.and_then(|source| self.slowest(source, &flow.stages, &loads));
            if let Some(load) = slowest.and_then(|node| loads.get_mut(&node)) {
                load.holds_up = true;
            }
        }
        loads
    }

    /// Whether the source of its stream, or a `flatten` on the way, may give more.
    fn may_grow(&self, plan: &StagePlan) -> bool {
        let flows = &self.topology.flows;
        let Some(work) = plan.work.filter(|_| plan.feeds.is_none()) else { return plan.streams };
        let level = &flows.levels[work.level as usize];
        let maker = level.made_by.or(flows.flows[level.flow as usize].source);
        maker.is_some_and(|maker| !self.has_settled(flows.stages[maker as usize].node))
    }

    /// Items pile up before the slowest stage. Where none wait, the source is slowest unless it is parked.
    fn slowest(
        &self,
        source: u32,
        stages: &[u32],
        loads: &BTreeMap<NodeIndex, Load>,
    ) -> Option<NodeIndex> {
        let node = |stage: u32| self.topology.flows.stages[stage as usize].node;
        let attempt =
            |stage: u32| self.state.running.get(self.state.stages[stage as usize].attempt?);
        let busy = stages.iter().filter_map(|&stage| {
            let load = loads.get(&node(stage))?;
            let batch = self.topology.rules(node(stage)).policy.batch_size();
            // A reader that keeps the order, and a short batch, wait for the stages before them.
            let is_starved = attempt(stage).is_some_and(|it| it.awaits_item || it.awaits_room);
            let waiting = if load.waiting < batch { 0 } else { load.waiting };
            (!is_starved && waiting + load.running > 0).then_some((
                waiting,
                load.running,
                node(stage),
            ))
        });
        let most = busy.max_by_key(|&(waiting, running, _)| waiting + running);
        let is_pulled = attempt(source).is_some_and(|it| !it.awaits_room);
        match most {
            Some((waiting, _, node)) if waiting > 0 || !is_pulled => Some(node),
            _ => attempt(source).filter(|it| is_pulled && !it.awaits_item).map(|_| node(source)),
        }
    }
}
