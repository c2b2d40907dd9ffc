//! The engine as a host drives it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::admission::{Account, Pools};
use super::protocol::{Command, Happened, Input, ItemRecord, Limits, Outcome, Read, Saved, TaskId};
use super::results::{Page, Results};
use super::rules::Step;
use super::state::{Ended, Released, State};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::serial;
use crate::model::time::Time;
use crate::model::topology::{Class, Topology};

/// One run. `V` is what its host has for a value, and `P` is where that keeps the pools.
#[derive(Serialize, Deserialize)]
pub(crate) struct Engine<V, P> {
    #[serde(with = "serial::shared")]
    pub(super) topology: Arc<Topology>,
    pub(super) state: State<V, P>,
}

impl<V: Clone, P: Pools> Engine<V, P> {
    /// A run that starts at `now`, with its first input.
    pub(crate) fn new(
        topology: Arc<Topology>,
        limits: Limits,
        pools: P,
        saved: Saved<V>,
        now: Time,
    ) -> Self {
        Engine { state: State::new(&topology, limits, pools, saved, now), topology }
    }

    #[inline]
    pub(super) fn step<R>(&mut self, now: Time, work: impl FnOnce(&mut Step<'_, V, P>) -> R) -> R {
        let mut step = Step { topology: &self.topology, state: &mut self.state };
        step.arrive(now);
        let answer = work(&mut step);
        step.advance();
        answer
    }

    pub(crate) fn handle(&mut self, now: Time, input: Input<V>) {
        self.step(now, |step| step.take(input));
    }

    /// Starts the next attempt of `class`, if its slots are free. The host runs it at once.
    #[inline]
    pub(crate) fn poll_start(&mut self, now: Time, class: Class) -> Option<TaskId> {
        self.step(now, |step| {
            step.tick();
            step.next_start(class)
        })
    }

    /// An attempt has come back, be it after an interrupt.
    #[inline]
    pub(crate) fn finish(&mut self, now: Time, id: TaskId, outcome: Outcome<V>) {
        self.step(now, |step| step.finished(id, outcome));
    }

    /// Whether [`Engine::poll_start`] has something to do. If so, it must be called soon, though it may
    /// only find that the work has to wait for a pool.
    #[inline]
    pub(crate) fn may_start(&self, class: Class) -> bool {
        self.state.may_start(class)
    }

    /// Takes the `item` that a source has just given, if any, and says whether it may be asked for the
    /// next. If not, it is parked until [`Command::Resume`], and asks again then.
    pub(crate) fn pull(&mut self, now: Time, id: TaskId, item: Option<Result<V, Failure>>) -> bool {
        self.step(now, |step| {
            if let Some(item) = item {
                step.yielded(id, item);
                step.advance();
            }
            step.may_pull(id)
        })
    }

    /// The next item for a reader, which is through with the one before.
    pub(crate) fn read(&mut self, now: Time, id: TaskId) -> Read<V> {
        self.step(now, |step| step.read(id))
    }

    /// The next thing that the host has to do.
    #[inline]
    pub(crate) fn poll_command(&mut self) -> Option<Command> {
        self.state.commands.pop_front()
    }

    /// What has happened, for the host to take.
    #[inline]
    pub(crate) fn events(&mut self) -> &mut Vec<(Time, Happened)> {
        &mut self.state.events
    }

    /// What the host is to take and drop, once it has carried out the commands.
    #[inline]
    pub(crate) fn released(&mut self) -> &mut Released<V> {
        &mut self.state.ledger.released
    }

    /// When to pass [`Input::Tick`] if nothing else happens first.
    #[inline]
    pub(crate) fn next_deadline(&self) -> Time {
        self.state.timers.first().map_or(Time::NEVER, |&(due, _)| due)
    }

    /// Every node has settled, and no attempt is running.
    #[inline]
    pub(crate) fn is_done(&self) -> bool {
        self.state.unsettled == 0 && self.state.running.is_empty()
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.state.is_watched
    }

    /// Whether to make [events](Engine::events).
    #[inline]
    pub(crate) fn set_watched(&mut self, is_watched: bool) {
        self.state.is_watched = is_watched;
    }

    /// The records for [`Command::Save`].
    pub(crate) fn take_unsaved(&mut self, node: NodeIndex) -> Vec<ItemRecord<V>> {
        let Some(stage) = self.topology.rules(node).stage else { return Vec::new() };
        let own = self.state.stage(stage);
        debug_assert_eq!(own.saving, Some(0), "one save is under way at a time");
        own.saving = Some(own.unsaved.len());
        let next = Vec::with_capacity(own.unsaved.len());
        std::mem::replace(&mut own.unsaved, next)
    }

    /// The outcomes of a node's items, wherever they are now; `None` if it keeps none.
    pub(crate) fn results(&mut self, node: NodeIndex) -> Option<&mut Results<V>> {
        let stage = self.topology.rules(node).stage?;
        let State { saved, stages, .. } = &mut self.state;
        let is_collected = self.topology.flows.stages[stage as usize].is_collected;
        saved.items.get_mut(&node).or(is_collected.then(|| &mut stages[stage as usize].results))
    }

    /// Takes the outcomes that are in no page yet, for a host that moves them elsewhere.
    pub(crate) fn take_page(&mut self, node: NodeIndex) -> Page<V> {
        self.results(node).map(Results::take_page).unwrap_or_default()
    }

    /// A reader begins on the whole list `dep`, so it is not tried again. Takes the list if nobody else may
    /// still read it, so that it can be taken apart.
    pub(crate) fn read_whole(&mut self, id: TaskId, dep: NodeIndex) -> Option<V> {
        self.state.running.get_mut(id)?.has_flowed = true;
        let is_last = self.state.node(dep).readers == 1 && !self.topology.kept[dep.index()];
        let output = self.state.ledger.outputs[dep.index()].take_if(|_| is_last)?;
        // So a restart has to make it again.
        if let Some(standing) = self.state.standings.get_mut(dep.index()) {
            standing.is_final = false;
        }
        Some(output)
    }

    /// Gives back what the run has of its pools, if its host cannot see it to its end.
    pub(crate) fn leave_pools(&mut self, now: Time) {
        self.state.now = self.state.now.max(now);
        Step { topology: &self.topology, state: &mut self.state }.leave_pools();
    }

    /// What a restart need not do again. For a run that is done, before [`Engine::end`].
    pub(crate) fn take_saved(&mut self) -> Saved<V> {
        debug_assert!(self.is_done());
        match self.state.limits.may_restart {
            true => Step { topology: &self.topology, state: &mut self.state }.take_saved(),
            false => Saved::default(),
        }
    }

    /// Takes the outcome out of a run that is done.
    pub(crate) fn end(&mut self) -> Ended<V> {
        debug_assert!(self.is_done());
        let State { ledger, stages, records, stop, limits, .. } = &mut self.state;
        let kept = NodeIndex::all(records.len()).filter(|node| self.topology.kept[node.index()]);
        let outputs =
            kept.filter_map(|node| Some((node, ledger.outputs[node.index()].take()?))).collect();
        let (mut items, mut failed_items) = (BTreeMap::new(), BTreeMap::new());
        for (plan, own) in self.topology.flows.stages.iter().zip(stages) {
            if own.has_begun && (plan.fans_out() || plan.streams) {
                own.failed.sort_by_key(|noted| noted.position);
                items.insert(plan.node, own.counts);
                failed_items.insert(plan.node, std::mem::take(&mut own.failed));
            }
        }
        Ended {
            stopped_by: stop.map(|stop| stop.first),
            records: std::mem::take(records),
            outputs,
            whys: std::mem::take(&mut ledger.whys),
            origins: std::mem::take(&mut ledger.origins),
            items,
            failed_items,
            spent: std::mem::take(&mut ledger.spent),
            budgets: limits.budgets.iter().map(Account::budget).collect(),
            waits: std::mem::take(&mut ledger.waits),
        }
    }
}
