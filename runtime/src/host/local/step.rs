//! What happens while a run is locked: the scheduler's commands are carried out.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::attempt::Job;
use super::ledger::Ledger;
use super::shared::Shared;
use super::signal::Signal;
use crate::engine::{Command, Ending, Opened, Outcome, Pools, Scheduler, Task, Verdict};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::model::time::Time;
use crate::model::topology::Class;
use crate::model::value::Value;
use crate::op::{Context, Extras, Input};
use crate::store::Recalled;

/// The state behind a run's lock.
pub(super) struct Core {
    pub(super) scheduler: Scheduler,
    pub(super) ledger: Ledger,
    /// The latest time seen. Runners read the clock before they take the lock.
    pub(super) now: Time,
    /// Per class: a runner has been called up, and has not come for work yet.
    pub(super) standby: [bool; 2],
    /// When the supervisor will look next. `None` while it is awake or being woken.
    pub(super) alarm: Option<Time>,
    /// To be started once the run is unlocked.
    pub(super) chores: VecDeque<Chore>,
    /// Per slot of the scheduler, the way to its attempt.
    reins: Vec<Reins>,
}

struct Reins {
    signal: Arc<Signal>,
    context: Option<Context>,
}

/// A question to the store.
pub(super) enum Chore {
    /// Nodes whose answers reach the scheduler together.
    Recall(Vec<(NodeIndex, Vec<Input>)>),
    Commit(NodeIndex, Value, Duration),
}

impl Core {
    pub(super) fn new(scheduler: Scheduler, ledger: Ledger, now: Time) -> Core {
        Core {
            scheduler,
            ledger,
            now,
            standby: [false; 2],
            alarm: None,
            chores: VecDeque::new(),
            reins: Vec::new(),
        }
    }

    /// Takes out the outputs that nothing will read any more.
    #[inline(always)]
    pub(super) fn release_into(&mut self, released: &mut Vec<Option<Value>>) {
        if self.scheduler.has_released() {
            released.extend(self.scheduler.take_released().map(|node| self.ledger.take(node)));
        }
    }
}

/// A locked run, at one moment.
pub(super) struct Step<'a> {
    pub(super) shared: &'a Shared,
    pub(super) core: &'a mut Core,
    pub(super) pools: &'a mut Pools,
    pub(super) now: Time,
}

impl Step<'_> {
    /// Fills `job` with the next attempt of `class`. False if there is none.
    pub(super) fn take_job(&mut self, class: Class, job: &mut Job) -> bool {
        let Some(task) = self.core.scheduler.poll_start(self.now, class, self.pools) else {
            return false;
        };
        job.task = task;
        job.call.item = task.item;
        // Commands from before this start may still name the attempt that had the slot last.
        self.drain(None);
        self.core.ledger.lend_inputs(task.node, &mut job.call.inputs);
        job.signal.lower();
        let has_reins = self.core.reins.get(task.id.slot as usize).is_some_and(|reins| {
            reins.context.is_none() && Arc::ptr_eq(&reins.signal, &job.signal)
        });
        let needs_extras = self.shared.plan.graph.node(task.node).needs_extras();
        if !has_reins || needs_extras || job.context.is_some() {
            self.equip(job, needs_extras);
        }
        true
    }

    /// Whether the success of `job` may be handed in with [`Step::relay`].
    #[inline(always)]
    pub(super) fn may_relay(&self, job: &Job) -> bool {
        self.core.scheduler.may_relay(self.now, &job.task, self.pools)
    }

    /// A quicker [`Step::hand_in`] and [`Step::take_job`]. After false, the latter may still find a job.
    #[inline(always)]
    pub(super) fn relay(&mut self, job: &mut Job, output: Value) -> bool {
        let Core { scheduler, ledger, .. } = &mut *self.core;
        let truth = ledger.keep_first(job.task.node, output);
        if !scheduler.relay(self.now, &mut job.task, truth) {
            self.drain(None);
            return false;
        }
        ledger.lend_inputs(job.task.node, &mut job.call.inputs);
        let needs_extras = self.shared.plan.graph.node(job.task.node).needs_extras();
        if needs_extras || job.context.is_some() {
            self.reborrow().equip(job, needs_extras);
        }
        true
    }

    /// For calls that are not inlined, so that this step itself can stay in registers.
    #[inline(always)]
    pub(super) fn reborrow(&mut self) -> Step<'_> {
        Step { core: self.core, pools: self.pools, ..*self }
    }

    /// Gives a job its extras or takes them away, and ties the job's slot to it.
    fn equip(&mut self, job: &mut Job, needs_extras: bool) {
        job.call.extras = needs_extras.then(|| self.extras(job.task));
        job.context = job.call.extras.as_ref().and_then(|extras| extras.context.clone());
        let slot = job.task.id.slot as usize;
        let reins = || Reins { signal: Arc::clone(&job.signal), context: job.context.clone() };
        // Slots are given out in order, so this one is known or the next.
        match self.core.reins.get_mut(slot) {
            Some(known) => *known = reins(),
            None => self.core.reins.resize_with(slot + 1, reins),
        }
    }

    fn extras(&self, task: Task) -> Box<Extras> {
        let Shared { plan, scope, resources, store, .. } = self.shared;
        let context = plan.graph.node(task.node).takes_context().then(|| {
            let identity = task.item.and_then(|item| store.as_ref()?.identify(task.node, item));
            Context::new(scope, self.core.ledger.attempt(task), identity)
        });
        Box::new(Extras {
            params: plan.params.get(&task.node).cloned(),
            resources: Arc::clone(resources),
            context,
        })
    }

    /// Reports an attempt. What is left of its result in `job` afterwards came too late.
    pub(super) fn hand_in(&mut self, job: &mut Job, outcome: Outcome) {
        if self.core.scheduler.finished(self.now, job.task.id, outcome, self.pools)
            == Ending::Unsaid
            && let Some(Ok(value)) = job.attempted.take()
        {
            self.core.ledger.keep(job.task, value);
        }
        self.drain(Some(job));
    }

    pub(super) fn recalled(&mut self, node: NodeIndex, answer: Result<Recalled, Failure>) {
        // If a timer cancels the node, the ledger should hear of that first.
        self.core.scheduler.tick(self.now, self.pools);
        self.drain(None);
        if self.core.scheduler.is_opening(node) {
            let opened = answer
                .map(|recalled| self.core.ledger.open(node, recalled))
                .unwrap_or_else(|failure| {
                    self.core.ledger.fail(node, failure);
                    Opened::Failed
                });
            self.core.scheduler.opened(self.now, node, opened, self.pools);
        }
    }

    pub(super) fn committed(&mut self, node: NodeIndex, answer: Result<(), Failure>) {
        let ok = answer.map_err(|failure| self.core.ledger.fail(node, failure)).is_ok();
        self.core.scheduler.closed(self.now, node, ok, self.pools);
    }

    /// Carries out commands until there are none. `done` is the attempt that was just handed in.
    #[inline(always)]
    pub(super) fn drain(&mut self, done: Option<&mut Job>) {
        if self.core.scheduler.has_news() {
            self.reborrow().obey(done);
        }
    }

    #[inline(never)]
    fn obey(&mut self, mut done: Option<&mut Job>) {
        while let Some(command) = self.core.scheduler.poll_command() {
            let mut failure = None;
            match command {
                Command::Ready(_) | Command::FannedOut(..) | Command::Started { .. } => {}
                Command::Open(node) => self.open(node),
                Command::Interrupt(id) => self.interrupt(id.slot),
                Command::Ended { task, verdict, retry_in, .. } => {
                    failure = self.ended(task, verdict, retry_in.is_some(), done.as_deref_mut())
                }
                Command::Abandoned(task) => self.core.ledger.abandoned(task),
                Command::Close(node) => self.close(node),
                Command::Settled(node, state) => self.settled(node, state),
            }
            if !self.core.scheduler.is_terse() {
                self.core.ledger.announce(self.now, command, failure);
            }
        }
    }

    fn open(&mut self, node: NodeIndex) {
        if !self.core.scheduler.is_opening(node) {
            return;
        }
        let ledger = &mut self.core.ledger;
        let opened = match ledger.provide(node) {
            Some(provided) => provided,
            None if self.shared.store.is_some() => {
                let mut inputs = Vec::new();
                ledger.lend_inputs(node, &mut inputs);
                let question = (node, inputs);
                return match self.core.chores.back_mut() {
                    // Otherwise the first answer, not the highest rank, would get a scarce slot.
                    Some(Chore::Recall(batch)) if self.shared.plan.ranks.is_some() => {
                        batch.push(question);
                    }
                    _ => self.core.chores.push_back(Chore::Recall(vec![question])),
                };
            }
            None => ledger.open(node, Recalled::Run { items: Vec::new(), why: None }),
        };
        self.core.scheduler.opened(self.now, node, opened, self.pools);
    }

    fn interrupt(&mut self, slot: u32) {
        if let Some(reins) = self.core.reins.get(slot as usize) {
            reins.signal.raise();
            if let Some(context) = &reins.context {
                context.cancel();
            }
        }
    }

    fn ended(
        &mut self,
        task: Task,
        verdict: Verdict,
        retries: bool,
        done: Option<&mut Job>,
    ) -> Option<Failure> {
        let Some(done) = done.filter(|done| done.task.id == task.id) else {
            return self.core.ledger.ended(task, verdict, retries, &mut None);
        };
        if let (Verdict::Succeeded, Some(store), Some(item)) =
            (verdict, &self.shared.store, task.item)
            && let Some(encoded) = done.encoded.take()
        {
            store.save_item(task.node, item, encoded);
        }
        self.core.ledger.ended(task, verdict, retries, &mut done.attempted)
    }

    fn close(&mut self, node: NodeIndex) {
        match self.core.ledger.close(node) {
            Some(output) if self.shared.store.is_some() => {
                self.core.chores.push_back(Chore::Commit(
                    node,
                    output,
                    self.core.scheduler.running_for(node),
                ));
            }
            output => self.core.scheduler.closed(self.now, node, output.is_some(), self.pools),
        }
    }

    fn settled(&mut self, node: NodeIndex, state: NodeState) {
        let Core { ledger, scheduler, .. } = &mut *self.core;
        let items = if state == NodeState::Succeeded {
            Vec::new()
        } else {
            ledger.fell(node, state, scheduler)
        };
        match &self.shared.store {
            Some(store) => store.settled(node, state, items),
            None if items.is_empty() => {}
            None => ledger.trash.push(Ok(Arc::new(items))),
        }
    }

    /// Whether a runner of `class` must be called up. If so, it counts as on standby from now on.
    #[inline(always)]
    pub(super) fn needs_standby(&mut self, class: Class) -> bool {
        let needed = !self.core.standby[class as usize] && self.core.scheduler.may_start(class);
        self.core.standby[class as usize] |= needed;
        needed
    }

    /// Whether the supervisor sleeps, and would wake too late.
    #[inline(always)]
    pub(super) fn needs_supervisor(&mut self) -> bool {
        let scheduler = &self.core.scheduler;
        let is_late =
            |alarm: &mut Time| scheduler.is_done() || scheduler.next_deadline(self.pools) < *alarm;
        self.core.alarm.take_if(is_late).is_some()
    }
}
