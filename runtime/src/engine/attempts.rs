//! Running attempts: their slots, their timeouts, and whether they are tried again.

use std::time::Duration;

use super::nodes::Phase;
use super::ready::AGAIN;
use super::{Command, Ending, Outcome, Pools, Scheduler, Task, TaskId, Timer, Verdict};
use crate::model::event::Wait;
use crate::model::name::NodeIndex;
use crate::model::random;
use crate::model::record::NodeState;
use crate::model::time::Time;
use crate::model::topology::Class;

/// An async op is given at least this long to be dropped, however short the grace period is.
const TIME_TO_DROP: Duration = Duration::from_secs(1);

/// What follows an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(super) enum Sequel {
    Succeed {
        truth: bool,
    },
    Retry(Time),
    Fail,
    Cancel,
    /// The node has gone on without it.
    Nothing,
}

#[derive(Debug, Clone, Copy)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Attempt {
    pub(super) task: Task,
    started_at: Time,
    /// When its [`Timer::Attempt`] is due.
    timer: Time,
    /// Set when it is interrupted: its fate is decided, and takes effect once it has let go.
    pub(super) sequel: Option<Sequel>,
}

/// The attempts that hold slots.
#[derive(Default)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Running {
    slots: Vec<Option<Attempt>>,
    vacant: Vec<u32>,
    started: u32,
    blocking: usize,
}

impl Running {
    pub(super) fn len(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn blocking(&self) -> usize {
        self.blocking
    }

    #[inline]
    pub(super) fn get(&self, id: TaskId) -> Option<Attempt> {
        self.slots[id.slot as usize].filter(|attempt| attempt.task.id == id)
    }

    pub(super) fn all(&self) -> Vec<Attempt> {
        self.slots.iter().flatten().copied().collect()
    }

    pub(super) fn vacate(&mut self, slot: u32) {
        self.slots[slot as usize] = None;
        self.vacant.push(slot);
    }

    /// Gives the slot of `task`, a first attempt with no timer, to the first attempt of `node`.
    #[inline]
    pub(super) fn hand_over(&mut self, task: &mut Task, node: NodeIndex, now: Time) {
        self.started = self.started.wrapping_add(1);
        (task.id.generation, task.node) = (self.started, node);
        if let Some(attempt) = &mut self.slots[task.id.slot as usize] {
            (attempt.task.id.generation, attempt.task.node) = (self.started, node);
            attempt.started_at = now;
        }
    }

    /// Whether the attempt still has its slot, and has not been interrupted.
    #[inline]
    pub(super) fn is_undisturbed(&self, id: TaskId) -> bool {
        let attempt = self.slots[id.slot as usize].as_ref();
        attempt.is_some_and(|own| own.task.id.generation == id.generation && own.sequel.is_none())
    }

    #[inline]
    fn vacancy(&mut self) -> TaskId {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.started = self.started.wrapping_add(1);
        TaskId { slot, generation: self.started }
    }
}

impl Scheduler {
    /// The attempts that have started and not ended, with their starts.
    pub(crate) fn in_flight(&self) -> impl Iterator<Item = (Task, Time)> {
        let live = self.running.slots.iter().flatten().filter(|attempt| attempt.sequel.is_none());
        live.map(|attempt| (attempt.task, attempt.started_at))
    }

    /// An attempt came back. For one that was interrupted or abandoned, `outcome` is ignored.
    #[inline]
    pub(crate) fn finished(
        &mut self,
        now: Time,
        id: TaskId,
        outcome: Outcome,
        pools: &mut Pools,
    ) -> Ending {
        self.arrive(now, pools);
        let Some(attempt) = self.running.get(id) else { return Ending::Said };
        let mut ending = Ending::Said;
        let sequel = attempt.sequel.unwrap_or_else(|| {
            let (verdict, sequel) = match outcome {
                Outcome::Succeeded { truth } => (Verdict::Succeeded, Sequel::Succeed { truth }),
                Outcome::Failed { retry: false, .. } => (Verdict::Failed, Sequel::Fail),
                Outcome::Failed { floor, .. } => {
                    (Verdict::Failed, self.after_failure(attempt.task, floor))
                }
            };
            if verdict == Verdict::Succeeded && self.terse && !self.limits.stored {
                ending = Ending::Unsaid;
            } else {
                self.report(attempt, verdict, sequel);
            }
            sequel
        });
        self.let_go(attempt, sequel, pools);
        self.ready.follows = true;
        self.advance();
        self.ready.follows = false;
        self.review_grants(pools);
        ending
    }

    /// Gives a worker slot to a queued node, or to the next item of a fan-out.
    #[inline]
    pub(super) fn start(&mut self, node: NodeIndex, waited_for: Wait) -> Task {
        let (state, record) = (&mut self.nodes[node.index()], &mut self.records[node.index()]);
        record.attempts = record.attempts.saturating_add(1);
        record.started_at = record.started_at.min(self.now);
        let (traits, since) = (state.traits, state.queued_at);
        let (item, number) = if state.phase == Phase::FanOut {
            self.start_item(node)
        } else {
            state.enter(Phase::Running);
            (None, record.attempts)
        };
        let task = Task { id: self.running.vacancy(), node, item, number };
        self.running.blocking += usize::from(traits.class == Class::Blocking);
        self.running.slots[task.id.slot as usize] =
            Some(Attempt { task, started_at: self.now, timer: Time::NEVER, sequel: None });
        if traits.timed {
            self.start_clock(task);
        }
        if !self.terse {
            self.say(Command::Started { task, queued: self.now.since(since), waited_for });
        }
        task
    }

    fn start_clock(&mut self, Task { id, node, .. }: Task) {
        if let Some(limit) = self.time_limit(node).filter(|_| !self.driver_has_clocks) {
            self.set_timer(id.slot, self.now.after(limit).min(self.last_call(node)));
        }
    }

    pub(super) fn set_timer(&mut self, slot: u32, due: Time) {
        if let Some(attempt) = &mut self.running.slots[slot as usize] {
            self.timers.remove(&(attempt.timer, Timer::Attempt(slot)));
            attempt.timer = due;
            self.timers.insert((due, Timer::Attempt(slot)));
        }
    }

    pub(super) fn set_sequel(&mut self, slot: u32, sequel: Sequel) {
        if let Some(attempt) = &mut self.running.slots[slot as usize] {
            attempt.sequel = Some(sequel);
        }
    }

    /// The attempt in `slot` has reached its timeout or, if it was interrupted, the end of its grace.
    pub(super) fn attempt_overdue(&mut self, slot: u32, pools: &mut Pools) {
        let Some(attempt) = self.running.slots[slot as usize] else { return };
        let task = attempt.task;
        if let Some(sequel) = attempt.sequel {
            self.say(Command::Abandoned(task));
            // A retry must not overlap code that may still be running.
            let sequel = if matches!(sequel, Sequel::Retry(_)) { Sequel::Fail } else { sequel };
            return self.let_go(attempt, sequel, pools);
        }
        self.time_out(attempt, self.time_limit(task.node).unwrap_or_default());
    }

    pub(super) fn time_out(&mut self, attempt: Attempt, limit: Duration) {
        let (task, verdict) = (attempt.task, Verdict::TimedOut(limit));
        let sequel = self.after_failure(task, Duration::ZERO);
        // Blocking code may take long to notice, and its node fails on time all the same. An async
        // op is dropped at once, and what follows it should find its locks and files released.
        if sequel == Sequel::Fail && self.topology.lane(task.node).class == Class::Blocking {
            self.interrupt(attempt, verdict, Sequel::Nothing);
            self.follow(task, Sequel::Fail);
        } else {
            self.interrupt(attempt, verdict, sequel);
        }
    }

    pub(super) fn interrupt(&mut self, attempt: Attempt, verdict: Verdict, sequel: Sequel) {
        self.say(Command::Interrupt(attempt.task.id));
        self.report(attempt, verdict, sequel);
        self.set_sequel(attempt.task.id.slot, sequel);
        let grace = match self.topology.lane(attempt.task.node).class {
            Class::Async => self.limits.grace.max(TIME_TO_DROP),
            Class::Blocking => self.limits.grace,
        };
        self.set_timer(attempt.task.id.slot, self.now.after(grace));
    }

    fn report(&mut self, attempt: Attempt, verdict: Verdict, sequel: Sequel) {
        self.say(Command::Ended {
            task: attempt.task,
            verdict,
            took: self.now.since(attempt.started_at),
            retry_in: match sequel {
                Sequel::Retry(due) => Some(due.since(self.now)),
                _ => None,
            },
        });
    }

    /// Retry or fail, after a failure that may be retried.
    fn after_failure(&self, task: Task, floor: Duration) -> Sequel {
        let policy = &self.topology.rules(task.node).policy;
        if task.number > policy.retries || task.number == u32::MAX || self.has_given_up(task.node) {
            return Sequel::Fail;
        }
        let parts = [task.node.0.into(), task.item.unwrap_or(0) as u64, task.number.into()];
        let chance = random::unit(random::mix(self.limits.seed, parts));
        let due = self.now.after(policy.backoff(task.number, chance).max(floor));
        if due < self.last_call(task.node) { Sequel::Retry(due) } else { Sequel::Fail }
    }

    /// Frees an attempt's slots, and goes on with its node.
    #[inline]
    fn let_go(&mut self, attempt: Attempt, sequel: Sequel, pools: &mut Pools) {
        let Task { id, node, item, .. } = attempt.task;
        self.running.vacate(id.slot);
        if !self.timers.is_empty() {
            self.timers.remove(&(attempt.timer, Timer::Attempt(id.slot)));
        }
        let traits = self.nodes[node.index()].traits;
        self.running.blocking -= usize::from(traits.class == Class::Blocking);
        if traits.pooled {
            pools.release(self.now, self.key, &self.topology.lane(node).pools);
        }
        self.follow(attempt.task, sequel);
        if item.is_some() {
            self.item_let_go(node);
        }
    }

    #[inline]
    pub(super) fn follow(&mut self, task: Task, sequel: Sequel) {
        let Task { node, item, number, .. } = task;
        match sequel {
            Sequel::Nothing => {}
            Sequel::Retry(due) if !self.has_given_up(node) => {
                if item.is_none() {
                    self.nodes[node.index()].enter(Phase::Backoff);
                }
                if due <= self.now {
                    self.retry_due(node, item, number + 1);
                } else {
                    self.timers.insert((due, Timer::Retry { node, item, number: number + 1 }));
                }
            }
            _ => self.conclude(node, item, sequel),
        }
    }

    /// A node or an item has had its last attempt.
    #[inline]
    pub(super) fn conclude(&mut self, node: NodeIndex, item: Option<usize>, sequel: Sequel) {
        match sequel {
            _ if item.is_some() => self.conclude_item(node, sequel),
            Sequel::Succeed { truth } => self.succeed(node, truth),
            Sequel::Cancel => self.settle(node, NodeState::Cancelled),
            _ => self.settle(node, NodeState::Failed),
        }
    }

    pub(super) fn retry_due(&mut self, node: NodeIndex, item: Option<usize>, number: u32) {
        match item {
            Some(item) => self.item_due(node, item, number),
            None => self.queue_node(node, AGAIN),
        }
    }
}
