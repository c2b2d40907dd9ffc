//! What a host reads from the engine to carry out its commands.

use std::time::Duration;

use super::machine::Engine;
use super::protocol::{Task, TaskId, Try};
use super::results::Made;
use super::state::{Attempt, Cell, Fate, ItemId, Phase, Why};
use crate::model::edges::EdgeKind;
use crate::model::failure::Failure;
use crate::model::flow::{Reach, StagePlan};
use crate::model::name::NodeIndex;
use crate::model::pool::{Costs, Key};
use crate::model::random;
use crate::model::record::NodeState;
use crate::model::time::Time;
use crate::model::topology::Topology;

/// One element that an item reads.
pub(crate) enum Pick<V> {
    /// Of the whole list that is the node's input. Under `gather` it may be a failure, to be left out.
    At(usize),
    Own(V),
}

impl<V, P> Engine<V, P> {
    pub(crate) fn topology(&self) -> &Topology {
        &self.topology
    }

    /// The latest time that it has been given.
    pub(crate) fn now(&self) -> Time {
        self.state.now
    }

    #[inline]
    pub(crate) fn stage(&self, node: NodeIndex) -> Option<&StagePlan> {
        self.topology.stage(node)
    }

    /// An attempt that is running.
    #[inline]
    pub(crate) fn task(&self, id: TaskId) -> &Task {
        &self.state.running[id].task
    }

    /// Whether an answer to `Command::Open` is still wanted.
    pub(crate) fn is_opening(&self, node: NodeIndex) -> bool {
        self.state.nodes[node.index()].phase == Phase::Opening
    }

    /// Per dep that `node` reads: its output, `None` for a stream, or the node whose failure stands for it.
    #[inline]
    pub(crate) fn inputs(
        &self,
        node: NodeIndex,
    ) -> impl Iterator<Item = Result<Option<&V>, NodeIndex>> {
        self.topology.deps.of(node).iter().filter(|edge| edge.kind.reads()).map(|edge| {
            let has_succeeded =
                || self.state.nodes[edge.node.index()].state() == Some(NodeState::Succeeded);
            match &self.state.ledger.outputs[edge.node.index()] {
                _ if edge.streams => Ok(None),
                // What a failed node has left is only for those who release it.
                Some(output) if edge.kind.releases() || has_succeeded() => Ok(Some(output)),
                _ => Err(edge.node),
            }
        })
    }

    pub(crate) fn output(&self, node: NodeIndex) -> Option<&V> {
        self.state.ledger.outputs[node.index()].as_ref()
    }

    /// All outputs that the run holds.
    pub(crate) fn outputs(&self) -> impl Iterator<Item = (NodeIndex, &V)> {
        let saved = self.state.saved.nodes.iter().map(|(&node, known)| (node, &known.value));
        let own = NodeIndex::all(self.topology.len()).zip(&self.state.ledger.outputs);
        own.chain(saved).filter_map(|(node, output)| Some((node, output.as_ref()?)))
    }

    /// How many items the node has, so far.
    pub(crate) fn item_count(&self, node: NodeIndex) -> usize {
        self.topology
            .rules(node)
            .stage
            .map_or(0, |stage| self.state.stages[stage as usize].counts.total)
    }

    pub(crate) fn has_settled(&self, node: NodeIndex) -> bool {
        self.state.nodes[node.index()].state().is_some()
    }

    #[cold]
    pub(crate) fn failure<'a>(
        &self,
        node: NodeIndex,
        name: &dyn Fn(NodeIndex) -> &'a str,
    ) -> Failure {
        Why::failure(&self.state.ledger.whys, node, name)
    }

    /// How long ago the first attempt of `node` started.
    pub(crate) fn running_for(&self, node: NodeIndex) -> Duration {
        self.state.now.since(self.state.records[node.index()].started_at)
    }

    /// The time limit of an attempt that starts now.
    pub(crate) fn time_limit(&self, node: NodeIndex) -> Option<Duration> {
        self.state.time_limit(&self.topology, node)
    }

    /// The attempts that have started and not ended, with their starts.
    pub(crate) fn in_flight(&self) -> impl Iterator<Item = (Try, Time)> {
        let live = self.state.running.iter().filter(|it| !matches!(it.fate, Fate::Decided(_)));
        live.map(|attempt| (attempt.task.attempt, attempt.started_at))
    }

    /// False once an attempt has finished or was abandoned.
    pub(crate) fn is_running(&self, id: TaskId) -> bool {
        self.state.running.get(id).is_some()
    }

    /// Whether an attempt has been interrupted, or has ended.
    pub(crate) fn is_told_to_stop(&self, id: TaskId) -> bool {
        self.state.running.get(id).is_none_or(|attempt| attempt.fate != Fate::Open)
    }

    /// Whether a source that may not pull is to succeed, having reached the run's `limit`.
    pub(crate) fn has_given_enough(&self, id: TaskId) -> bool {
        let open = self.state.running.get(id).filter(|attempt| attempt.fate == Fate::Open);
        open.and_then(|it| self.topology.rules(it.job.node).stage)
            .is_some_and(|it| self.state.has_given_enough(it))
    }

    pub(crate) fn holds_slots(&self, id: TaskId) -> bool {
        self.state.running.get(id).is_some_and(|attempt| attempt.holds_slots)
    }

    /// Whether a parent whose child has ended has to wait for [`Command::Resume`](super::Command::Resume).
    pub(crate) fn awaits_slots(&self, id: TaskId) -> bool {
        self.state
            .running
            .get(id)
            .is_some_and(|it| it.awaits_slots && !matches!(it.fate, Fate::Decided(_)))
    }

    /// The items of an attempt, if the report would show their elements should they fail.
    pub(crate) fn to_show(&self, id: TaskId) -> &[ItemId] {
        let noted = |attempt: &&Attempt| {
            let stage = self.topology.rules(attempt.job.node).stage;
            stage.is_some_and(|stage| self.state.stages[stage as usize].notes_failures())
        };
        self.state.running.get(id).filter(noted).map_or(&[], |attempt| &attempt.job.items)
    }

    /// The items of a running attempt, and what it is estimated to cost.
    pub(crate) fn job(&self, id: TaskId) -> (&[ItemId], &Costs) {
        let job = &self.state.running[id].job;
        (&job.items, job.costs())
    }

    /// The `key` and the `cost` of a running attempt.
    pub(crate) fn estimate(&self, id: TaskId) -> (Key, &Costs) {
        let job = &self.state.running[id].job;
        (job.key(), job.costs())
    }

    /// The items for `Command::LookUp`.
    pub(crate) fn looking_up(&self, node: NodeIndex) -> &[ItemId] {
        self.topology
            .rules(node)
            .stage
            .map_or(&[], |stage| &self.state.stages[stage as usize].looking_up)
    }

    /// The jobs for `Command::Estimate`, each a node and its items.
    pub(crate) fn estimating(&self) -> impl Iterator<Item = (NodeIndex, &[ItemId])> {
        self.state.estimating.iter().map(|job| (job.node, &*job.items))
    }

    /// An item's index in its list, once all before it are known.
    pub(crate) fn position(&self, item: ItemId) -> Option<usize> {
        let row = self.state.trees.row(item);
        row.is_numbered.then_some(row.position)
    }

    /// Names an item by its source's position, and its place in each `flatten` since.
    pub(crate) fn lineage(&self, item: ItemId) -> u128 {
        let parent = |item: &ItemId| (item.row > 0).then(|| self.state.trees.above(*item, 1));
        let rows = std::iter::successors(Some(item), parent).take_while(|item| item.row > 0);
        let path = random::mix(0, rows.map(|item| u64::from(self.state.trees.row(item).ordinal)));
        (self.state.trees.row(ItemId { row: 0, ..item }).position as u128) << 64 | u128::from(path)
    }

    /// What the store knows an active item by.
    pub(crate) fn key(&self, plan: &StagePlan, item: ItemId) -> Option<&V> {
        if let Cell::Active(key) = self.state.trees.cell(item, plan.work?.column) {
            key.as_ref()
        } else {
            None
        }
    }

    /// Visits the elements that an item reads, each with the number of the input that it is part of.
    #[inline]
    pub(crate) fn picks<'a>(
        &'a self,
        plan: &StagePlan,
        item: ItemId,
        mut visit: impl FnMut(usize, Pick<&'a V>),
    ) {
        let trees = &self.state.trees;
        for tie in plan.ties.iter().filter(|tie| tie.kind.is_per_item()) {
            let mut own = |row: ItemId, column: u32| {
                if let Cell::Made(Made::One(value)) = trees.cell(row, column) {
                    visit(tie.slot, Pick::Own(value));
                }
            };
            let position = trees.row(item).position;
            match &tie.reach {
                &Reach::Up { levels, column } => own(trees.above(item, levels), column),
                Reach::Down { through, column } => {
                    trees.below(item, through, &mut |row| own(row, *column))
                }
                Reach::Whole(between) if tie.kind == EdgeKind::Each => {
                    visit(tie.slot, Pick::At(self.state.origin_of(position, between)));
                }
                Reach::Whole(between) => {
                    let positions = self.state.made_from(position..position + 1, between);
                    positions.into_iter().flatten().for_each(|at| visit(tie.slot, Pick::At(at)));
                }
            }
        }
    }
}
