//! The one way to change a run: lock it, give the engine an input, and carry out all that follows.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, MutexGuard, TryLockError};
use std::time::Duration;

use super::clock;
use super::core::{Chore, Close, Core, Effects};
use super::registry::UnderWay;
use super::shared::Shared;
use crate::engine::{Command, Happened, Input, ItemId, Pick, Task, TaskId};
use crate::exec::{open, pack};
use crate::model::event::{Attempt, Event};
use crate::model::failure::{Failure, drop_quietly};
use crate::model::flow::StagePlan;
use crate::model::name::NodeIndex;
use crate::model::sync::lock;
use crate::model::time::Time;
use crate::model::topology::Class;
use crate::model::value::Value;
use crate::observe::{LiveRun, Standing, Watcher};
use crate::op::{self, Call, Element, Elements, Extras};
use crate::report::Usage;
use crate::store::Lookup;

/// With more events than this waiting, the run waits for its watchers.
const BACKLOG: usize = 4096;

/// So many events are delivered together while attempts are brief.
const GATHERED: usize = 1024;

/// A locked run, at one moment.
pub(super) struct Step<'a> {
    pub(super) shared: &'a Arc<Shared>,
    pub(super) core: &'a mut Core,
    pub(super) effects: &'a mut Effects,
    pub(super) now: Time,
}

type Watchers<'a> = MutexGuard<'a, Vec<Box<dyn Watcher>>>;

impl Shared {
    pub(super) fn handle(self: &Arc<Self>, input: Input<Value>) {
        self.step(|step| step.handle(input));
    }

    pub(super) fn step<R>(self: &Arc<Self>, work: impl FnOnce(&mut Step<'_>) -> R) -> R {
        self.step_with(&mut Effects::default(), work)
    }

    /// For a runner, which keeps its `effects` and with them their allocations.
    #[inline]
    pub(super) fn step_with<R>(
        self: &Arc<Self>,
        effects: &mut Effects,
        work: impl FnOnce(&mut Step<'_>) -> R,
    ) -> R {
        let output = self.step_alone(effects, work);
        if !effects.tickets.is_empty() || !effects.runs.is_empty() || self.has_events.load(SeqCst) {
            self.see_to_others(effects);
        }
        output
    }

    /// Each run may make room for further ones, so this is a loop and not a recursion.
    #[inline(never)]
    fn see_to_others(self: &Arc<Self>, effects: &mut Effects) {
        self.deliver_the_rest(effects);
        let next = |effects: &mut Effects| match effects.tickets.pop() {
            Some(ticket) => Some((ticket.run, Input::Woken(ticket))),
            None => Some((effects.runs.pop()?, Input::BudgetSettled)),
        };
        while let Some((run, input)) = next(effects) {
            if let Some(run) = UnderWay::find(run).and_then(|run| run.downcast::<Shared>().ok()) {
                // It may be on another runtime, whose clock a test has paused.
                let _clock = run.runtime.enter();
                run.step_alone(effects, |step| step.handle(input));
                run.deliver_the_rest(effects);
            }
        }
    }

    /// Whoever has delivered events looks whether more have come meanwhile.
    fn deliver_the_rest(self: &Arc<Self>, effects: &mut Effects) {
        while self.has_events.load(SeqCst) && self.try_watchers().is_some() {
            self.step_alone(effects, |_| {});
        }
    }

    #[inline]
    fn step_alone<R>(
        self: &Arc<Self>,
        effects: &mut Effects,
        work: impl FnOnce(&mut Step<'_>) -> R,
    ) -> R {
        let now = clock::now();
        let is_watched = self.observers.iter().any(|observer| observer.is_listening());
        let mut guard = lock(&self.core);
        let core = &mut *guard;
        core.engine.set_watched(is_watched);
        let mut step = Step { shared: self, core, effects, now };
        let output = work(&mut step);
        step.carry_out();
        let call_up = [step.needs_standby(Class::Async), step.needs_standby(Class::Blocking)];
        let is_late =
            |alarm: &mut Time| core.engine.is_done() || core.engine.next_deadline() < *alarm;
        let notify = core.alarm.take_if(is_late).is_some();
        core.engine.released().hand_over(&mut effects.released);
        let watchers = if core.engine.events().is_empty() || self.lets_events_gather(core) {
            None
        } else {
            self.take_events(core, effects)
        };
        let is_far_behind = core.engine.events().len() > BACKLOG;
        drop(guard);

        if let Some(mut watchers) = watchers {
            self.show(&mut watchers, &mut effects.events);
        } else if is_far_behind {
            drop(lock(&self.watchers));
        }
        while let Some(value) = effects.released.values.pop() {
            drop_quietly(value);
        }
        let has_more = !(effects.released.failures.is_empty()
            && effects.chores.is_empty()
            && effects.wakers.is_empty());
        if call_up[0] | call_up[1] | notify | has_more {
            self.follow_up(effects, call_up, notify);
        }
        output
    }

    /// What few steps leave to do.
    #[inline(never)]
    fn follow_up(self: &Arc<Self>, effects: &mut Effects, call_up: [bool; 2], notify: bool) {
        effects.released.failures.drain(..).for_each(drop_quietly);
        effects.wakers.drain(..).for_each(|waker| waker.wake());
        effects.has_woken |= !effects.chores.is_empty();
        effects.chores.drain(..).for_each(|chore| self.start_chore(chore));
        for class in Class::BOTH.into_iter().filter(|&class| call_up[class as usize]) {
            self.call_up(class);
        }
        if notify {
            self.supervisor.notify_one();
        }
    }

    fn try_watchers(&self) -> Option<Watchers<'_>> {
        match self.watchers.try_lock() {
            Ok(watchers) => Some(watchers),
            Err(TryLockError::Poisoned(watchers)) => Some(watchers.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// Whether a runner keeps the pace. Work may be left for it, since the one on standby takes a step
    /// as soon as the pace ends.
    pub(super) fn has_quick_runner(&self, core: &Core) -> bool {
        core.standby[Class::Async as usize] && self.pace.is_kept()
    }

    /// Waking a listener takes longer than a brief attempt.
    fn lets_events_gather(&self, core: &mut Core) -> bool {
        core.engine.events().len() < GATHERED
            && self.has_quick_runner(core)
            && !self.has_events.load(SeqCst)
    }

    #[inline(never)]
    fn take_events(&self, core: &mut Core, effects: &mut Effects) -> Option<Watchers<'_>> {
        // Set first, so that one who is just letting go of the watchers sees it.
        self.has_events.store(true, SeqCst);
        let watchers = self.try_watchers()?;
        self.has_events.store(false, SeqCst);
        std::mem::swap(core.engine.events(), &mut effects.events);
        Some(watchers)
    }

    #[inline(never)]
    pub(super) fn show(
        &self,
        watchers: &mut [Box<dyn Watcher>],
        events: &mut Vec<(Time, Happened)>,
    ) {
        let public = |(at, happened): (Time, Happened)| Event {
            at: at.since(self.started.1),
            kind: happened.public(|node| self.plan.graph.public_id(node)),
        };
        let mut events = Vec::from_iter(events.drain(..).map(public));
        for (left, watcher) in (0..watchers.len()).rev().zip(watchers) {
            watcher.events(&mut events, left == 0);
        }
        events.into_iter().for_each(drop_quietly);
    }

    /// Shows the watchers all that has happened, so that no span of an attempt comes before its start.
    pub(super) fn catch_up(self: &Arc<Self>, effects: &mut Effects) {
        let mut watchers = lock(&self.watchers);
        let mut events = self.waiting_events(&mut lock(&self.core));
        self.show(&mut watchers, &mut events);
        drop(watchers);
        self.see_to_others(effects);
    }

    /// Takes the events that wait, for one who holds the watchers.
    pub(super) fn waiting_events(&self, core: &mut Core) -> Vec<(Time, Happened)> {
        self.has_events.store(false, SeqCst);
        std::mem::take(core.engine.events())
    }
}

impl LiveRun for Shared {
    fn standing(&self) -> Standing {
        let _clock = self.runtime.enter();
        let engine = &lock(&self.core).engine;
        let (spent, budgets, waits) = engine.usage();
        Standing {
            usage: Usage::new(&self.plan, (spent, &budgets, waits), clock::now()),
            loads: engine.loads(),
        }
    }

    fn running(&self, visit: &mut dyn FnMut(Attempt, Duration)) {
        let mut watchers = lock(&self.watchers);
        let mut core = lock(&self.core);
        let (mut events, running) =
            (self.waiting_events(&mut core), Vec::from_iter(core.engine.in_flight()));
        drop(core);
        self.show(&mut watchers, &mut events);
        for (attempt, started_at) in running {
            visit(
                attempt.public(|node| self.plan.graph.public_id(node)),
                started_at.since(self.started.1),
            );
        }
        drop(watchers);
        // For the events that have come meanwhile.
        self.supervisor.notify_one();
    }
}

impl Step<'_> {
    pub(super) fn handle(&mut self, input: Input<Value>) {
        self.core.engine.handle(self.now, input);
    }

    /// Whether a runner of `class` must be called up. If so, it counts as on standby from now on.
    #[inline]
    pub(super) fn needs_standby(&mut self, class: Class) -> bool {
        let needed = !self.core.standby[class as usize] && self.core.engine.may_start(class);
        self.core.standby[class as usize] |= needed;
        needed
    }

    #[inline]
    pub(super) fn carry_out(&mut self) {
        while let Some(command) = self.core.engine.poll_command() {
            self.obey(command);
        }
    }

    #[inline(never)]
    fn obey(&mut self, command: Command) {
        let engine = &mut self.core.engine;
        match command {
            Command::Open(node) => self.open(node),
            Command::LookUp(node) => self.look_up(node),
            Command::Estimate => {
                let jobs = self
                    .core
                    .engine
                    .estimating()
                    .map(|(node, items)| (node, self.call(node, items)));
                self.effects.chores.push(Chore::Estimate(jobs.collect()));
            }
            Command::Hurry(id) => self.tell(id, true, false),
            Command::Interrupt(id) => self.tell(id, true, true),
            Command::Resume(id) => self.tell(id, false, false),
            Command::Abandon(task) => self.effects.chores.push(Chore::Warn(task.attempt)),
            Command::Save(node) => {
                self.effects.chores.push(Chore::Save(node, engine.take_unsaved(node)))
            }
            Command::Pack(node) => {
                let (def, length) = (self.shared.plan.graph.node(node), engine.item_count(node));
                engine.results(node).into_iter().for_each(|results| pack(def, results, length));
            }
            Command::Close(node, closing) => self.effects.chores.push(Chore::Close(Close {
                node,
                closing,
                items: engine.results(node).map(std::mem::take),
                output: engine.output(node).cloned(),
                item_count: engine.item_count(node),
                took: engine.running_for(node),
            })),
            Command::Settled(node, state) => {
                self.shared.store.iter().for_each(|store| store.settled(node, state))
            }
            Command::HurryStore => self.shared.store.iter().for_each(|store| store.hurry()),
            Command::Wake(ticket) => self.effects.tickets.push(ticket),
            Command::WakeRun(run) => self.effects.runs.push(run),
        }
    }

    fn tell(&mut self, id: TaskId, is_cancelled: bool, must_stop: bool) {
        let Some(handle) = self.core.handles.get_mut(id.slot as usize).filter(|it| it.id == id)
        else {
            return;
        };
        if must_stop {
            handle.signal.raise();
        }
        if let Some((context, family)) = &handle.context {
            if is_cancelled {
                context.cancel();
            }
            family.change(|family| family.is_over |= must_stop);
        }
        self.effects.wakers.extend(handle.parked.iter_mut().filter_map(Option::take));
    }

    fn open(&mut self, node: NodeIndex) {
        if !self.core.engine.is_opening(node) {
            return;
        }
        let inputs = self.inputs(node);
        match self.effects.chores.last_mut() {
            _ if self.shared.store.is_none() => {
                let opened = open(&self.shared.plan, node, &inputs, false);
                // The engine still holds each of its inputs.
                drop(inputs);
                self.handle(Input::Opened(node, Ok(opened)));
            }
            // Otherwise the first answer, not the highest rank, would get a scarce slot.
            Some(Chore::Recall(batch)) if self.shared.plan.ranks.is_some() => {
                batch.push((node, inputs))
            }
            _ => self.effects.chores.push(Chore::Recall(vec![(node, inputs)])),
        }
    }

    /// Of an attempt that has failed, what its report may show.
    pub(super) fn to_show(&self, task: Task) -> Option<(Vec<op::Input>, Vec<Lookup>)> {
        let (node, items) = (task.attempt.node, self.core.engine.to_show(task.id));
        (!items.is_empty()).then(|| (self.inputs(node), self.lookups(node, items)))
    }

    fn look_up(&mut self, node: NodeIndex) {
        let page = self.lookups(node, self.core.engine.looking_up(node));
        self.effects.chores.push(Chore::LookUp(node, self.inputs(node), page));
    }

    fn lookups(&self, node: NodeIndex, items: &[ItemId]) -> Vec<Lookup> {
        let engine = &self.core.engine;
        let Some(plan) = engine.stage(node) else { return Vec::new() };
        let page = items.iter().map(|&item| {
            let mut elements = Elements::NONE;
            self.pick(plan, item, &mut elements);
            Lookup { position: engine.position(item), lineage: engine.lineage(item), elements }
        });
        page.collect()
    }

    fn inputs(&self, node: NodeIndex) -> Vec<op::Input> {
        let mut call = Call::default();
        self.lend_inputs(node, &mut call);
        call.inputs
    }

    /// The arguments for these items of a node, without a context.
    fn call(&self, node: NodeIndex, items: &[ItemId]) -> Call {
        let mut call = Call { extras: Some(Arc::new(self.extras(node))), ..Call::default() };
        self.lend_inputs(node, &mut call);
        self.lend_elements(node, items, &mut call);
        call
    }

    pub(super) fn extras(&self, node: NodeIndex) -> Extras {
        let (params, resources) =
            (self.shared.plan.params.get(&node).cloned(), Arc::clone(&self.shared.resources));
        Extras { params, resources, context: None, port: None }
    }

    #[inline]
    pub(super) fn lend_inputs(&self, node: NodeIndex, call: &mut Call) {
        let engine = &self.core.engine;
        let inputs = engine.inputs(node);
        call.inputs.reserve(inputs.size_hint().1.unwrap_or(0));
        for input in inputs {
            call.inputs.push(match input {
                Ok(value) => Ok(Arc::clone(value.unwrap_or(&self.shared.no_value))),
                Err(dep) => Err(self.failure_of(dep)),
            });
        }
    }

    #[cold]
    fn failure_of(&self, node: NodeIndex) -> Failure {
        self.core.engine.failure(node, &|node| self.shared.plan.graph.name(node))
    }

    #[inline]
    pub(super) fn lend_elements(&self, node: NodeIndex, items: &[ItemId], call: &mut Call) {
        if let Some(plan) = self.core.engine.stage(node) {
            items.iter().for_each(|&item| self.pick(plan, item, &mut call.elements));
        }
    }

    #[inline]
    fn pick(&self, plan: &StagePlan, item: ItemId, elements: &mut Elements) {
        self.core.engine.picks(plan, item, |slot, pick| {
            elements.push(match pick {
                Pick::At(position) => (slot, Element::At(position)),
                Pick::Own(value) => (slot, Element::Own(Arc::clone(value))),
            });
        });
    }
}
