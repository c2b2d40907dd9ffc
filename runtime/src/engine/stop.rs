//! Stopping early: after a cancel, the deadline, a failure under `fail_fast`, or a dropped run.

use std::time::Duration;

use super::attempts::Sequel;
use super::nodes::Phase;
use super::{Pools, Scheduler, Timer, Verdict};
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Stop};
use crate::model::time::Time;

#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Stopping {
    pub(super) first: Stop,
    strongest: Stop,
    /// When cleanups began to run on borrowed time. `fail_fast` alone does not hurry them.
    hurried_at: Option<Time>,
}

impl Scheduler {
    /// Stops the run, for a `reason` from outside.
    pub(crate) fn cancel(&mut self, now: Time, reason: Stop, pools: &mut Pools) {
        self.arrive(now, pools);
        self.stop(reason);
        self.advance();
    }

    /// Whether the run has stopped as far as this node is concerned.
    #[inline]
    pub(super) fn is_barred(&self, node: NodeIndex) -> bool {
        self.stop.as_ref().is_some_and(|stop| {
            stop.strongest == Stop::Dropped || !self.topology.rules(node).policy.always
        })
    }

    /// When the grace period began for a cleanup that has no timeout of its own.
    fn grace_began(&self, node: NodeIndex) -> Option<Time> {
        let hurried_at = self.stop.as_ref()?.hurried_at?;
        self.topology.rules(node).policy.timeout.is_none().then_some(hurried_at)
    }

    /// How long an attempt may take.
    pub(super) fn time_limit(&self, node: NodeIndex) -> Option<Duration> {
        let timeout = self.topology.rules(node).policy.timeout;
        timeout.or_else(|| self.grace_began(node).map(|_| self.limits.grace))
    }

    /// When the grace of a cleanup that has started is over, for all its attempts and items together.
    pub(super) fn last_call(&self, node: NodeIndex) -> Time {
        let started_at = self.records[node.index()].started_at;
        self.grace_began(node)
            .map_or(Time::NEVER, |began| began.max(started_at).after(self.limits.grace))
    }

    /// Nodes that wait for deps are left alone: they are decided when those have settled, so a
    /// cleanup never starts before the work that it follows has ended.
    pub(super) fn stop(&mut self, reason: Stop) {
        if self.stop.as_ref().is_some_and(|stop| stop.strongest >= reason) {
            return;
        }
        let stop = self.stop.get_or_insert(Stopping {
            first: reason,
            strongest: reason,
            hurried_at: None,
        });
        stop.strongest = reason;
        let hurry = reason != Stop::FailFast && stop.hurried_at.is_none();
        if hurry {
            stop.hurried_at = Some(self.now);
        }
        self.stop_attempts(hurry);
        self.stop_nodes();
        self.stop_backoffs();
    }

    fn stop_attempts(&mut self, hurry: bool) {
        for attempt in self.running.all() {
            let (node, slot) = (attempt.task.node, attempt.task.id.slot);
            match attempt.sequel {
                None if self.is_barred(node) => {
                    self.interrupt(attempt, Verdict::Cancelled, Sequel::Cancel)
                }
                Some(Sequel::Retry(_)) if self.is_barred(node) => {
                    self.set_sequel(slot, Sequel::Cancel)
                }
                None if hurry && self.grace_began(node).is_some() => {
                    self.set_timer(slot, self.now.after(self.limits.grace));
                }
                _ => {}
            }
        }
    }

    fn stop_nodes(&mut self) {
        for node in NodeIndex::all(self.nodes.len()) {
            match self.nodes[node.index()].phase {
                _ if !self.is_barred(node) => {}
                Phase::Opening | Phase::Queued | Phase::Backoff => {
                    self.settle(node, NodeState::Cancelled)
                }
                Phase::FanOut => self.give_up(node, NodeState::Cancelled),
                // A result that is being committed is finished work.
                Phase::Waiting | Phase::Running | Phase::Closing | Phase::Settled(_) => {}
            }
        }
    }

    /// Drops the retries of cancelled nodes, and fails the cleanups whose retry would come too late.
    fn stop_backoffs(&mut self) {
        for (due, timer) in self.timers.clone() {
            let Timer::Retry { node, item, .. } = timer else { continue };
            if self.is_barred(node) {
                self.timers.remove(&(due, timer));
            } else if due >= self.last_call(node) && self.timers.remove(&(due, timer)) {
                self.conclude(node, item, Sequel::Fail);
            }
        }
    }
}
