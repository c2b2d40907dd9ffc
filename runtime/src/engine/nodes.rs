//! The life of a node: when it becomes ready, when it cannot run, and what its end sets free.

use std::time::Duration;

use super::{Command, Limits, Opened, Pools, Scheduler};
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Stop};
use crate::model::time::Time;
use crate::model::topology::{Class, Edge, EdgeKind, Rules, Topology};

/// Where a node is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, crate::States)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
#[states(from_any = [Settled])]
pub(super) enum Phase {
    /// For its deps.
    #[state(initial, to = [Opening, Queued])]
    Waiting,
    /// For the answer to [`Command::Open`].
    #[state(to = [Queued, FanOut])]
    Opening,
    #[state(to = [Running])]
    Queued,
    #[state(to = [Backoff, Closing])]
    Running,
    #[state(to = [Queued])]
    Backoff,
    /// Its items are being worked through.
    #[state(to = [Closing])]
    FanOut,
    /// For the answer to [`Command::Close`].
    #[state(to = [Settled])]
    Closing,
    #[state(terminal)]
    Settled(NodeState),
}

/// What keeps a node from running. The greatest among its deps decides, so the order in which
/// they settle does not matter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
enum Obstacle {
    None,
    Skip,
    Cancel,
    Failure,
    Guard,
}

impl Obstacle {
    /// What a dep that ended as `state` means for the node at the other end of an edge.
    #[inline]
    fn of(kind: EdgeKind, state: NodeState, truth: bool, always: bool) -> Obstacle {
        match (kind, state) {
            (_, NodeState::Succeeded) if kind.says_no(truth) => Obstacle::Guard,
            (_, NodeState::Succeeded) | (EdgeKind::Outcome, _) => Obstacle::None,
            (EdgeKind::Order | EdgeKind::Optional, _) if always => Obstacle::None,
            (EdgeKind::Optional, NodeState::Skipped) => Obstacle::None,
            (_, NodeState::Skipped) => Obstacle::Skip,
            (_, NodeState::Cancelled) => Obstacle::Cancel,
            (_, NodeState::Failed | NodeState::UpstreamFailed) => Obstacle::Failure,
        }
    }
}

/// What the scheduler asks of a node's rules at every step, where it is quicker to reach.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Traits {
    pub(super) class: Class,
    /// It needs pools.
    pub(super) pooled: bool,
    /// An attempt may have a time limit: a timeout, or the grace of a cleanup.
    pub(super) timed: bool,
    /// The driver is asked before it may run.
    opens: bool,
}

impl Traits {
    /// An attempt is a task and no more: it needs no thread, pool or timer, and has no items.
    #[inline]
    pub(super) fn are_plain(self) -> bool {
        self.class == Class::Async && !(self.pooled | self.timed | self.opens)
    }
}

/// The working state of a node. What outlasts the run is in its [`Record`](crate::model::record::Record).
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Node {
    pub(super) phase: Phase,
    pub(super) traits: Traits,
    obstacle: Obstacle,
    pub(super) truth: bool,
    /// Edges from deps that have not settled.
    waiting: u32,
    /// Edges to readers that have not settled, and one more if its output is kept.
    readers: u32,
    /// When it last got its entry in a queue.
    pub(super) queued_at: Time,
}

impl Node {
    /// Every node of a run that starts.
    pub(super) fn all(topology: &Topology, limits: &Limits) -> Vec<Node> {
        let traits = |rules: &Rules| Traits {
            class: topology.lanes[rules.lane].class,
            pooled: !topology.lanes[rules.lane].pools.is_empty(),
            timed: rules.policy.timeout.is_some() || rules.policy.always,
            opens: rules.fan_out.is_some() || rules.provided || limits.stored,
        };
        let traits: Vec<Traits> = topology.rules.iter().map(traits).collect();
        let facts = topology.rules_of.iter().zip(&topology.kept).zip(topology.deps.counts());
        let mut nodes = Vec::from_iter(facts.map(|((&rules, &kept), deps)| Node {
            phase: Phase::Waiting,
            traits: traits[rules as usize],
            obstacle: Obstacle::None,
            truth: false,
            waiting: deps as u32,
            readers: kept.into(),
            queued_at: Time::NEVER,
        }));
        for edge in topology.deps.all() {
            nodes[edge.node.index()].readers += u32::from(edge.kind.reads());
        }
        nodes
    }

    #[inline]
    pub(super) fn enter(&mut self, phase: Phase) {
        debug_assert!(self.phase.kind().can_go_to(phase.kind()), "{:?} to {phase:?}", self.phase);
        self.phase = phase;
    }
}

impl Scheduler {
    /// Answers [`Command::Open`]. An answer for a node that was cancelled meanwhile is ignored.
    pub(crate) fn opened(&mut self, now: Time, node: NodeIndex, answer: Opened, pools: &mut Pools) {
        self.arrive(now, pools);
        if !self.is_opening(node) {
            return;
        }
        match answer {
            Opened::Run => self.queue_node(node, self.ranked(node)),
            Opened::Items { total, reused, carried } => self.fan_out(node, total, reused, carried),
            Opened::Done { truth } => {
                self.nodes[node.index()].truth = truth;
                self.settle(node, NodeState::Succeeded);
            }
            Opened::Failed => self.settle(node, NodeState::Failed),
        }
        self.advance();
    }

    /// Whether an answer to [`Command::Open`] is still wanted.
    pub(crate) fn is_opening(&self, node: NodeIndex) -> bool {
        self.nodes[node.index()].phase == Phase::Opening
    }

    /// The first dep whose failure keeps `node` from running.
    pub(crate) fn blocker(&self, node: NodeIndex) -> Option<NodeIndex> {
        let always = self.topology.rules(node).policy.always;
        let blocks = |edge: &&Edge| match self.nodes[edge.node.index()].phase {
            Phase::Settled(state) => {
                Obstacle::of(edge.kind, state, false, always) == Obstacle::Failure
            }
            _ => false,
        };
        self.topology.deps.of(node).iter().find(blocks).map(|edge| edge.node)
    }

    /// How long ago the first attempt of `node` started.
    pub(crate) fn running_for(&self, node: NodeIndex) -> Duration {
        self.now.since(self.records[node.index()].started_at)
    }

    /// Answers [`Command::Close`].
    pub(crate) fn closed(&mut self, now: Time, node: NodeIndex, ok: bool, pools: &mut Pools) {
        self.arrive(now, pools);
        if self.nodes[node.index()].phase == Phase::Closing {
            self.settle(node, if ok { NodeState::Succeeded } else { NodeState::Failed });
            self.advance();
        }
    }

    /// Decides about every node whose deps have settled. Skips and failures pass down the graph
    /// through this loop, not through recursion.
    #[inline(never)]
    pub(super) fn advance(&mut self) {
        self.advance_inline();
    }

    #[inline(always)]
    pub(super) fn advance_inline(&mut self) {
        while let Some(node) = self.unblocked.pop_front() {
            let state = match self.nodes[node.index()].obstacle {
                Obstacle::None if !self.is_barred(node) => {
                    self.make_ready(node);
                    continue;
                }
                Obstacle::None | Obstacle::Cancel => NodeState::Cancelled,
                Obstacle::Guard | Obstacle::Skip => NodeState::Skipped,
                Obstacle::Failure => NodeState::UpstreamFailed,
            };
            self.settle(node, state);
        }
    }

    #[inline(always)]
    fn make_ready(&mut self, node: NodeIndex) {
        self.records[node.index()].ready_at = self.now;
        if !self.terse {
            self.say(Command::Ready(node));
        }
        if self.nodes[node.index()].traits.opens {
            self.nodes[node.index()].enter(Phase::Opening);
            self.say(Command::Open(node));
        } else {
            self.queue_node(node, self.ranked(node));
        }
    }

    #[inline(always)]
    pub(super) fn queue_node(&mut self, node: NodeIndex, rank: u64) {
        self.nodes[node.index()].enter(Phase::Queued);
        self.enqueue(node, rank);
    }

    /// The node's work is done. Its dependants start once its output is whole and safe.
    pub(super) fn succeed(&mut self, node: NodeIndex, truth: bool) {
        let state = &mut self.nodes[node.index()];
        state.truth = truth;
        if state.phase == Phase::FanOut || self.limits.stored {
            state.enter(Phase::Closing);
            self.say(Command::Close(node));
        } else {
            self.settle(node, NodeState::Succeeded);
        }
    }

    /// Ends a node. The caller calls [`Scheduler::advance`] afterwards.
    #[inline(never)]
    pub(super) fn settle(&mut self, node: NodeIndex, state: NodeState) {
        self.settle_inline(node, state);
    }

    /// Where `state` is known to be a success, most of this falls away.
    #[inline(always)]
    pub(super) fn settle_inline(&mut self, node: NodeIndex, state: NodeState) {
        if !self.terse || self.limits.stored || state != NodeState::Succeeded {
            self.say(Command::Settled(node, state));
        }
        let (topology, nodes) = (&*self.topology, &mut self.nodes[..]);
        let (own, record) = (&mut nodes[node.index()], &mut self.records[node.index()]);
        own.enter(Phase::Settled(state));
        (record.state, record.settled_at) = (state, self.now);
        let truth = own.truth;
        self.unsettled -= 1;
        if own.readers == 0 {
            self.released.push(node);
        }

        for edge in topology.deps.of(node).iter().filter(|edge| edge.kind.reads()) {
            let dep = &mut nodes[edge.node.index()];
            dep.readers -= 1;
            if dep.readers == 0 {
                self.released.push(edge.node);
            }
        }
        for edge in topology.dependants.of(node) {
            let always = state != NodeState::Succeeded && topology.rules(edge.node).policy.always;
            let dependant = &mut nodes[edge.node.index()];
            let obstacle = Obstacle::of(edge.kind, state, truth, always);
            if obstacle != Obstacle::None {
                dependant.obstacle = dependant.obstacle.max(obstacle);
            }
            dependant.waiting -= 1;
            if dependant.waiting == 0 {
                self.unblocked.push_back(edge.node);
            }
        }
        if state == NodeState::Failed && self.limits.fail_fast {
            self.stop(Stop::FailFast);
        }
    }
}
