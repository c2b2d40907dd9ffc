//! Attempts that have had their time, or whose node has halted.

use std::time::Duration;

use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::protocol::{Command, TaskId};
use crate::engine::state::{Attempt, Fate, Job, Sequel, Timer, Verdict};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::portable::Portable;
use crate::model::record::NodeState;
use crate::model::time::Time;
use crate::model::topology::Class;

/// An async op is given at least this long to be dropped, however short the grace period is.
const TIME_TO_DROP: Duration = Duration::from_secs(1);

impl<V: Clone, P: Pools> Step<'_, V, P> {
    pub(super) fn start_clock(&mut self, id: TaskId) {
        let node = self.state.running[id].job.node;
        if let Some(limit) =
            self.time_limit(node).filter(|_| !self.state.limits.host_times_attempts)
        {
            self.set_timer(id, self.state.now.after(limit).min(self.grace_ends(node)));
        }
    }

    pub(super) fn set_timer(&mut self, id: TaskId, due: Time) {
        let earlier = std::mem::replace(&mut self.state.running[id].timer, due);
        self.state.timers.remove(&(earlier, Timer::Attempt(id)));
        self.state.timers.extend(due.known().map(|due| (due, Timer::Attempt(id))));
    }

    pub(super) fn attempt_overdue(&mut self, id: TaskId) {
        let Attempt { fate, job: Job { node, .. }, .. } = self.state.running[id];
        match fate {
            Fate::Open => self.time_out(id, self.time_limit(node).unwrap_or_default()),
            Fate::Spared(verdict) => {
                self.interrupt(id, verdict);
                // Blocking code has had its grace.
                if self.rules(node).class == Class::Blocking {
                    self.set_timer(id, self.state.now);
                }
            }
            Fate::Decided(sequel) => self.abandon(id, sequel),
        }
    }

    fn abandon(&mut self, id: TaskId, sequel: Sequel) {
        let Some(mut attempt) = self.state.running.remove(id) else { return };
        let (node, grace) = (attempt.job.node, self.state.limits.grace);
        self.command(Command::Abandon(attempt.task));
        self.let_go_in_vain(&mut attempt, None);
        if let Some(Portable(failure)) = &mut attempt.job.last_failure {
            *failure = failure.then_abandoned(grace);
        } else if attempt.task.attempt.item.is_none()
            && let Some(failure) = self.state.ledger.take_own(node)
        {
            self.state.ledger.fail(node, failure.then_abandoned(grace));
        }
        match sequel {
            // No retry may overlap code that is still running, and no half of a batch.
            Sequel::Retry(_) | Sequel::Fail if !attempt.job.items.is_empty() => {
                self.fail_items(attempt.job)
            }
            Sequel::Retry(_) => self.follow(attempt.job, Sequel::Fail),
            _ => self.follow(attempt.job, sequel),
        }
    }

    pub(super) fn time_out(&mut self, id: TaskId, limit: Duration) {
        let Some(attempt) = self.state.running.get(id).filter(|it| it.fate == Fate::Open) else {
            return;
        };
        let rules = self.rules(attempt.job.node);
        if rules.lease && rules.class == Class::Blocking {
            self.spare(id, Verdict::TimedOut(limit));
        } else {
            self.interrupt(id, Verdict::TimedOut(limit));
        }
    }

    pub(super) fn spare(&mut self, id: TaskId, verdict: Verdict) {
        let (attempt, due) =
            (&mut self.state.running[id], self.state.now.after(self.state.limits.grace));
        attempt.fate = Fate::Spared(verdict);
        // An async op is still dropped at its own timeout.
        let is_async = self.topology.rules(attempt.job.node).class == Class::Async;
        let due = if is_async { due.min(attempt.timer) } else { due };
        self.set_timer(id, due);
        self.command(Command::Hurry(id));
    }

    pub(super) fn interrupt(&mut self, id: TaskId, verdict: Verdict) {
        let Some(mut attempt) = self.state.running.lend(id) else { return };
        let (node, rules) = (attempt.job.node, self.rules(attempt.job.node));
        let sequel = match verdict {
            Verdict::TimedOut(_) => self.after_failure(&mut attempt, Duration::ZERO),
            Verdict::Cancelled => Sequel::Cancel,
        };
        self.command(Command::Interrupt(id));
        let failure = self.failure_by(verdict, node);
        self.note_end(&mut attempt, Some(failure), sequel);
        // Blocking code may take long to notice, and its node fails on time all the same. An async op
        // is dropped at once, and what follows it should find its locks and files released.
        let fails_now = sequel == Sequel::Fail
            && rules.class == Class::Blocking
            && attempt.job.items.len() <= 1
            && !self.is_awaited_item_by_item(node);
        let job = fails_now.then(|| {
            let (items, last_failure) =
                (std::mem::take(&mut attempt.job.items), attempt.job.last_failure.take());
            Job {
                items,
                last_failure,
                attempts: attempt.job.attempts,
                ..Job::new(node, Default::default())
            }
        });
        attempt.fate = Fate::Decided(if fails_now { Sequel::Nothing } else { sequel });
        self.state.running.insert(attempt);
        let least = if rules.class == Class::Async { TIME_TO_DROP } else { Duration::ZERO };
        self.set_timer(id, self.state.now.after(self.state.limits.grace.max(least)));
        if let Some(job) = job {
            *self.state.lingering.entry(node).or_default() += 1;
            self.follow(job, Sequel::Fail);
        }
    }

    /// A source or reader that is stopped because its own node has failed ends with the cause of that.
    pub(super) fn failure_by(&mut self, verdict: Verdict, node: NodeIndex) -> Failure {
        let has_failed =
            self.state.node(node).halt.is_some_and(|halt| halt.state == NodeState::Failed);
        let is_whole_node =
            self.rules(node).stage.is_some_and(|stage| !self.plan(stage).fans_out());
        match verdict {
            Verdict::Cancelled if has_failed && is_whole_node => {
                self.state.ledger.take_own(node).unwrap_or_else(|| self.failure_of_items(node))
            }
            Verdict::Cancelled => Failure::cancelled(),
            Verdict::TimedOut(limit) => Failure::timeout(limit),
        }
    }

    fn is_awaited_item_by_item(&self, node: NodeIndex) -> bool {
        let mut dependants = self.topology.dependants.of(node).iter();
        dependants.any(|edge| edge.streams && self.rules(edge.node).policy.always)
    }

    /// The cleanups of a node wait for the blocking code that it has gone on without.
    pub(super) fn stop_lingering(&mut self, node: NodeIndex) {
        let Some(count) = self.state.lingering.get_mut(&node) else { return };
        *count -= 1;
        if *count > 0 {
            return;
        }
        self.state.lingering.remove(&node);
        if self.state.node(node).state().is_some() {
            for edge in self.topology.dependants.of(node) {
                if !edge.streams && self.rules(edge.node).policy.always {
                    self.unblock(edge.node);
                }
            }
        }
    }
}
