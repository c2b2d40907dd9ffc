//! Stopping early: the whole run, or one node and the part of a stream that depends on it.

use std::collections::VecDeque;
use std::time::Duration;

use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::protocol::Command;
use crate::engine::state::{Due, Fate, Halt, Job, Phase, Sequel, State, Stopping, Timer, Verdict};
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Stop};
use crate::model::time::Time;
use crate::model::topology::Topology;

impl<V, P> State<V, P> {
    /// When the run began to hurry a cleanup that has no timeout of its own.
    fn hurried_at(&self, topology: &Topology, node: NodeIndex) -> Option<Time> {
        let policy = &topology.rules(node).policy;
        self.stop?.hurried_at.filter(|_| policy.always && policy.timeout.is_none())
    }

    /// How long an attempt that starts now may take.
    pub(crate) fn time_limit(&self, topology: &Topology, node: NodeIndex) -> Option<Duration> {
        let timeout = topology.rules(node).policy.timeout;
        timeout.or_else(|| self.hurried_at(topology, node).map(|_| self.limits.grace))
    }
}

impl<V: Clone, P: Pools> Step<'_, V, P> {
    /// Whether the run has stopped as far as this node is concerned.
    #[inline]
    pub(super) fn is_barred(&self, node: NodeIndex) -> bool {
        self.state.stop.is_some() && !self.rules(node).policy.always
    }

    pub(super) fn time_limit(&self, node: NodeIndex) -> Option<Duration> {
        self.state.time_limit(self.topology, node)
    }

    /// When the grace of a cleanup that has started is over, for all its attempts and items together.
    /// On a stream it does not begin while more items may come.
    pub(super) fn grace_ends(&self, node: NodeIndex) -> Time {
        let Some(hurried_at) = self.state.hurried_at(self.topology, node) else {
            return Time::NEVER;
        };
        let stage = self.rules(node).stage.map(|stage| &self.state.stages[stage as usize]);
        let began = hurried_at.max(self.state.records[node.index()].started_at);
        stage.map_or(began, |stage| began.max(stage.inflow_ended)).after(self.state.limits.grace)
    }

    /// Nodes that wait for deps are left alone: they are decided when those have settled, so a
    /// cleanup never starts before the work that it follows has ended.
    pub(super) fn stop(&mut self, reason: Stop) {
        if self.state.stop.is_some_and(|stop| stop.strongest >= reason) {
            return;
        }
        let first = Stopping { first: reason, strongest: reason, hurried_at: None };
        let stop = self.state.stop.get_or_insert(first);
        stop.strongest = reason;
        if reason >= Stop::Deadline && stop.hurried_at.is_none() {
            stop.hurried_at = Some(self.state.now);
            self.command(Command::HurryStore);
            self.hurry_cleanups();
        }
        for node in NodeIndex::all(self.topology.len()) {
            if self.is_barred(node) && self.state.node(node).phase != Phase::Waiting {
                self.halt(node, NodeState::Cancelled, reason != Stop::BudgetSpent);
            }
        }
    }

    fn hurry_cleanups(&mut self) {
        let open = self.state.running.iter().filter(|attempt| attempt.fate == Fate::Open);
        let hurried = open.filter(|it| self.state.hurried_at(self.topology, it.job.node).is_some());
        for id in Vec::from_iter(hurried.map(|attempt| attempt.task.id)) {
            self.set_timer(id, self.state.now.after(self.state.limits.grace));
        }
        let backoffs = self.state.backoffs.iter();
        let too_late = backoffs.filter(|(_, (due, job))| *due >= self.grace_ends(job.node));
        for backoff in Vec::from_iter(too_late.map(|(&backoff, _)| backoff)) {
            self.take_backoff(backoff).into_iter().for_each(|job| self.follow(job, Sequel::Fail));
        }
    }

    fn take_backoff(&mut self, backoff: u64) -> Option<Job> {
        let (due, job) = self.state.backoffs.remove(&backoff)?;
        self.state.timers.remove(&(due, Timer::Retry(backoff)));
        Some(job)
    }

    /// Starts nothing more of `node`, nor of what reads its stream, nor of the streams that only those
    /// needed. The first reason stands. A result that is being committed is finished work, and is left alone.
    pub(super) fn halt(&mut self, node: NodeIndex, state: NodeState, interrupts: bool) {
        self.halt_all(VecDeque::from([(node, Halt { state, interrupts })]));
    }

    /// `node` needs no more of any stream.
    pub(super) fn want_nothing(&mut self, node: NodeIndex) {
        let mut unwanted = VecDeque::new();
        self.find_unwanted(node, &mut unwanted);
        self.halt_all(unwanted);
    }

    fn halt_all(&mut self, mut halts: VecDeque<(NodeIndex, Halt)>) {
        while let Some((node, halt)) = halts.pop_front() {
            let status = &mut self.state.nodes[node.index()];
            if matches!(status.phase, Phase::Closing | Phase::Settled(_)) {
                continue;
            }
            self.state.needs_sweep |= status.phase == Phase::Working;
            if let Some(earlier) = &mut status.halt {
                earlier.interrupts |= halt.interrupts;
                continue;
            }
            status.halt = Some(halt);
            let (phase, was_fresh) = (status.phase, std::mem::take(&mut status.is_fresh));
            if let Some(stage) = self.rules(node).stage {
                self.shut(stage);
            }
            self.find_unwanted(node, &mut halts);
            if phase == Phase::Working {
                halts.extend(self.passed_on(node, halt));
            }
            if phase == Phase::Opening {
                self.wind_down(node);
            } else if was_fresh {
                self.end_job(node, self.rules(node), halt.state);
            }
        }
    }

    /// What the halt of `node` means for those that read its stream.
    fn passed_on(&self, node: NodeIndex, halt: Halt) -> impl Iterator<Item = (NodeIndex, Halt)> {
        let state = match halt.state {
            NodeState::Failed | NodeState::UpstreamFailed => Some(NodeState::UpstreamFailed),
            NodeState::Cancelled => Some(NodeState::Cancelled),
            _ => None,
        };
        let readers = self.topology.dependants.of(node).iter();
        let readers = readers.filter(|edge| edge.streams && !self.rules(edge.node).policy.always);
        readers.filter_map(move |edge| Some((edge.node, Halt { state: state?, ..halt })))
    }

    fn find_unwanted(&mut self, node: NodeIndex, halts: &mut VecDeque<(NodeIndex, Halt)>) {
        // After a stop, all of them are cancelled.
        let counts = self.topology.flows.has_streams() && self.state.stop.is_none();
        if !counts || self.rules(node).policy.always || !self.state.wanting_nothing.insert(node) {
            return;
        }
        for dep in self.topology.deps.of(node).iter().map(|edge| edge.node) {
            let Some(stage) = self.rules(dep).stage.filter(|&stage| self.plan(stage).streams)
            else {
                continue;
            };
            self.state.stage(stage).wanted -= 1;
            if self.state.stage(stage).wanted == 0 && !self.rules(dep).policy.always {
                halts.push_back((dep, Halt { state: NodeState::Stopped, interrupts: true }));
            }
        }
    }

    /// Ends a node that halted before it began.
    pub(super) fn wind_down(&mut self, node: NodeIndex) {
        let halt = self.state.node(node).halt.expect("only a halted node winds down");
        let Some(stage) = self.rules(node).stage else { return self.settle(node, halt.state) };
        // It may have to wait for the failure that it is going to pass on. That may wait for the items
        // under way, and those for the stages and cleanups after this one, which must not wait for it.
        self.state.node(node).enter(Phase::Working);
        self.state.review_later(stage);
        self.state.stage(stage).is_wound_down = true;
        for edge in self.topology.dependants.of(node).iter().filter(|edge| edge.streams) {
            self.unblock(edge.node);
        }
        self.halt_all(self.passed_on(node, halt).collect());
    }

    /// Takes the jobs of halted nodes out of wherever they wait, and tells their attempts. It passes
    /// over everything once, however many nodes have halted.
    pub(super) fn sweep(&mut self) {
        self.state.needs_sweep = false;
        self.sweep_attempts();
        let State { nodes, backoffs, queues, to_estimate, .. } = self.state;
        let is_halted = |node: NodeIndex| nodes[node.index()].halt.is_some();
        let late = backoffs.iter().filter(|(_, (_, job))| is_halted(job.node));
        let late = Vec::from_iter(late.map(|(&backoff, _)| backoff));
        let due = queues.due.extract_if(.., |&(node, _), _| is_halted(node));
        let due = Vec::from_iter(due.flat_map(|(_, line)| line));
        let (mut jobs, live) = to_estimate.drain(..).partition(|job| is_halted(job.node));
        *to_estimate = live;
        VecDeque::extend(
            &mut jobs,
            late.into_iter().filter_map(|backoff| self.take_backoff(backoff)),
        );
        for due in due {
            match due {
                Due::Job(job) => jobs.push_back(job),
                // It is about to learn that it cannot go on, for which it needs no slot.
                Due::Parked(id) => self.wake_without_slots(id),
            }
        }
        jobs.into_iter().for_each(|job| self.follow(job, Sequel::Cancel));
        self.sweep_lanes();
    }

    fn sweep_attempts(&mut self) {
        let halt_of = |node: NodeIndex| self.state.nodes[node.index()].halt;
        let halted =
            self.state.running.iter().filter_map(|it| Some((it.task.id, halt_of(it.job.node)?)));
        for (id, halt) in Vec::from_iter(halted) {
            let attempt = &mut self.state.running[id];
            let rules = self.topology.rules(attempt.job.node);
            let plan = rules.stage.map(|stage| &self.topology.flows.stages[stage as usize]);
            // Nothing else would end a source. A reader is told of a failure by its stream.
            let must_end = halt.interrupts
                || plan.is_some_and(|plan| {
                    plan.feeds.is_some()
                        || (plan.is_reader && halt.state != NodeState::UpstreamFailed)
                });
            match attempt.fate {
                Fate::Open if must_end && rules.lease && attempt.holds_slots => {
                    self.spare(id, Verdict::Cancelled)
                }
                Fate::Open if must_end => self.interrupt(id, Verdict::Cancelled),
                _ => {}
            }
        }
    }
}
