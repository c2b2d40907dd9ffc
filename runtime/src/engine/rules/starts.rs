//! Who starts next, as far as workers and `concurrency` decide it.

use std::cmp::Reverse;

use super::lanes::Admitted;
use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::protocol::{Command, Estimate, Happened, TaskId, Try};
use crate::engine::state::{Attempt, Due, ItemIds, Job, Queue, Sequel, State, Turn};
use crate::model::event::Wait;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::pool::Key;
use crate::model::portable::Portable;
use crate::model::topology::{Class, Rules};
use crate::model::usage::Hold;

/// The ranks of nodes that have not started lie above this. Below it, a stage's rank is its depth in
/// its stream. So later stages are served first, and neither a long list nor a flaky op starves a node.
const FIRST_START: u64 = 1 << 32;

/// The most jobs in one `Command::Estimate`.
const ESTIMATES: usize = 256;

impl<V, P> State<V, P> {
    #[inline]
    pub(super) fn free_workers(&self, class: Class) -> usize {
        match (self.limits.max_workers, class) {
            (Some(workers), _) => workers.saturating_sub(self.running.workers.iter().sum()),
            (None, Class::Async) => usize::MAX,
            (None, Class::Blocking) => {
                self.limits.default_threads.saturating_sub(self.running.workers_of(class))
            }
        }
    }

    #[inline]
    pub(crate) fn may_start(&self, class: Class) -> bool {
        self.queues.has_work(class)
            && match self.free_workers(class) {
                0 => false,
                // The last shared slot goes to the better of the two classes.
                1 if self.limits.max_workers.is_some() => self.most_pressing() == class,
                _ => true,
            }
    }

    #[inline(never)]
    fn most_pressing(&self) -> Class {
        let [of_async, of_blocking] = Class::BOTH.map(|class| self.queues.urgency(class));
        if of_async >= of_blocking { Class::Async } else { Class::Blocking }
    }
}

impl<V: Clone, P: Pools> Step<'_, V, P> {
    #[inline]
    pub(crate) fn next_start(&mut self, class: Class) -> Option<TaskId> {
        while self.state.may_start(class) {
            let admitted = match self.state.queues.woken[class as usize].pop_front() {
                Some(lane) => self.ask_for_pools(lane),
                None => self.take_turn(class),
            };
            if let Some(id) = admitted.and_then(|admitted| self.start(admitted)) {
                return Some(id);
            }
            self.advance();
        }
        None
    }

    #[inline]
    fn take_turn(&mut self, class: Class) -> Option<Admitted> {
        let Turn { rank, serial, node, key } = self.state.queues.by_class[class as usize].pop()?;
        let rules = self.rules(node);
        if !rules.pools.is_empty() {
            return self.enter_lane(Turn { rank, serial, node, key }, rules);
        }
        let admitted = Admitted { node, key, waited_for: Wait::Worker, at: self.state.now };
        self.can_use(node, rules, key).then_some(admitted)
    }

    /// Gives a node a turn for its work without a key, unless it has one.
    #[inline]
    pub(super) fn queue_node(&mut self, node: NodeIndex, rules: &Rules) {
        if !std::mem::replace(&mut self.state.node(node).is_queued, true) {
            self.enqueue(node, rules, Key::NONE);
        }
    }

    pub(super) fn queue_due(&mut self, node: NodeIndex, key: Key, due: Due) {
        let (rules, line) =
            (self.rules(node), self.state.queues.due.entry((node, key)).or_default());
        line.push_back(due);
        match key {
            Key::NONE => self.queue_node(node, rules),
            _ if line.len() == 1 => self.enqueue(node, rules, key),
            _ => {
                if let Some(Due::Job(Job { pricing: Some(pricing), .. })) = line.back_mut()
                    && let Some(stage) = rules.stage
                {
                    pricing.is_behind = true;
                    self.state.stage(stage).behind_their_keys += 1;
                    self.state.review_later(stage);
                }
            }
        }
    }

    #[inline]
    pub(super) fn enqueue(&mut self, node: NodeIndex, rules: &Rules, key: Key) {
        if self.is_at_concurrency(node, rules, key) {
            return;
        }
        if self.state.is_watched {
            self.state.note_queued(node);
        }
        match &mut self.state.queues.by_class[rules.class as usize] {
            Queue::InOrder(queue) => queue.push_back(node),
            Queue::Ranked(_) => self.enqueue_by_rank(node, rules, key),
        }
    }

    #[inline(never)]
    fn enqueue_by_rank(&mut self, node: NodeIndex, rules: &Rules, key: Key) {
        let rank = match &self.state.limits.ranks {
            None => 0,
            Some(ranks) if self.state.records[node.index()].attempts == 0 => {
                ranks[node.index()].saturating_add(FIRST_START)
            }
            Some(_) => rules.stage.map_or(0, |stage| self.plan(stage).depth.into()),
        };
        self.state.queues.serial += 1;
        let turn = Turn { rank, serial: Reverse(self.state.queues.serial), node, key };
        if rules.pools.is_empty() || !self.join_waiting_lane(turn, rules) {
            self.state.queues.by_class[rules.class as usize].push(turn);
        }
    }

    /// If so, the key's turn is held back until an attempt has let go.
    #[inline]
    fn is_at_concurrency(&mut self, node: NodeIndex, rules: &Rules, key: Key) -> bool {
        rules.stage.is_some_and(|stage| {
            self.state.stage(stage).running >= rules.concurrency && self.hold_back(node, stage, key)
        })
    }

    /// False for work that is among those that are running: a source, a reader, or a parent that wants
    /// its slots back.
    #[inline(never)]
    fn hold_back(&mut self, node: NodeIndex, stage: u32, key: Key) -> bool {
        let rules = self.rules(node);
        let next = self.state.queues.next_due(node, key);
        if !rules.fans_out || matches!(next, Some(Due::Parked(_))) {
            return false;
        }
        self.state.stage(stage).held_back.push_back(key);
        if !rules.pools.is_empty() {
            self.state.ledger.waits.begin(self.state.now, &Hold::Concurrency(node));
        }
        true
    }

    /// Gives a turn that was held back its place again, if there is room.
    #[inline]
    pub(super) fn offer_held_back(&mut self, node: NodeIndex, rules: &Rules) {
        if let Some(stage) = rules.stage.map(|stage| self.state.stage(stage))
            && stage.running < rules.concurrency
            && let Some(key) = stage.held_back.pop_front()
        {
            self.end_holding_back(node, key);
        }
    }

    #[inline(never)]
    pub(super) fn end_holding_back(&mut self, node: NodeIndex, key: Key) {
        let rules = self.rules(node);
        if !rules.pools.is_empty() {
            self.state.ledger.waits.end(self.state.now, &Hold::Concurrency(node));
        }
        self.enqueue(node, rules, key);
    }

    #[inline]
    fn has_work(&self, node: NodeIndex, rules: &Rules, key: Key) -> bool {
        self.state.nodes[node.index()].is_fresh
            || (rules.fans_out && self.has_batch(node, rules))
            || self.state.queues.has_due(node, key)
    }

    #[inline(never)]
    fn has_batch(&self, node: NodeIndex, rules: &Rules) -> bool {
        let has_one =
            |stage: u32| self.state.stages[stage as usize].has_batch(rules.policy.batch_size());
        rules.stage.is_some_and(has_one)
            && !rules.estimated
            && self.state.nodes[node.index()].is_working()
    }

    /// Turns stay queued when their node halts, and are dropped here when they come up.
    #[inline]
    pub(super) fn can_use(&mut self, node: NodeIndex, rules: &Rules, key: Key) -> bool {
        if self.has_work(node, rules, key) {
            return !self.is_at_concurrency(node, rules, key);
        }
        self.turn_used(node, rules, key);
        false
    }

    /// Gives a node its next turn, if it has more work.
    #[inline]
    pub(super) fn turn_used(&mut self, node: NodeIndex, rules: &Rules, key: Key) {
        let has_work = self.has_work(node, rules, key);
        if key == Key::NONE {
            self.state.node(node).is_queued = has_work;
        }
        self.offer_held_back(node, rules);
        if has_work {
            self.enqueue(node, rules, key);
        }
    }

    /// Takes the work that a usable turn stands for.
    pub(super) fn take_work(&mut self, Turn { node, key, .. }: Turn, rules: &Rules) -> Due {
        match self.state.queues.has_due(node, key) {
            true => self.take_due(node, key),
            false => Due::Job(Job::new(node, self.take_new(node, rules))),
        }
    }

    #[inline]
    fn take_new(&mut self, node: NodeIndex, rules: &Rules) -> ItemIds {
        let is_whole = std::mem::take(&mut self.state.node(node).is_fresh);
        if is_whole { ItemIds::NONE } else { self.take_batch(rules) }
    }

    #[inline(never)]
    fn take_due(&mut self, node: NodeIndex, key: Key) -> Due {
        let mut due = self.state.queues.take_due(node, key);
        if let Due::Job(Job { pricing: Some(pricing), .. }) = &mut due
            && std::mem::take(&mut pricing.is_behind)
            && let Some(stage) = self.rules(node).stage
        {
            self.state.stage(stage).behind_their_keys -= 1;
        }
        due
    }

    /// Gives a worker's slot to a turn that has its pools. A parked attempt that goes on is no new task.
    #[inline]
    fn start(&mut self, Admitted { node, key, waited_for, at }: Admitted) -> Option<TaskId> {
        let rules = self.rules(node);
        self.state.running.workers[rules.class as usize] += 1;
        let mut attempt = self.state.running.blank();
        if !self.state.queues.has_due(node, key) {
            // Field by field, which is quicker than moving a job that has just been made.
            attempt.job.node = node;
            attempt.job.items = self.take_new(node, rules);
        } else {
            match self.take_due(node, key) {
                Due::Job(job) => attempt.job = job,
                Due::Parked(id) => {
                    self.resume(id);
                    self.turn_used(node, rules, key);
                    return None;
                }
            }
        }
        (attempt.started_at, attempt.admitted_at) = (self.state.now, at);
        let id = self.start_attempt(attempt, rules, waited_for);
        self.turn_used(node, rules, key);
        Some(id)
    }

    #[inline]
    fn start_attempt(&mut self, mut new: Box<Attempt>, rules: &Rules, waited_for: Wait) -> TaskId {
        let job = &mut new.job;
        let (node, now) = (job.node, self.state.now);
        job.attempts = job.attempts.saturating_add(1);
        let record = &mut self.state.records[node.index()];
        record.attempts = record.attempts.saturating_add(1);
        record.started_at = record.started_at.min(now);
        let item = job.items.first().map(|&item| self.state.trees.row(item).position);
        let attempt = Try { node, item, number: job.attempts };
        let id = self.state.running.start(new, attempt);
        if let Some(stage) = rules.stage {
            let stage = self.state.stage(stage);
            stage.running += 1;
            stage.attempt = item.is_none().then_some(id);
        }
        if rules.policy.timeout.is_some() || rules.policy.always {
            self.start_clock(id);
        }
        self.emit(move |run| {
            let Attempt { task, job, .. } = &run.running[id];
            Happened::Started(
                task.attempt,
                now.since(run.queued_at(node)),
                waited_for,
                job.items.len(),
            )
        });
        id
    }

    /// Queues a job that has had an attempt, or has its estimate.
    pub(super) fn queue_job(&mut self, job: Job) {
        self.queue_due(job.node, job.key(), Due::Job(job));
    }

    /// One question is out at a time, so that the next gathers meanwhile.
    pub(super) fn ask_for_estimates(&mut self) {
        let State { to_estimate, estimating, .. } = self.state;
        if estimating.is_empty() {
            estimating.extend(to_estimate.drain(..to_estimate.len().min(ESTIMATES)));
            self.command(Command::Estimate);
        }
    }

    pub(super) fn estimated(&mut self, answers: Vec<Result<Estimate, Failure>>) {
        let jobs = std::mem::take(&mut self.state.estimating);
        debug_assert_eq!(jobs.len(), answers.len());
        for (mut job, answer) in jobs.into_iter().zip(answers) {
            match answer {
                Ok(_) if !self.state.node(job.node).is_working() => {
                    self.follow(job, Sequel::Cancel)
                }
                Ok(estimate) => {
                    job.pricing.get_or_insert_default().estimate = estimate;
                    self.queue_job(job);
                }
                Err(failure) => {
                    self.state.ledger.released.failure(job.last_failure.replace(Portable(failure)));
                    self.follow(job, Sequel::Fail);
                }
            }
        }
    }
}
