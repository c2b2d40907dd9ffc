//! A runner's attempt, from when it is taken until it is handed in.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use tracing::Span;

use super::children::Parent;
use super::core::AttemptHandle;
use super::family::Family;
use super::port::RunPort;
use super::shared::Shared;
use super::spending::Tab;
use super::step::Step;
use crate::engine::{Input, ItemOutput, Outcome, Retry, Returned, Task};
use crate::exec::{Signal, is_true, made_of, mark_failed, results_of, retry_of};
use crate::model::failure::{Failure, drop_quietly};
use crate::model::name::NodeIndex;
use crate::model::policy::Policy;
use crate::model::topology::Class;
use crate::model::value::Value;
use crate::op::{Attempted, Call, Context, Extras, FailedAttempt};
use crate::store;

/// Each runner has one and fills it again and again, which saves its allocations.
#[derive(Default)]
pub(super) struct Job {
    pub(super) signal: Arc<Signal>,
    pub(super) task: Task,
    pub(super) call: Call,
    context: Option<(Context, Arc<Family>)>,
    /// Those of the last node whose attempts all get the same.
    extras: Option<(NodeIndex, Arc<Extras>)>,
    pub(super) span: Option<Span>,
    /// The elements of an attempt that has failed.
    shown: Option<Vec<Option<String>>>,
    /// It can open spans, and a watcher takes them.
    pub(super) shows_spans: bool,
    /// What the store knows its items by.
    keys: Vec<Value>,
    pub(super) tab: Option<Arc<Tab>>,
}

impl Job {
    fn context(&self) -> Option<&Context> {
        self.context.as_ref().map(|(context, _)| context)
    }

    /// Stops the children that its code has left behind, and gives them if there are any.
    #[inline]
    pub(super) fn stop_children(&self) -> Option<Arc<Family>> {
        let (_, family) = self.context.as_ref()?;
        family.change(|family| family.is_over = true);
        family.has_children().then(|| Arc::clone(family))
    }

    /// Tells its runner from the others.
    #[inline]
    pub(super) fn runner(&self) -> usize {
        Arc::as_ptr(&self.signal).addr()
    }
}

impl Step<'_> {
    /// Fills `job` with the next attempt of `class`. False if there is none.
    #[inline]
    pub(super) fn take_job(&mut self, class: Class, job: &mut Job) -> bool {
        if !self.core.answers.is_empty() {
            self.take_answers();
        }
        // An answer to a command may make other work ready, which could come first.
        self.carry_out();
        let Some(id) = self.core.engine.poll_start(self.now, class) else { return false };
        let engine = &self.core.engine;
        let task = engine.task(id);
        let node = task.attempt.node;
        job.signal.lower();
        self.lend_inputs(node, &mut job.call);
        job.task = *task;
        if task.attempt.item.is_some() {
            self.lend_elements(node, engine.job(id).0, &mut job.call);
        }
        match self.core.handles.get_mut(id.slot as usize) {
            Some(handle)
                if Arc::ptr_eq(&handle.signal, &job.signal)
                    && job.context.is_none()
                    && handle.context.is_none() =>
            {
                handle.id = id
            }
            _ => self.renew_handle(job),
        }
        if self.shared.store.is_some() {
            self.lend_keys(job);
        }
        if self.shared.plan.graph.node(node).needs_extras() {
            self.equip(job);
        }
        if self.shared.store.is_some() {
            job.tab = self.open_tab(job.task, job.context());
        }
        true
    }

    /// Mostly a runner has the same slot as for its last attempt, and nothing is left of that.
    #[inline(never)]
    fn renew_handle(&mut self, job: &mut Job) {
        let id = job.task.id;
        // Slots are given out in order, so this one is known or the next.
        if self.core.handles.len() <= id.slot as usize {
            self.core.handles.resize_with(id.slot as usize + 1, AttemptHandle::default);
        }
        let handle = &mut self.core.handles[id.slot as usize];
        (handle.id, handle.signal, handle.context) = (id, Arc::clone(&job.signal), None);
        (job.context, job.shows_spans) = (None, false);
    }

    #[cold]
    fn take_answers(&mut self) {
        std::mem::take(&mut self.core.answers).into_iter().for_each(|input| self.handle(input));
    }

    #[inline(never)]
    fn lend_keys(&self, job: &mut Job) {
        let engine = &self.core.engine;
        let Some(plan) = engine.stage(job.task.attempt.node) else { return };
        for &item in engine.job(job.task.id).0 {
            if let Some(key) = engine.key(plan, item) {
                job.keys.push(Arc::clone(key));
            }
        }
    }

    #[inline(never)]
    fn equip(&mut self, job: &mut Job) {
        let (Shared { plan, scope, store, .. }, Task { id, attempt }) = (&**self.shared, job.task);
        let def = plan.graph.node(attempt.node);
        if !def.takes_context() && !def.has_port() {
            job.extras.take_if(|(node, _)| *node != attempt.node);
            let (_, extras) = job
                .extras
                .get_or_insert_with(|| (attempt.node, Arc::new(self.extras(attempt.node))));
            job.call.extras = Some(Arc::clone(extras));
            return;
        }
        let mut extras = self.extras(attempt.node);
        job.context = def.takes_context().then(|| {
            let identity = store.as_ref().and_then(|store| store.identity(attempt.node, &job.keys));
            let family = Arc::<Family>::default();
            let parent = Parent {
                run: Arc::downgrade(self.shared),
                task: job.task,
                family: Arc::clone(&family),
            };
            let attempt = attempt.public(|node| plan.graph.public_id(node));
            (Context::hosted(scope, attempt, identity, Some(Box::new(parent))), family)
        });
        job.shows_spans =
            job.context.is_some() && !scope.spans.is_empty() && self.core.engine.is_watched();
        extras.context = job.context().cloned();
        self.core.handles[id.slot as usize].context.clone_from(&job.context);
        if def.has_port() {
            extras.port = Some(Arc::new(RunPort::new(self.shared, id, attempt.node)));
        }
        job.call.extras = Some(Arc::new(extras));
    }

    #[inline]
    pub(super) fn hand_in(&mut self, job: &mut Job, outcome: Outcome<Value>) {
        if job.shown.is_some() || job.context.is_some() || job.tab.is_some() {
            self.hand_in_notes(job);
        }
        let is_throttled = matches!(outcome, Outcome::Failed(_, Retry::Throttled(_)));
        self.core.engine.finish(self.now, job.task.id, outcome);
        if let Some(tab) = &job.tab {
            self.close_tab(tab, is_throttled);
        }
    }

    #[inline(never)]
    fn hand_in_notes(&mut self, job: &mut Job) {
        if let Some(shown) = job.shown.take() {
            self.handle(Input::Shown(job.task.id, shown));
        }
        if let Some(spent) = job.context().and_then(Context::take_spent) {
            job.tab.iter().for_each(|tab| tab.correct(&spent, true));
            self.handle(Input::Spent(job.task.id, spent));
        }
        if let (Some(refusal), Some(_)) =
            (job.tab.as_deref().and_then(Tab::refusal), job.task.attempt.item)
        {
            self.handle(Input::ItemsLost(job.task.attempt.node, refusal.clone()));
        }
    }
}

impl Shared {
    /// Works out what the engine needs to know of an attempt, before the run is locked.
    #[inline]
    pub(super) fn assess(self: &Arc<Self>, job: &mut Job, attempted: Attempted) -> Outcome<Value> {
        // A panic or an interrupt may have left inputs behind, and a list cannot be put together
        // while its items are lent.
        if !job.call.is_spent() {
            drop_quietly(std::mem::take(&mut job.call));
        }
        // Without a destructor it stays in registers. Nothing of the user's can unwind past it.
        let value = match attempted {
            Ok(value) => ManuallyDrop::new(value),
            Err(fault) => return self.assess_failure(job, fault),
        };
        job.span = None;
        let is_cut_short = job.context.is_some() && self.close_context(job);
        let policy = &self.plan.topology.rules(job.task.attempt.node).policy;
        let truth = job.task.attempt.item.is_none() && is_true(&value);
        let value = ManuallyDrop::into_inner(value);
        let returned = match job.task.attempt.item {
            Some(_) => return self.assess_items(job, policy, value, is_cut_short),
            None if policy.stream => Returned::End,
            None => Returned::Whole { truth, value },
        };
        succeeded(returned, is_cut_short)
    }

    /// Gives whether the attempt was told to stop.
    #[inline(never)]
    fn close_context(&self, job: &Job) -> bool {
        let Some((context, family)) = &job.context else { return false };
        if let Some(store) = &self.store {
            let depended_on = family.change(|it| std::mem::take(&mut it.depended_on));
            store.note_children(job.task.attempt.node, &job.keys, depended_on);
        }
        context.was_told_to_stop()
    }

    #[inline(never)]
    fn assess_items(
        &self,
        job: &mut Job,
        policy: &Policy,
        value: Value,
        is_cut_short: bool,
    ) -> Outcome<Value> {
        match Failure::catch(|| self.items_of(job, policy, value)) {
            Ok(returned) => succeeded(returned, is_cut_short),
            Err(failure) => {
                job.keys.clear();
                Outcome::Failed(failure, Retry::Never)
            }
        }
    }

    #[cold]
    fn assess_failure(self: &Arc<Self>, job: &mut Job, fault: FailedAttempt) -> Outcome<Value> {
        job.keys.clear();
        job.span.take().iter().for_each(|span| mark_failed(span, fault.failure()));
        job.shown = self.shown(job.task);
        let filter = self.plan.graph.node(job.task.attempt.node).options().retry_if.as_ref();
        let (failure, retry) = retry_of(filter, fault, job.context());
        Outcome::Failed(failure, retry)
    }

    fn shown(self: &Arc<Self>, task: Task) -> Option<Vec<Option<String>>> {
        task.attempt.item?;
        let lent = self.step(|step| step.to_show(task))?;
        let shown = store::shown(&self.plan, task.attempt.node, &lent.0, &lent.1);
        drop_quietly(lent);
        Some(shown)
    }

    #[inline]
    fn items_of(&self, job: &mut Job, policy: &Policy, value: Value) -> Returned<Value> {
        let (node, def) = (job.task.attempt.node, self.plan.graph.node(job.task.attempt.node));
        let output = |result: Value, key: Option<Value>| {
            let store = self.store.as_ref().zip(key);
            let record = store.and_then(|(store, key)| store.record(node, key, &result));
            ItemOutput { made: made_of(def, result), record }
        };
        if policy.batch.is_none() {
            return Returned::Item(output(value, job.keys.pop()));
        }
        let (results, mut keys) = (results_of(def, value), job.keys.drain(..));
        Returned::Batch(results.into_iter().map(|result| output(result, keys.next())).collect())
    }
}

#[inline]
fn succeeded(returned: Returned<Value>, is_cut_short: bool) -> Outcome<Value> {
    if is_cut_short { Outcome::CutShort(returned) } else { Outcome::Succeeded(returned) }
}
