//! The life of a node: when it becomes ready, when it cannot run, and what its end sets free.

use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::protocol::{Closing, Command, Happened, Known, Opened};
use crate::engine::state::{ItemIds, Job, Obstacle, Phase, Why};
use crate::model::edges::Edge;
use crate::model::failure::{Failure, FailureKind};
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Origin, Stop};
use crate::model::topology::Rules;

impl<V: Clone, P: Pools> Step<'_, V, P> {
    /// Decides about a node that waits for no dep any more.
    #[inline]
    pub(super) fn decide(&mut self, node: NodeIndex) {
        let status = &self.state.nodes[node.index()];
        debug_assert!(status.phase == Phase::Waiting && status.waiting == 0);
        if let Some(obstacle) = status.obstacle {
            return self.settle(node, obstacle.state());
        } else if status.halt.is_some() {
            return self.wind_down(node);
        } else if self.is_barred(node) {
            return self.settle(node, NodeState::Cancelled);
        }
        self.state.records[node.index()].ready_at = self.state.now;
        self.emit(|_| Happened::Ready(node));
        if !self.state.saved.nodes.is_empty()
            && let Some(known) = self.state.saved.nodes.remove(&node)
        {
            return self.take_over(node, known);
        }
        let rules = self.rules(node);
        if self.state.limits.stored
            || rules.stage.is_some_and(|stage| self.plan(stage).is_over_lists())
        {
            self.state.node(node).enter(Phase::Opening);
            self.command(Command::Open(node));
        } else {
            self.begin(node, rules, false);
        }
    }

    pub(super) fn opened(&mut self, node: NodeIndex, answer: Result<Opened<V>, Failure>) {
        if self.state.node(node).phase != Phase::Opening {
            return self.state.ledger.released.opened(answer);
        }
        let failure = match answer {
            Ok(Opened::Reused(known)) => return self.take_over(node, known),
            Ok(Opened::Run { looks_up, lists, page }) => {
                let is_there = |edge: &Edge| self.is_there(edge);
                let opened = match self.topology.deps.of(node).iter().all(is_there) {
                    true => self.open_lists(node, looks_up, lists, page),
                    false => Err(Failure::new("the store has left out an output that it reads")),
                };
                let Err(failure) = opened else {
                    return self.begin(node, self.rules(node), looks_up);
                };
                failure
            }
            Err(failure) => failure,
        };
        self.state.ledger.fail(node, failure);
        self.settle(node, NodeState::Failed);
    }

    /// False for an input whose node was reused without it, which must not look like a skip.
    fn is_there(&self, edge: &Edge) -> bool {
        let has_it = match self.rules(edge.node).stage.filter(|_| edge.streams) {
            Some(stage) => self.state.stages[stage as usize].has_begun,
            None => self.state.ledger.outputs[edge.node.index()].is_some(),
        };
        has_it
            || !edge.kind.reads()
            || self.state.nodes[edge.node.index()].state() != Some(NodeState::Succeeded)
    }

    #[inline(never)]
    fn take_over(&mut self, node: NodeIndex, known: Known<V>) {
        self.state.node(node).truth = known.truth;
        self.state.ledger.keep(node, known);
        self.settle(node, NodeState::Succeeded);
    }

    #[inline]
    fn begin(&mut self, node: NodeIndex, rules: &Rules, looks_up: bool) {
        self.state.node(node).enter(Phase::Working);
        if let Some(stage) = rules.stage {
            self.begin_stage(stage, looks_up);
            if rules.fans_out {
                return;
            }
        }
        if rules.estimated {
            self.estimate_whole(node);
        } else {
            self.state.node(node).is_fresh = true;
            self.queue_node(node, rules);
        }
    }

    #[cold]
    fn estimate_whole(&mut self, node: NodeIndex) {
        self.state.to_estimate.push_back(Job::new(node, ItemIds::NONE));
    }

    /// The node's work is done. Its dependants start once its output is whole and safe.
    #[inline]
    pub(super) fn close(&mut self, node: NodeIndex, has_results: bool) {
        if has_results || self.state.limits.stored {
            self.state.node(node).enter(Phase::Closing);
            self.command(Command::Close(node, Closing::Output));
        } else {
            self.settle(node, NodeState::Succeeded);
        }
    }

    pub(super) fn closed(
        &mut self,
        node: NodeIndex,
        output: Option<Known<V>>,
        answer: Result<(), Failure>,
    ) {
        debug_assert_eq!(self.state.node(node).phase, Phase::Closing, "nothing else ends it");
        let halted = self.state.node(node).halt.map(|halt| halt.state);
        if let Some(output) = output {
            self.state.ledger.keep(node, output);
        }
        let state = match answer {
            Ok(()) => halted.unwrap_or(NodeState::Succeeded),
            Err(failure) => {
                self.state.ledger.fail(node, failure);
                NodeState::Failed
            }
        };
        self.settle(node, state);
    }

    /// Ends a node.
    #[inline]
    pub(super) fn settle(&mut self, node: NodeIndex, state: NodeState) {
        let rules = self.rules(node);
        if state != NodeState::Succeeded {
            self.explain(node, state);
        }
        if let Some(stage) = rules.stage {
            self.end_stage(stage, state);
        }
        self.state.node(node).enter(Phase::Settled(state));
        let record = &mut self.state.records[node.index()];
        (record.state, record.settled_at) = (state, self.state.now);
        self.state.unsettled -= 1;
        if self.state.limits.stored {
            self.command(Command::Settled(node, state));
        }
        self.emit(|run| {
            Happened::Settled(node, state, Origin::of(state, run.ledger.origins.get(&node)))
        });
        self.release_inputs(node, state);
        let holds_cleanups = self.state.lingering.contains_key(&node);
        let truth = self.state.node(node).truth;
        for edge in self.topology.dependants.of(node) {
            if let Some(obstacle) = self.obstacle((node, state, truth), edge.node, edge) {
                self.obstruct(edge.node, obstacle);
            }
            if edge.streams {
                self.stream_ended(node, edge.node);
            } else if !(holds_cleanups && self.rules(edge.node).policy.always) {
                self.unblock(edge.node);
            }
        }
        if state == NodeState::Failed && self.state.limits.fail_fast {
            self.stop(Stop::FailFast);
        }
    }

    #[inline]
    fn release_inputs(&mut self, node: NodeIndex, state: NodeState) {
        let may_run_again = self.state.limits.may_restart && self.note_standing(node, state);
        if self.state.node(node).readers == 0 {
            self.state.ledger.release(node);
        }
        let deps = self.topology.deps.of(node);
        self.state.ledger.released.values.reserve(deps.len());
        for edge in deps.iter().filter(|edge| edge.reads_whole()) {
            if may_run_again && self.state.standings[edge.node.index()].is_final {
                continue;
            }
            let dep = self.state.node(edge.node);
            dep.readers -= 1;
            // A reader of a stream may settle before one of the lists that it takes whole.
            if dep.readers == 0 && dep.state().is_some() {
                self.state.ledger.release(edge.node);
            }
        }
    }

    #[inline]
    pub(super) fn unblock(&mut self, node: NodeIndex) {
        let status = self.state.node(node);
        status.waiting -= 1;
        if status.waiting == 0 {
            self.state.unblocked.push_back(node);
        }
    }

    /// What `dep`, which has settled, means for `node`. `edge` joins them, in either direction.
    #[inline]
    fn obstacle(
        &self,
        (dep, state, truth): (NodeIndex, NodeState, bool),
        node: NodeIndex,
        edge: &Edge,
    ) -> Option<Obstacle> {
        match state {
            NodeState::Succeeded => edge.kind.says_no(truth).then_some(Obstacle::Guard),
            state => self.obstacle_without_output(dep, state, node, edge),
        }
    }

    #[inline(never)]
    fn obstacle_without_output(
        &self,
        dep: NodeIndex,
        state: NodeState,
        node: NodeIndex,
        edge: &Edge,
    ) -> Option<Obstacle> {
        // It has had all that it wanted of the stream.
        if state == NodeState::Stopped && self.state.wanting_nothing.contains(&node) {
            return None;
        }
        let is_cleanup = self.rules(node).policy.always;
        let has_leases = match self.rules(dep).stage.filter(|_| edge.streams) {
            Some(stage) => self.state.stages[stage as usize].has_begun,
            None => self.state.ledger.outputs[dep.index()].is_some(),
        };
        let releases_them = is_cleanup && edge.kind.releases() && has_leases;
        Obstacle::of(edge.kind, state, is_cleanup).filter(|_| !releases_them)
    }

    #[inline(never)]
    fn obstruct(&mut self, node: NodeIndex, obstacle: Obstacle) {
        let status = self.state.node(node);
        status.obstacle = status.obstacle.max(Some(obstacle));
        // Only a stream can fail while its dependants are at work, or is held up by one that waits.
        if self.topology.flows.has_streams() {
            self.halt(node, obstacle.state(), false);
        }
    }

    /// The first dep whose failure keeps `node` from running.
    pub(super) fn blocker(&self, node: NodeIndex) -> Option<NodeIndex> {
        let blocks = |edge: &&Edge| {
            let dep = &self.state.nodes[edge.node.index()];
            let obstacle = |state| self.obstacle((edge.node, state, dep.truth), node, edge);
            dep.state().and_then(obstacle) == Some(Obstacle::Failure)
        };
        self.topology.deps.of(node).iter().find(blocks).map(|edge| edge.node)
    }

    /// Gives a node that did not succeed its final failure.
    #[cold]
    fn explain(&mut self, node: NodeIndex, state: NodeState) {
        // What it has leased is still to be released.
        if !self.rules(node).lease {
            self.state.ledger.release(node);
        }
        let own = self.state.ledger.take_own(node);
        let failure = match (state, &own) {
            (NodeState::UpstreamFailed, _) => {
                let dep = self.blocker(node);
                debug_assert!(dep.is_some(), "it settles only after a dep that failed");
                let why = dep.and_then(|dep| self.state.ledger.whys.get(&dep));
                let root = if let Some(&Why::Blocked(root)) = why { Some(root) } else { dep };
                self.state.ledger.released.failures.extend(own);
                return root
                    .into_iter()
                    .for_each(|root| self.state.ledger.set_why(node, Why::Blocked(root)));
            }
            (NodeState::Failed, Some(own)) => own.clone(),
            (NodeState::Failed, None) => self.failure_of_items(node),
            (NodeState::Cancelled, own) => {
                own.as_ref().map_or_else(Failure::cancelled, Failure::then_cancelled)
            }
            (NodeState::Stopped, _) => Failure::with_kind(
                FailureKind::Skipped,
                "stopped, since nothing needed the rest of it",
            ),
            (NodeState::Skipped | NodeState::Succeeded, _) => Failure::skipped(),
        };
        self.state.ledger.released.failures.extend(own);
        self.state.ledger.fail(node, failure);
    }
}
