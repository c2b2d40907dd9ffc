//! Running attempts: their slots, and whether they are tried again.

use std::time::Duration;

use super::step::Step;
use crate::engine::admission::{Ending, Pools};
use crate::engine::protocol::{Happened, ItemOutput, Outcome, Retry, Returned, TaskId};
use crate::engine::state::{Attempt, Fate, Job, Sequel, Timer, Verdict};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::pool::{Costs, PoolLimits};
use crate::model::portable::Portable;
use crate::model::random;
use crate::model::record::NodeState;
use crate::model::text::counted;
use crate::model::time::Time;
use crate::model::topology::Rules;

impl<V: Clone, P: Pools> Step<'_, V, P> {
    #[inline]
    pub(crate) fn finished(&mut self, id: TaskId, outcome: Outcome<V>) {
        let Some(mut attempt) = self.state.running.remove(id) else {
            return self.state.ledger.released.outcome(outcome);
        };
        if let Fate::Decided(sequel) = attempt.fate {
            return self.came_back_late(attempt, sequel, outcome);
        }
        let rules = self.rules(attempt.job.node);
        match outcome {
            Outcome::Failed(failure, retry) => return self.failed(attempt, failure, retry),
            Outcome::Succeeded(Returned::Batch(outputs))
                if outputs.len() != attempt.job.items.len() =>
            {
                return self.miscounted(attempt, outputs);
            }
            _ => {}
        }
        self.let_go(&mut attempt, rules, true, None);
        self.note_end(&mut attempt, None, Sequel::Nothing);
        self.succeed(&attempt.job, rules, outcome);
        self.state.running.recycle(attempt);
    }

    #[cold]
    fn miscounted(&mut self, mut attempt: Box<Attempt>, outputs: Vec<ItemOutput<V>>) {
        let (got, gave) =
            (counted(attempt.job.items.len(), "item"), counted(outputs.len(), "result"));
        self.state.ledger.released.returned(Returned::Batch(outputs));
        self.let_go_in_vain(&mut attempt, None);
        let failure = Failure::new(format!("it gave {gave} for {got}; a batch needs one for each"));
        self.note_end(&mut attempt, Some(failure), Sequel::Fail);
        self.fail_items(attempt.job);
    }

    #[cold]
    fn failed(&mut self, mut attempt: Box<Attempt>, mut failure: Failure, mut retry: Retry) {
        if let Fate::Spared(verdict) = attempt.fate {
            let own = std::mem::replace(&mut failure, self.failure_by(verdict, attempt.job.node));
            self.state.ledger.released.failures.push(own);
            retry = Retry::After(Duration::ZERO);
        }
        let pause = match retry {
            Retry::Throttled(wait) => {
                Some(wait.unwrap_or_else(|| self.backoff(&attempt, attempt.job.attempts)))
            }
            _ => None,
        };
        let gives_up = self.let_go_in_vain(&mut attempt, pause);
        let sequel = match (retry, pause) {
            (Retry::Never, _) => Sequel::Fail,
            (_, Some(pause)) if !gives_up => self.retry_in(&attempt, pause),
            (Retry::After(floor), _) => self.after_failure(&mut attempt, floor),
            (Retry::Throttled(wait), _) => {
                self.after_failure(&mut attempt, wait.unwrap_or_default())
            }
        };
        let sequel =
            if attempt.fate == Fate::Spared(Verdict::Cancelled) { Sequel::Cancel } else { sequel };
        self.note_end(&mut attempt, Some(failure), sequel);
        self.follow(attempt.job, sequel);
        self.state.shown.clear();
    }

    /// An attempt that was interrupted has let go.
    #[cold]
    fn came_back_late(&mut self, mut attempt: Box<Attempt>, sequel: Sequel, outcome: Outcome<V>) {
        self.let_go_in_vain(&mut attempt, None);
        match outcome {
            // Blocking code cannot be stopped, so what it has paid for is kept for a resume.
            Outcome::Succeeded(returned)
                if sequel == Sequel::Cancel && self.state.limits.stored =>
            {
                self.keep_for_resume(attempt.job, returned);
            }
            outcome => {
                self.state.ledger.released.outcome(outcome);
                self.follow(attempt.job, sequel);
                self.state.shown.clear();
            }
        }
    }

    /// For an attempt that has not succeeded. Gives whether it has been throttled for too long.
    pub(super) fn let_go_in_vain(
        &mut self,
        attempt: &mut Attempt,
        throttled: Option<Duration>,
    ) -> bool {
        self.let_go(attempt, self.rules(attempt.job.node), false, throttled)
    }

    /// Frees an attempt's slots and settles its costs.
    #[inline]
    fn let_go(
        &mut self,
        attempt: &mut Attempt,
        rules: &Rules,
        succeeded: bool,
        throttled: Option<Duration>,
    ) -> bool {
        let (id, node) = (attempt.task.id, attempt.job.node);
        if attempt.timer != Time::NEVER {
            self.stop_clock(attempt);
        }
        match attempt.holds_slots {
            true => self.state.running.workers[rules.class as usize] -= 1,
            false => self.unqueue(id, node, attempt.job.key()),
        }
        if let Some(stage) = rules.stage {
            self.let_go_of_stage(stage, id, node, rules);
        }
        if rules.pools.is_empty() && attempt.job.pricing.is_none() && throttled.is_none() {
            return false;
        }
        self.settle_costs(attempt, succeeded, throttled, node)
    }

    #[inline(never)]
    fn stop_clock(&mut self, attempt: &Attempt) {
        self.state.timers.remove(&(attempt.timer, Timer::Attempt(attempt.task.id)));
    }

    #[inline(never)]
    fn settle_costs(
        &mut self,
        attempt: &mut Attempt,
        succeeded: bool,
        throttled: Option<Duration>,
        node: NodeIndex,
    ) -> bool {
        let (job, now) = (&mut attempt.job, self.state.now);
        let spent =
            job.pricing.as_mut().map_or_else(Costs::default, |it| std::mem::take(&mut it.spent));
        if job.pricing.is_some() {
            self.account(job, &spent);
        }
        if self.rules(node).pools.is_empty() {
            let since = |_| *job.pricing.get_or_insert_default().throttled_since.get_or_insert(now);
            let patience = PoolLimits::default().patience();
            return throttled.map(since).is_some_and(|since| now.since(since) >= patience);
        }
        let (key, started_at) = (job.key(), attempt.admitted_at);
        let ending =
            Ending { key, started_at, estimate: job.costs(), spent: &spent, succeeded, throttled };
        self.give_back(node, attempt.holds_slots.then_some(key), Some(ending))
    }

    /// Frees the slots of an attempt that goes on without them.
    pub(super) fn free_slots(&mut self, id: TaskId) {
        let attempt = &mut self.state.running[id];
        if std::mem::take(&mut attempt.holds_slots) {
            let (node, key) = (attempt.job.node, attempt.job.key());
            let rules = self.rules(node);
            self.state.running.workers[rules.class as usize] -= 1;
            if !rules.pools.is_empty() {
                self.give_back(node, Some(key), None);
            }
        }
    }

    /// Comes once per attempt: when it finishes or is interrupted, whichever is first.
    #[inline]
    pub(super) fn note_end(
        &mut self,
        attempt: &mut Attempt,
        failure: Option<Failure>,
        sequel: Sequel,
    ) {
        let earlier = std::mem::replace(&mut attempt.job.last_failure, failure.map(Portable));
        self.state.ledger.released.failure(earlier);
        self.emit(|run| {
            let retry_in =
                if let Sequel::Retry(due) = sequel { Some(due.since(run.now)) } else { None };
            let (took, failure) =
                (run.now.since(attempt.started_at), attempt.job.last_failure.clone());
            Happened::Ended(attempt.task.attempt, took, failure, retry_in)
        });
    }

    fn backoff(&self, attempt: &Attempt, failures: u32) -> Duration {
        let which = attempt.task.attempt;
        let parts = [which.node.0.into(), which.item.unwrap_or(0) as u64, which.number.into()];
        let chance = random::unit(random::mix(self.state.limits.seed, parts));
        self.rules(which.node).policy.backoff(failures, chance)
    }

    /// Retry or fail, after a failure that counts against `retries`.
    pub(super) fn after_failure(&self, attempt: &mut Attempt, floor: Duration) -> Sequel {
        let failures = attempt.job.failures.saturating_add(1);
        attempt.job.failures = failures;
        if failures > self.rules(attempt.job.node).policy.retries || failures == u32::MAX {
            return Sequel::Fail;
        }
        self.retry_in(attempt, self.backoff(attempt, failures).max(floor))
    }

    fn retry_in(&self, attempt: &Attempt, wait: Duration) -> Sequel {
        let (node, due) = (attempt.job.node, self.state.now.after(wait));
        match self.state.nodes[node.index()].halt {
            _ if attempt.has_flowed || due >= self.grace_ends(node) => Sequel::Fail,
            Some(halt) if halt.state == NodeState::Failed => Sequel::Fail,
            Some(_) => Sequel::Cancel,
            None => Sequel::Retry(due),
        }
    }

    /// Goes on with a job whose attempt did not succeed, or that is not to have one.
    pub(super) fn follow(&mut self, mut job: Job, sequel: Sequel) {
        let node = job.node;
        match sequel {
            Sequel::Retry(due) if self.state.node(node).is_working() => {
                if due <= self.state.now {
                    return self.queue_job(job);
                }
                self.state.queues.serial += 1;
                self.state.timers.insert((due, Timer::Retry(self.state.queues.serial)));
                self.state.backoffs.insert(self.state.queues.serial, (due, job));
            }
            Sequel::Nothing => self.stop_lingering(node),
            Sequel::Fail if job.items.len() > 1 && self.may_split(node) => self.split(job),
            Sequel::Fail if !job.items.is_empty() => self.fail_items(job),
            _ if !job.items.is_empty() => self.drop_items(job),
            _ => {
                if let Some(failure) = job.last_failure.take() {
                    self.state.ledger.fail(node, failure.0);
                }
                let halted =
                    self.state.node(node).halt.map_or(NodeState::Cancelled, |halt| halt.state);
                let state = if sequel == Sequel::Fail { NodeState::Failed } else { halted };
                self.end_job(node, self.rules(node), state);
            }
        }
    }

    pub(super) fn backoff_over(&mut self, backoff: u64) {
        let job = self.state.backoffs.remove(&backoff);
        debug_assert!(job.is_some(), "a backoff goes with its timer");
        job.into_iter().for_each(|(_, job)| self.queue_job(job));
    }

    #[inline]
    fn succeed(&mut self, job: &Job, rules: &Rules, outcome: Outcome<V>) {
        use Outcome::{CutShort, Succeeded};
        match outcome {
            Succeeded(Returned::Whole { value, truth })
            | CutShort(Returned::Whole { value, truth }) => {
                self.state.node(job.node).truth = truth;
                let earlier = self.state.ledger.outputs[job.node.index()].replace(value);
                self.state.ledger.released.value(earlier);
                self.end_job(job.node, rules, NodeState::Succeeded);
            }
            Succeeded(Returned::End) | CutShort(Returned::End) => {
                self.end_job(job.node, rules, NodeState::Succeeded)
            }
            Succeeded(Returned::Item(output)) | CutShort(Returned::Item(output)) => {
                self.succeed_item(rules, job.items[0], output)
            }
            Succeeded(Returned::Batch(outputs)) | CutShort(Returned::Batch(outputs)) => {
                for (&item, output) in job.items.iter().zip(outputs) {
                    self.succeed_item(rules, item, output);
                }
            }
            Outcome::Failed(..) => unreachable!("it has succeeded"),
        }
    }

    /// The node stays cancelled, or its items undone.
    fn keep_for_resume(&mut self, job: Job, returned: Returned<V>) {
        match returned {
            Returned::Whole { value, .. } if self.rules(job.node).stage.is_none() => {
                self.state.ledger.released.failure(job.last_failure);
                self.state.ledger.outputs[job.node.index()] = Some(value);
                return self.close(job.node, false);
            }
            Returned::Item(output) => self.save_items(&job, [output]),
            Returned::Batch(outputs) if outputs.len() == job.items.len() => {
                self.save_items(&job, outputs)
            }
            other => self.state.ledger.released.returned(other),
        }
        self.follow(job, Sequel::Cancel);
    }

    /// The one job of a node that does not fan out is over.
    #[inline]
    pub(super) fn end_job(&mut self, node: NodeIndex, rules: &Rules, state: NodeState) {
        match rules.stage {
            Some(stage) => self.end_job_of_stage(stage, state),
            None if state == NodeState::Succeeded => {
                // An attempt that was let finish has finished.
                self.state.node(node).halt = None;
                self.close(node, false);
            }
            None => self.settle(node, state),
        }
    }
}
