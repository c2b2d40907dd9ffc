//! A short cut for the commonest step: one plain attempt succeeds, and the next takes its slot.
//!
//! It decides nothing of its own. It does what [`Scheduler::finished`] and then
//! [`Scheduler::poll_start`] would, without the questions whose answers are known beforehand. The
//! simulation plays both side by side and compares them.

use super::nodes::Phase;
use super::{Pools, Scheduler, Task};
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::model::time::Time;

impl Scheduler {
    /// Whether the success of `task` may be reported with [`Scheduler::relay`].
    #[inline(always)]
    pub(crate) fn may_relay(&self, now: Time, task: &Task, pools: &Pools) -> bool {
        self.terse
            && self.limits.max_workers.is_none()
            && pools.is_empty()
            && self.timers.first().is_none_or(|&(due, _)| due > now.max(self.now))
            && task.number == 1
            && self.nodes[task.node.index()].traits.are_plain()
            && self.running.is_undisturbed(task.id)
    }

    /// `task` has succeeded, which is [`Ending::Unsaid`](super::Ending::Unsaid). If this returns true,
    /// `task` is the next async attempt, which has started. If not, `poll_start` may still find one.
    #[inline(always)]
    pub(crate) fn relay(&mut self, now: Time, task: &mut Task, truth: bool) -> bool {
        self.now = self.now.max(now);
        self.nodes[task.node.index()].truth = truth;
        self.settle_inline(task.node, NodeState::Succeeded);
        self.ready.follows = true;
        self.advance_inline();
        self.ready.follows = false;

        // What the driver answers to a command may make other nodes ready, which could come first.
        let has_news = self.has_news();
        let is_plain = |node: NodeIndex| {
            let state = &self.nodes[node.index()];
            !has_news
                && state.phase == Phase::Queued
                && state.traits.are_plain()
                && self.records[node.index()].attempts == 0
        };
        let Some(next) = self.ready.take_async_if(is_plain) else {
            self.running.vacate(task.id.slot);
            return false;
        };
        self.nodes[next.index()].enter(Phase::Running);
        let record = &mut self.records[next.index()];
        (record.attempts, record.started_at) = (1, self.now);
        self.running.hand_over(task, next, self.now);
        true
    }
}
