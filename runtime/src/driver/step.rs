//! What happens while a run is locked: the scheduler's commands are carried out.

use std::sync::Arc;
use std::time::Duration;

use super::attempt::Job;
use super::ledger::Ledger;
use super::shared::Shared;
use super::signal::Signal;
use crate::data::failure::Failure;
use crate::data::name::NodeId;
use crate::data::record::NodeState;
use crate::data::time::Time;
use crate::data::topology::Class;
use crate::data::value::Value;
use crate::op::{Context, Extras, Input};
use crate::schedule::{Command, Ending, Opened, Outcome, Pools, Scheduler, Task, Verdict};
use crate::seam::Recalled;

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
    /// Per slot of the scheduler, the way to its attempt.
    reins: Vec<Option<Reins>>,
}

struct Reins {
    signal: Arc<Signal>,
    context: Option<Context>,
}

/// A question to the store.
pub(super) enum Chore {
    /// Nodes whose answers reach the scheduler together.
    Recall(Vec<(NodeId, Vec<Input>)>),
    Commit(NodeId, Value, Duration),
}

impl Core {
    pub(super) fn new(scheduler: Scheduler, ledger: Ledger, now: Time) -> Core {
        Core { scheduler, ledger, now, standby: [false; 2], alarm: None, reins: Vec::new() }
    }
}

/// A locked run, at one moment.
pub(super) struct Step<'a> {
    pub(super) shared: &'a Shared,
    pub(super) core: &'a mut Core,
    pub(super) pools: &'a mut Pools,
    pub(super) now: Time,
    pub(super) is_watched: bool,
    pub(super) chores: &'a mut Vec<Chore>,
}

impl Step<'_> {
    /// Fills `job` with the next attempt of `class`. False if there is none.
    pub(super) fn take_job(&mut self, class: Class, job: &mut Job) -> bool {
        let Some(task) = self.core.scheduler.poll_start(self.now, class, self.pools) else {
            return false;
        };
        // Commands from before this start may still name the attempt that had the slot last.
        self.drain(&mut None);
        job.task = task;
        job.call.item = task.item;
        self.core.ledger.inputs(task.node).for_each(|input| job.call.inputs.push(input));
        job.call.extras = self.shared.plan.graph.node(task.node).needs_extras().then(|| self.extras(task));
        job.context = job.call.extras.as_ref().map(|extras| extras.context.clone());
        job.signal.lower();

        let slot = task.id.slot as usize;
        if self.core.reins.len() <= slot {
            self.core.reins.resize_with(slot + 1, || None);
        }
        let context = job.context.clone();
        match &mut self.core.reins[slot] {
            Some(reins) if Arc::ptr_eq(&reins.signal, &job.signal) => reins.context = context,
            reins => *reins = Some(Reins { signal: Arc::clone(&job.signal), context }),
        }
        true
    }

    fn extras(&self, task: Task) -> Box<Extras> {
        let Shared { plan, scope, resources, .. } = self.shared;
        Box::new(Extras {
            params: plan.params.get(&task.node).cloned(),
            resources: Arc::clone(resources),
            context: Context::new(scope, self.core.ledger.attempt(task)),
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
        self.drain(&mut Some(job));
    }

    pub(super) fn recalled(&mut self, node: NodeId, answer: Result<Recalled, Failure>) {
        // If a timer cancels the node, the ledger should hear of that first.
        self.core.scheduler.tick(self.now, self.pools);
        self.drain(&mut None);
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

    pub(super) fn committed(&mut self, node: NodeId, answer: Result<(), Failure>) {
        let ok = answer.map_err(|failure| self.core.ledger.fail(node, failure)).is_ok();
        self.core.scheduler.closed(self.now, node, ok, self.pools);
    }

    /// Carries out commands until there are none. `done` is the attempt that was just handed in.
    #[inline]
    pub(super) fn drain(&mut self, done: &mut Option<&mut Job>) {
        if self.core.scheduler.has_commands() {
            self.obey(done);
        }
    }

    fn obey(&mut self, done: &mut Option<&mut Job>) {
        while let Some(command) = self.core.scheduler.poll_command() {
            let mut failure = None;
            match command {
                Command::Ready(_) | Command::FannedOut(..) | Command::Started { .. } => {}
                Command::Open(node) => self.open(node),
                Command::Interrupt(id) => self.interrupt(id.slot),
                Command::Ended { task, verdict, retry_in, .. } => {
                    failure = self.ended(task, verdict, retry_in.is_some(), done)
                }
                Command::Abandoned(task) => self.core.ledger.abandoned(task),
                Command::Close(node) => self.close(node),
                Command::Settled(node, state) => self.settled(node, state),
                Command::Release(node) => self.core.ledger.release(node),
            }
            if self.is_watched {
                self.core.ledger.announce(self.now, command, failure);
            }
        }
    }

    fn open(&mut self, node: NodeId) {
        if !self.core.scheduler.is_opening(node) {
            return;
        }
        let ledger = &mut self.core.ledger;
        let opened = match ledger.provide(node) {
            Some(provided) => provided,
            None if self.shared.store.is_some() => {
                let question = (node, ledger.inputs(node).collect());
                return match self.chores.last_mut() {
                    // Otherwise the first answer, not the highest rank, would get a scarce slot.
                    Some(Chore::Recall(batch)) if self.shared.plan.ranks.is_some() => {
                        batch.push(question);
                    }
                    _ => self.chores.push(Chore::Recall(vec![question])),
                };
            }
            None => ledger.open(node, Recalled::Run { items: Vec::new(), why: None }),
        };
        self.core.scheduler.opened(self.now, node, opened, self.pools);
    }

    fn interrupt(&mut self, slot: u32) {
        if let Some(Some(reins)) = self.core.reins.get(slot as usize) {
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
        done: &mut Option<&mut Job>,
    ) -> Option<Failure> {
        let Some(done) = done.as_mut().filter(|done| done.task.id == task.id) else {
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

    fn close(&mut self, node: NodeId) {
        match self.core.ledger.close(node) {
            Some(output) if self.shared.store.is_some() => {
                self.chores.push(Chore::Commit(
                    node,
                    output,
                    self.core.scheduler.running_for(node),
                ));
            }
            output => self.core.scheduler.closed(self.now, node, output.is_some(), self.pools),
        }
    }

    fn settled(&mut self, node: NodeId, state: NodeState) {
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
    pub(super) fn needs_standby(&mut self, class: Class) -> bool {
        let needed = !self.core.standby[class as usize] && self.core.scheduler.may_start(class);
        self.core.standby[class as usize] |= needed;
        needed
    }

    /// Whether the supervisor sleeps, and would wake too late.
    pub(super) fn needs_supervisor(&mut self) -> bool {
        let scheduler = &self.core.scheduler;
        let is_late =
            |alarm: &mut Time| scheduler.is_done() || scheduler.next_deadline(self.pools) < *alarm;
        self.core.alarm.take_if(is_late).is_some()
    }
}
