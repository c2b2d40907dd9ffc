//! Who starts next, as far as workers and `concurrency` decide it.

use std::cmp::Reverse;

use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::protocol::{Command, Estimate, Happened, Task, Try};
use crate::engine::state::{Attempt, Due, Fate, ItemIds, Job, Sequel, State, Turn};
use crate::model::event::Wait;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::pool::Key;
use crate::model::portable::Portable;
use crate::model::time::Time;
use crate::model::topology::Class;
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
        self.queues.urgency(class).is_some()
            && match self.free_workers(class) {
                0 => false,
                // The last shared slot goes to the better of the two classes.
                1 if self.limits.max_workers.is_some() => {
                    let [of_async, of_blocking] =
                        Class::BOTH.map(|class| self.queues.urgency(class));
                    (of_async >= of_blocking) == (class == Class::Async)
                }
                _ => true,
            }
    }
}

impl<V: Clone, P: Pools> Step<'_, V, P> {
    #[inline]
    pub(crate) fn next_start(&mut self, class: Class) -> Option<Task> {
        while self.state.may_start(class) {
            let task = match self.state.queues.woken[class as usize].pop_front() {
                Some(lane) => self.ask_for_pools(lane),
                None => {
                    let turn = self.state.queues.by_class[class as usize].pop()?;
                    if !self.rules(turn.node).pools.is_empty() {
                        self.enter_lane(turn)
                    } else if self.can_use(turn) {
                        self.start(turn, Wait::Worker, self.state.now)
                    } else {
                        None
                    }
                }
            };
            if task.is_some() {
                return task;
            }
            self.advance();
        }
        None
    }

    /// Gives a node a turn for its work without a key, unless it has one.
    #[inline]
    pub(super) fn queue_node(&mut self, node: NodeIndex) {
        if !std::mem::replace(&mut self.state.node(node).is_queued, true) {
            self.enqueue(node, Key::NONE);
        }
    }

    pub(super) fn queue_due(&mut self, node: NodeIndex, key: Key, due: Due) {
        let line = self.state.queues.due.entry((node, key)).or_default();
        line.push_back(due);
        match key {
            Key::NONE => self.queue_node(node),
            _ if line.len() == 1 => self.enqueue(node, key),
            _ => {
                if let Some(Due::Job(Job { pricing: Some(pricing), .. })) = line.back_mut()
                    && let Some(stage) = self.topology.rules(node).stage
                {
                    pricing.is_behind = true;
                    self.state.stage(stage).behind_their_keys += 1;
                    self.state.review_later(stage);
                }
            }
        }
    }

    #[inline]
    pub(super) fn enqueue(&mut self, node: NodeIndex, key: Key) {
        let rules = self.rules(node);
        if self.is_at_concurrency(node, key) {
            return;
        }
        let rank = match &self.state.limits.ranks {
            None => 0,
            Some(ranks) if self.state.records[node.index()].attempts == 0 => {
                ranks[node.index()].saturating_add(FIRST_START)
            }
            Some(_) => rules.stage.map_or(0, |stage| self.plan(stage).depth.into()),
        };
        self.state.queues.serial += 1;
        self.state.node(node).queued_at = self.state.now;
        let turn = Turn { rank, serial: Reverse(self.state.queues.serial), node, key };
        if !rules.pools.is_empty()
            && let Some(lane) = self.state.queues.lanes.get_mut(&(rules.lane, key))
            && lane.ticket.is_some()
        {
            return lane.turns.push(turn);
        }
        self.state.queues.by_class[rules.class as usize].push(turn);
    }

    /// If so, the key's turn is held back until an attempt has let go.
    #[inline]
    fn is_at_concurrency(&mut self, node: NodeIndex, key: Key) -> bool {
        let rules = self.rules(node);
        let Some(stage) = rules.stage.filter(|&stage| self.plan(stage).fans_out()) else {
            return false;
        };
        let State { stages, queues, .. } = self.state;
        let stage = &mut stages[stage as usize];
        // A parent that wants its slots back is among those that are running.
        let is_new = || {
            !matches!(
                queues.due.get(&(node, key)).and_then(|due| due.front()),
                Some(Due::Parked(_))
            )
        };
        let is_full = stage.running >= rules.concurrency && is_new();
        stage.held_back.extend(is_full.then_some(key));
        if is_full && !rules.pools.is_empty() {
            self.state.ledger.waits.begin(self.state.now, &Hold::Concurrency(node));
        }
        is_full
    }

    /// Gives a turn that was held back its place again, if there is room.
    #[inline]
    pub(super) fn offer_held_back(&mut self, node: NodeIndex) {
        let rules = self.rules(node);
        if let Some(stage) = rules.stage.map(|stage| self.state.stage(stage))
            && stage.running < rules.concurrency
            && let Some(key) = stage.held_back.pop_front()
        {
            if !rules.pools.is_empty() {
                self.state.ledger.waits.end(self.state.now, &Hold::Concurrency(node));
            }
            self.enqueue(node, key);
        }
    }

    #[inline]
    fn has_work(&self, node: NodeIndex, key: Key) -> bool {
        let (status, rules) = (&self.state.nodes[node.index()], self.rules(node));
        let has_batch = |stage: u32| {
            self.plan(stage).fans_out()
                && self.state.stages[stage as usize].has_batch(rules.policy.batch_size())
        };
        status.is_fresh
            || self.state.queues.due.contains_key(&(node, key))
            || (status.is_working() && !rules.estimated && rules.stage.is_some_and(has_batch))
    }

    /// Turns stay queued when their node halts, and are dropped here when they come up.
    #[inline]
    pub(super) fn can_use(&mut self, Turn { node, key, .. }: Turn) -> bool {
        if self.has_work(node, key) {
            return !self.is_at_concurrency(node, key);
        }
        self.turn_used(node, key);
        false
    }

    /// Gives a node its next turn, if it has more work.
    #[inline]
    pub(super) fn turn_used(&mut self, node: NodeIndex, key: Key) {
        let has_work = self.has_work(node, key);
        if key == Key::NONE {
            self.state.node(node).is_queued = has_work;
        }
        self.offer_held_back(node);
        if has_work {
            self.enqueue(node, key);
        }
    }

    /// Takes the work that a usable turn stands for.
    #[inline]
    pub(super) fn take_work(&mut self, Turn { node, key, .. }: Turn) -> Due {
        if std::mem::take(&mut self.state.node(node).is_fresh) {
            return Due::Job(Job::new(node, ItemIds::None));
        }
        let line = self.state.queues.due.get_mut(&(node, key));
        match line.and_then(|line| Some((line.pop_front()?, line.is_empty()))) {
            Some((mut due, is_last)) => {
                if is_last {
                    self.state.queues.due.remove(&(node, key));
                }
                if let Due::Job(Job { pricing: Some(pricing), .. }) = &mut due
                    && std::mem::take(&mut pricing.is_behind)
                    && let Some(stage) = self.rules(node).stage
                {
                    self.state.stage(stage).behind_their_keys -= 1;
                }
                due
            }
            None => Due::Job(self.take_batch(node)),
        }
    }

    /// Gives a worker's slot to a turn that has its pools. A parked attempt that goes on is no new task.
    #[inline]
    pub(super) fn start(
        &mut self,
        turn: Turn,
        waited_for: Wait,
        admitted_at: Time,
    ) -> Option<Task> {
        let (node, now) = (turn.node, self.state.now);
        let (rules, queued) = (self.rules(node), now.since(self.state.node(node).queued_at));
        self.state.running.workers[rules.class as usize] += 1;
        let mut job = match self.take_work(turn) {
            Due::Job(job) => job,
            Due::Parked(id) => {
                self.resume(id);
                self.turn_used(node, turn.key);
                return None;
            }
        };
        job.attempts = job.attempts.saturating_add(1);
        let record = &mut self.state.records[node.index()];
        record.attempts = record.attempts.saturating_add(1);
        record.started_at = record.started_at.min(now);
        let item = job.items.first().map(|&item| self.state.trees.row(item).position);
        let task = Task {
            id: self.state.running.vacancy(),
            attempt: Try { node, item, number: job.attempts },
        };
        let items = job.items.len();
        self.state.running.insert(Attempt {
            task,
            job,
            started_at: now,
            admitted_at,
            timer: Time::NEVER,
            fate: Fate::Open,
            holds_slots: true,
            awaits_item: false,
            awaits_room: false,
            awaits_slots: false,
            children: 0,
            has_pulled: false,
            has_flowed: false,
        });
        if let Some(stage) = rules.stage {
            let stage = self.state.stage(stage);
            stage.running += 1;
            stage.attempt = item.is_none().then_some(task.id);
        }
        if rules.policy.timeout.is_some() || rules.policy.always {
            self.start_clock(task.id);
        }
        self.emit(|_| Happened::Started(task.attempt, queued, waited_for, items));
        self.turn_used(node, turn.key);
        Some(task)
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
