//! The state of one run, as a whole.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::attempt::{Job, Running};
use super::ledger::Ledger;
use super::node::NodeStatus;
use super::queue::{LaneId, Queues};
use super::stage::Stage;
use super::tree::{ItemId, Trees};
use crate::engine::protocol::{Command, Happened, Limits, Saved, TaskId};
use crate::model::edges::EdgeKind;
use crate::model::name::NodeIndex;
use crate::model::record::{Record, Stop};
use crate::model::time::Time;
use crate::model::topology::Topology;

/// Something to do at a set time. At equal times the earlier variant goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Timer {
    Deadline,
    /// The time limit of an attempt or, once it is told to stop, the end of its grace.
    Attempt(TaskId),
    /// The end of the backoff with this number.
    Retry(u64),
    Lane(LaneId),
    /// A stage's short batch has waited long enough.
    Batch(u32),
    /// Watchers are told a stage's counts.
    Counts(u32),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Stopping {
    pub(crate) first: Stop,
    pub(crate) strongest: Stop,
    /// When cleanups began to run on borrowed time. Only a cancel and the deadline hurry them.
    pub(crate) hurried_at: Option<Time>,
}

/// What a node means for a restart.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Standing {
    /// A restart would give it the same inputs.
    pub(crate) has_final_deps: bool,
    /// A restart need not run it.
    pub(crate) is_final: bool,
    /// That may yet change: it follows a lease, or is part of a stream.
    pub(crate) is_revocable: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct State<V, P> {
    pub(crate) limits: Limits,
    pub(crate) pools: P,
    pub(crate) now: Time,
    pub(crate) stop: Option<Stopping>,
    /// Without watchers, no events are made. No decision depends on this.
    pub(crate) is_watched: bool,

    pub(crate) nodes: Vec<NodeStatus>,
    pub(crate) records: Vec<Record>,
    /// Per node, when it last got a turn. Only events tell of it, so it is empty until the run is watched.
    queued_at: Vec<Time>,
    pub(crate) unsettled: usize,
    pub(crate) ledger: Ledger<V>,
    pub(crate) saved: Saved<V>,
    /// Per node, if the run may be restarted.
    pub(crate) standings: Vec<Standing>,
    /// Nodes that have said that they need no stream any more.
    pub(crate) wanting_nothing: BTreeSet<NodeIndex>,

    pub(crate) stages: Vec<Stage<V>>,
    pub(crate) trees: Trees<V>,
    /// Per flow, its items under way.
    pub(crate) under_way: Vec<usize>,
    /// Per flow, how many may be. A host may narrow the window of a stream.
    pub(crate) windows: Vec<usize>,
    /// Per level: the rows that were made, and those that have their positions.
    pub(crate) rows: Vec<(usize, usize)>,

    pub(crate) queues: Queues,
    pub(crate) running: Running,
    pub(crate) timers: BTreeSet<(Time, Timer)>,
    pub(crate) backoffs: BTreeMap<u64, (Time, Job)>,
    pub(crate) to_estimate: VecDeque<Job>,
    /// Those that the host has been asked about.
    pub(crate) estimating: Vec<Job>,
    /// Nodes that have gone on without so many attempts whose blocking code still runs.
    pub(crate) lingering: BTreeMap<NodeIndex, u32>,
    /// From `Input::Shown`, until the attempt has finished.
    pub(crate) shown: Vec<(ItemId, String)>,

    // What is left to do before an input has had all its effects. Lists, because nothing here recurses.
    pub(crate) unblocked: VecDeque<NodeIndex>,
    pub(crate) to_check: VecDeque<(u32, ItemId)>,
    pub(crate) done_trees: Vec<u32>,
    pub(crate) to_review: VecDeque<u32>,
    /// Some node has halted, and may have jobs left.
    pub(crate) needs_sweep: bool,
    /// The stages whose short batch waits for more items.
    pub(crate) short_batches: BTreeSet<u32>,

    pub(crate) commands: VecDeque<Command>,
    /// Those that the host has not taken yet.
    pub(crate) events: Vec<(Time, Happened)>,
}

impl<V, P> State<V, P> {
    pub(crate) fn new(
        topology: &Topology,
        limits: Limits,
        pools: P,
        saved: Saved<V>,
        now: Time,
    ) -> Self {
        let stages = topology.flows.stages.iter().map(|plan| {
            let inflow = topology.deps.of(plan.node).iter().filter(|edge| edge.streams);
            let dependants = topology.dependants.of(plan.node).iter();
            let wanting = dependants.filter(|edge| !topology.rules(edge.node).policy.always);
            Stage::new(
                inflow.count(),
                wanting.count() + usize::from(topology.kept[plan.node.index()]),
            )
        });
        let is_ranked = limits.ranks.is_some()
            || limits.max_workers.is_some()
            || topology.rules.iter().any(|rules| rules.estimated || !rules.pools.is_empty());
        let roots = NodeIndex::all(topology.len()).zip(topology.deps.counts());
        State {
            pools,
            now,
            stop: None,
            is_watched: true,
            nodes: NodeStatus::all(topology),
            records: vec![Record::UNSETTLED; topology.len()],
            queued_at: Vec::new(),
            unsettled: topology.len(),
            ledger: Ledger::new(topology.len()),
            saved,
            standings: if limits.may_restart { standings(topology) } else { Vec::new() },
            wanting_nothing: BTreeSet::new(),
            stages: stages.collect(),
            trees: Trees::default(),
            under_way: vec![0; topology.flows.flows.len()],
            windows: topology.flows.flows.iter().map(|flow| flow.window).collect(),
            rows: vec![(0, 0); topology.flows.levels.len()],
            queues: Queues::new(is_ranked),
            running: Running::default(),
            timers: limits
                .deadline
                .iter()
                .map(|&wait| (now.after(wait), Timer::Deadline))
                .collect(),
            backoffs: BTreeMap::new(),
            to_estimate: VecDeque::new(),
            estimating: Vec::new(),
            lingering: BTreeMap::new(),
            shown: Vec::new(),
            unblocked: roots.filter_map(|(node, deps)| (deps == 0).then_some(node)).collect(),
            to_check: VecDeque::new(),
            done_trees: Vec::new(),
            to_review: VecDeque::new(),
            needs_sweep: false,
            short_batches: BTreeSet::new(),
            commands: VecDeque::new(),
            events: Vec::new(),
            limits,
        }
    }

    #[inline]
    pub(crate) fn node(&mut self, node: NodeIndex) -> &mut NodeStatus {
        &mut self.nodes[node.index()]
    }

    #[inline]
    pub(crate) fn stage(&mut self, stage: u32) -> &mut Stage<V> {
        &mut self.stages[stage as usize]
    }

    #[inline(never)]
    pub(crate) fn note_queued(&mut self, node: NodeIndex) {
        self.queued_at.resize(self.nodes.len(), Time::default());
        self.queued_at[node.index()] = self.now;
    }

    /// A turn from before the run was watched counts from when its node became ready.
    pub(crate) fn queued_at(&self, node: NodeIndex) -> Time {
        let noted = self.queued_at.get(node.index()).copied().unwrap_or_default();
        noted.max(self.records[node.index()].ready_at)
    }

    /// Whether a source has reached the run's `limit`.
    #[inline]
    pub(crate) fn has_given_enough(&self, stage: u32) -> bool {
        self.limits.limit.is_some_and(|limit| self.stages[stage as usize].counts.total >= limit)
    }

    #[inline]
    pub(crate) fn has_items_to_move(&self) -> bool {
        !(self.to_review.is_empty() && self.to_check.is_empty() && self.done_trees.is_empty())
    }

    /// Whether anything may be left to do before an input has had all its effects.
    #[inline]
    pub(crate) fn has_loose_ends(&self) -> bool {
        !self.unblocked.is_empty()
            || self.has_items_to_move()
            || self.needs_sweep
            || !self.short_batches.is_empty()
            || !self.to_estimate.is_empty()
            || !self.queues.newly_woken.is_empty()
    }

    /// Has the stage looked at before this input is through.
    #[inline]
    pub(crate) fn review_later(&mut self, stage: u32) {
        self.stages[stage as usize].review_later(stage, &mut self.to_review);
    }
}

fn standings(topology: &Topology) -> Vec<Standing> {
    let mut standings = vec![Standing::default(); topology.len()];
    let leases = NodeIndex::all(topology.len()).filter(|&node| topology.rules(node).lease);
    let streams = topology.flows.stages.iter().filter(|plan| plan.streams).map(|plan| plan.node);
    // A reader may take a whole list apart.
    let read = topology
        .deps
        .all()
        .iter()
        .filter(|edge| edge.kind == EdgeKind::Reader)
        .map(|edge| edge.node);
    for node in topology.dependants.reached_from(leases).into_iter().chain(streams).chain(read) {
        standings[node.index()].is_revocable = true;
    }
    standings
}
