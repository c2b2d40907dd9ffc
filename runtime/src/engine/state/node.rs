//! Where a node stands.

use serde::{Deserialize, Serialize};

use crate::model::edges::EdgeKind;
use crate::model::record::NodeState;
use crate::model::topology::Topology;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, crate::States)]
#[states(from_any = [Settled])]
pub(crate) enum Phase {
    /// For its deps.
    #[state(initial, to = [Opening, Working])]
    Waiting,
    /// For the answer to `Command::Open`.
    #[state(to = [Working])]
    Opening,
    /// Queued, running or in backoff, itself or its items.
    #[state(to = [Closing])]
    Working,
    /// For the answer to `Command::Close`.
    #[state(to = [Settled])]
    Closing,
    #[state(terminal)]
    Settled(NodeState),
}

/// What keeps a node from running. The greatest among its deps decides, so the order in which
/// they settle does not matter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Obstacle {
    Skip,
    Cancel,
    Failure,
    Guard,
}

impl Obstacle {
    /// What a dep that did not succeed means for the node at the other end of an edge.
    pub(crate) fn of(kind: EdgeKind, state: NodeState, is_cleanup: bool) -> Option<Obstacle> {
        match (kind, state) {
            (_, NodeState::Succeeded) | (EdgeKind::Outcome, _) => None,
            (EdgeKind::Order | EdgeKind::Optional, _) if is_cleanup => None,
            (EdgeKind::Optional, NodeState::Skipped) => None,
            (_, NodeState::Skipped | NodeState::Stopped) => Some(Obstacle::Skip),
            (_, NodeState::Cancelled) => Some(Obstacle::Cancel),
            (_, NodeState::Failed | NodeState::UpstreamFailed) => Some(Obstacle::Failure),
        }
    }

    pub(crate) fn state(self) -> NodeState {
        match self {
            Obstacle::Skip | Obstacle::Guard => NodeState::Skipped,
            Obstacle::Cancel => NodeState::Cancelled,
            Obstacle::Failure => NodeState::UpstreamFailed,
        }
    }
}

/// A node starts nothing more, and ends in `state` once its running attempts have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Halt {
    pub(crate) state: NodeState,
    /// Those attempts are told to stop.
    pub(crate) interrupts: bool,
}

/// The working state of a node. What outlasts the run is in its `Record`.
#[derive(Serialize, Deserialize)]
pub(crate) struct NodeStatus {
    pub(crate) phase: Phase,
    pub(crate) obstacle: Option<Obstacle>,
    pub(crate) halt: Option<Halt>,
    /// Its output is the `bool` `true`.
    pub(crate) truth: bool,
    /// It is not a fan-out, and its first attempt is still to be made.
    pub(crate) is_fresh: bool,
    /// It has a turn in a queue, for work that has no key.
    pub(crate) is_queued: bool,
    /// Edges from deps that have not settled or, where items stream, have not begun.
    pub(crate) waiting: u32,
    /// Edges that may yet read its output whole, and one more if that is kept.
    pub(crate) readers: u32,
}

impl NodeStatus {
    /// Every node of a run that starts.
    pub(crate) fn all(topology: &Topology) -> Vec<NodeStatus> {
        let facts = topology.kept.iter().zip(topology.deps.counts());
        let mut nodes = Vec::from_iter(facts.map(|(&kept, deps)| NodeStatus {
            phase: Phase::Waiting,
            obstacle: None,
            halt: None,
            truth: false,
            is_fresh: false,
            is_queued: false,
            waiting: deps as u32,
            readers: kept.into(),
        }));
        for edge in topology.deps.all() {
            nodes[edge.node.index()].readers += u32::from(edge.reads_whole());
        }
        nodes
    }

    #[inline]
    pub(crate) fn enter(&mut self, phase: Phase) {
        debug_assert!(self.phase.kind().can_go_to(phase.kind()), "{:?} to {phase:?}", self.phase);
        self.phase = phase;
    }

    pub(crate) fn state(&self) -> Option<NodeState> {
        if let Phase::Settled(state) = self.phase { Some(state) } else { None }
    }

    /// Whether it may start attempts.
    #[inline]
    pub(crate) fn is_working(&self) -> bool {
        self.phase == Phase::Working && self.halt.is_none()
    }
}
