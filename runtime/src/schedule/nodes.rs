//! The life of a node: when it becomes ready, when it cannot run, and what its end sets free.

use std::time::Duration;

use super::{Command, Opened, Pools, Scheduler};
use crate::data::name::NodeId;
use crate::data::record::{NodeState, Record, Stop};
use crate::data::time::Time;
use crate::data::topology::{Edge, EdgeKind, Topology};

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
    fn of(kind: EdgeKind, state: NodeState, truth: bool, always: bool) -> Obstacle {
        match (kind, state) {
            (EdgeKind::When, NodeState::Succeeded) if !truth => Obstacle::Guard,
            (EdgeKind::Unless, NodeState::Succeeded) if truth => Obstacle::Guard,
            (_, NodeState::Succeeded) | (EdgeKind::Outcome, _) => Obstacle::None,
            (EdgeKind::Order | EdgeKind::Optional, _) if always => Obstacle::None,
            (EdgeKind::Optional, NodeState::Skipped) => Obstacle::None,
            (_, NodeState::Skipped) => Obstacle::Skip,
            (_, NodeState::Cancelled) => Obstacle::Cancel,
            (_, NodeState::Failed | NodeState::UpstreamFailed) => Obstacle::Failure,
        }
    }
}

#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Node {
    pub(super) phase: Phase,
    obstacle: Obstacle,
    truth: bool,
    /// Edges from deps that have not settled.
    waiting: u32,
    /// Edges to readers that have not settled.
    readers: u32,
    pub(super) attempts: u32,
    ready_at: Time,
    pub(super) started_at: Time,
    settled_at: Time,
}

impl Node {
    pub(super) fn new(topology: &Topology, node: NodeId) -> Node {
        let readers = topology.dependants.of(node).iter().filter(|edge| edge.kind.reads());
        Node {
            phase: Phase::Waiting,
            obstacle: Obstacle::None,
            truth: false,
            waiting: topology.deps.of(node).len() as u32,
            readers: readers.count() as u32,
            attempts: 0,
            ready_at: Time::NEVER,
            started_at: Time::NEVER,
            settled_at: Time::NEVER,
        }
    }

    pub(super) fn enter(&mut self, phase: Phase) {
        debug_assert!(self.phase.kind().can_go_to(phase.kind()), "{:?} to {phase:?}", self.phase);
        self.phase = phase;
    }

    pub(super) fn record(&self) -> Record {
        Record {
            state: match self.phase {
                Phase::Settled(state) => state,
                _ => NodeState::Cancelled,
            },
            attempts: self.attempts,
            ready_at: self.ready_at,
            started_at: self.started_at,
            settled_at: self.settled_at,
        }
    }
}

impl Scheduler {
    /// Answers [`Command::Open`]. An answer for a node that was cancelled meanwhile is ignored.
    pub(crate) fn opened(&mut self, now: Time, node: NodeId, answer: Opened, pools: &mut Pools) {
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
    pub(crate) fn is_opening(&self, node: NodeId) -> bool {
        self.nodes[node.index()].phase == Phase::Opening
    }

    /// The first dep whose failure keeps `node` from running.
    pub(crate) fn blocker(&self, node: NodeId) -> Option<NodeId> {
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
    pub(crate) fn running_for(&self, node: NodeId) -> Duration {
        self.now.since(self.nodes[node.index()].started_at)
    }

    /// Answers [`Command::Close`].
    pub(crate) fn closed(&mut self, now: Time, node: NodeId, ok: bool, pools: &mut Pools) {
        self.arrive(now, pools);
        if self.nodes[node.index()].phase == Phase::Closing {
            self.settle(node, if ok { NodeState::Succeeded } else { NodeState::Failed });
            self.advance();
        }
    }

    /// Decides about every node whose deps have settled. Skips and failures pass down the graph
    /// through this loop, not through recursion.
    pub(super) fn advance(&mut self) {
        while let Some(node) = self.unblocked.pop_front() {
            match self.nodes[node.index()].obstacle {
                Obstacle::Guard | Obstacle::Skip => self.settle(node, NodeState::Skipped),
                Obstacle::Failure => self.settle(node, NodeState::UpstreamFailed),
                Obstacle::Cancel => self.settle(node, NodeState::Cancelled),
                Obstacle::None if self.is_barred(node) => self.settle(node, NodeState::Cancelled),
                Obstacle::None => self.make_ready(node),
            }
        }
    }

    fn make_ready(&mut self, node: NodeId) {
        self.nodes[node.index()].ready_at = self.now;
        if !self.terse {
            self.commands.push_back(Command::Ready(node));
        }
        let rules = self.topology.rules(node);
        if rules.fan_out.is_some() || rules.provided || self.limits.stored {
            self.nodes[node.index()].enter(Phase::Opening);
            self.commands.push_back(Command::Open(node));
        } else {
            self.queue_node(node, self.ranked(node));
        }
    }

    pub(super) fn queue_node(&mut self, node: NodeId, rank: u64) {
        self.nodes[node.index()].enter(Phase::Queued);
        self.enqueue(node, rank);
    }

    /// The node's work is done. Its dependants start once its output is whole and safe.
    pub(super) fn succeed(&mut self, node: NodeId, truth: bool) {
        let state = &mut self.nodes[node.index()];
        state.truth = truth;
        if state.phase == Phase::FanOut || self.limits.stored {
            state.enter(Phase::Closing);
            self.commands.push_back(Command::Close(node));
        } else {
            self.settle(node, NodeState::Succeeded);
        }
    }

    /// Ends a node. The caller calls [`Scheduler::advance`] afterwards.
    pub(super) fn settle(&mut self, node: NodeId, state: NodeState) {
        let topology = &*self.topology;
        let own = &mut self.nodes[node.index()];
        own.enter(Phase::Settled(state));
        own.settled_at = self.now;
        let truth = own.truth;
        self.unsettled -= 1;
        if !self.terse || self.limits.stored || state != NodeState::Succeeded {
            self.commands.push_back(Command::Settled(node, state));
        }
        if own.readers == 0 && !topology.kept[node.index()] {
            self.released.push(node);
        }

        for edge in topology.deps.of(node).iter().filter(|edge| edge.kind.reads()) {
            let dep = &mut self.nodes[edge.node.index()];
            dep.readers -= 1;
            if dep.readers == 0 && !topology.kept[edge.node.index()] {
                self.released.push(edge.node);
            }
        }
        for edge in topology.dependants.of(node) {
            let always = state != NodeState::Succeeded && topology.rules(edge.node).policy.always;
            let dependant = &mut self.nodes[edge.node.index()];
            dependant.obstacle =
                dependant.obstacle.max(Obstacle::of(edge.kind, state, truth, always));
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
