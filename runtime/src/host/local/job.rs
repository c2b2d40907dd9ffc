//! A runner's attempt, from when it is taken until it is handed in.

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
use crate::model::topology::Class;
use crate::model::value::Value;
use crate::op::{Attempted, Call, Context};
use crate::store;

/// Each runner has one and fills it again and again, which saves its allocations.
#[derive(Default)]
pub(super) struct Job {
    pub(super) signal: Arc<Signal>,
    pub(super) task: Task,
    pub(super) call: Call,
    context: Option<(Context, Arc<Family>)>,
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
        // An answer to a command may make other work ready, which could come first.
        self.carry_out();
        let Some(task) = self.core.engine.poll_start(self.now, class) else { return false };
        let (node, engine) = (task.attempt.node, &self.core.engine);
        job.task = task;
        job.signal.lower();
        let items = engine.job(task.id).0;
        self.lend(node, items, &mut job.call);
        if let Some(plan) = engine.stage(node) {
            job.keys.extend(items.iter().filter_map(|&item| engine.key(plan, item)).cloned());
        }
        (job.context, job.shows_spans) = (None, false);
        if self.shared.plan.graph.node(node).needs_extras() {
            self.equip(job);
        }
        if self.shared.store.is_some() {
            job.tab = self.open_tab(task, job.context());
        }
        // Slots are given out in order, so this one is known or the next.
        if self.core.handles.len() <= task.id.slot as usize {
            self.core.handles.resize_with(task.id.slot as usize + 1, AttemptHandle::default);
        }
        let handle = &mut self.core.handles[task.id.slot as usize];
        handle.id = task.id;
        handle.context.clone_from(&job.context);
        if !Arc::ptr_eq(&handle.signal, &job.signal) {
            handle.signal = Arc::clone(&job.signal);
        }
        true
    }

    fn equip(&mut self, job: &mut Job) {
        let (Shared { plan, scope, store, .. }, Task { id, attempt }) = (&**self.shared, job.task);
        let def = plan.graph.node(attempt.node);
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
        if def.has_port() {
            extras.port = Some(Arc::new(RunPort::new(self.shared, id, attempt.node)));
        }
        job.call.extras = Some(extras);
    }

    #[inline]
    pub(super) fn hand_in(&mut self, job: &mut Job, outcome: Outcome<Value>) {
        if let Some(shown) = job.shown.take() {
            self.handle(Input::Shown(job.task.id, shown));
        }
        let spent = job.context().and_then(Context::take_spent);
        if let Some(tab) = &job.tab {
            return self.close_tab(tab, job.task, spent, outcome);
        }
        if let Some(spent) = spent {
            self.handle(Input::Spent(job.task.id, spent));
        }
        self.handle(Input::Finished(job.task.id, outcome));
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
        let (node, def) = (job.task.attempt.node, self.plan.graph.node(job.task.attempt.node));
        let span = job.span.take();
        if let (Some(store), Some((_, family)), true) =
            (&self.store, &job.context, attempted.is_ok())
        {
            store.note_children(
                node,
                &job.keys,
                family.change(|it| std::mem::take(&mut it.depended_on)),
            );
        }
        let returned = match attempted {
            Err(fault) => {
                job.keys.clear();
                span.iter().for_each(|span| mark_failed(span, &fault.failure));
                job.shown = self.shown(job.task);
                let (failure, retry) =
                    retry_of(def.options().retry_if.as_ref(), fault, job.context());
                return Outcome::Failed(failure, retry);
            }
            Ok(value) if job.task.attempt.item.is_some() => match self.items_of(job, value) {
                Ok(returned) => returned,
                Err(failure) => return Outcome::Failed(failure, Retry::Never),
            },
            Ok(_) if self.plan.topology.rules(node).policy.stream => Returned::End,
            Ok(value) => Returned::Whole { truth: is_true(&value), value },
        };
        match job.context().is_some_and(Context::was_told_to_stop) {
            true => Outcome::CutShort(returned),
            false => Outcome::Succeeded(returned),
        }
    }

    #[cold]
    fn shown(self: &Arc<Self>, task: Task) -> Option<Vec<Option<String>>> {
        task.attempt.item?;
        let lent = self.step(|step| step.to_show(task))?;
        let shown = store::shown(&self.plan, task.attempt.node, &lent.0, &lent.1);
        drop_quietly(lent);
        Some(shown)
    }

    fn items_of(&self, job: &mut Job, value: Value) -> Result<Returned<Value>, Failure> {
        let (node, def) = (job.task.attempt.node, self.plan.graph.node(job.task.attempt.node));
        let mut keys = job.keys.drain(..);
        let mut output = |result: Value| {
            let record = self
                .store
                .as_ref()
                .zip(keys.next())
                .and_then(|(store, key)| store.record(node, &key, &result));
            ItemOutput { made: made_of(def, result), record }
        };
        Failure::catch(|| match results_of(def, value) {
            Ok(results) => Returned::Batch(results.into_iter().map(output).collect()),
            Err(single) => Returned::Item(output(single)),
        })
    }
}
