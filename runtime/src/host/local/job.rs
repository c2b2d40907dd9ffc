//! A runner's attempt, from when it is taken until it is handed in.

use std::sync::Arc;

use super::core::AttemptHandle;
use super::port::RunPort;
use super::shared::Shared;
use super::spending::Tab;
use super::step::Step;
use crate::engine::{Input, ItemOutput, Outcome, Retry, Returned, Task};
use crate::exec::{Signal, is_true, made_of, results_of, retry_of};
use crate::model::failure::{Failure, drop_quietly};
use crate::model::topology::Class;
use crate::model::value::Value;
use crate::op::{Attempted, Call, Context};

/// Each runner has one and fills it again and again, which saves its allocations.
#[derive(Default)]
pub(super) struct Job {
    pub(super) signal: Arc<Signal>,
    pub(super) task: Task,
    pub(super) call: Call,
    context: Option<Context>,
    /// It can open spans, and a watcher takes them.
    pub(super) shows_spans: bool,
    /// What the store knows its items by.
    keys: Vec<Value>,
    pub(super) tab: Option<Arc<Tab>>,
}

impl Job {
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
            job.tab = self.open_tab(task, job.context.as_ref());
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
            Context::new(scope, attempt.public(|node| plan.graph.public_id(node)), identity)
        });
        job.shows_spans =
            job.context.is_some() && !scope.spans.is_empty() && self.core.engine.is_watched();
        extras.context.clone_from(&job.context);
        if def.has_port() {
            extras.port = Some(Arc::new(RunPort::new(self.shared, id, attempt.node)));
        }
        job.call.extras = Some(extras);
    }

    #[inline]
    pub(super) fn hand_in(&mut self, job: &Job, outcome: Outcome<Value>) {
        let spent = job.context.as_ref().and_then(Context::take_spent);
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
    pub(super) fn assess(&self, job: &mut Job, attempted: Attempted) -> Outcome<Value> {
        // A panic or an interrupt may have left inputs behind, and a list cannot be put together
        // while its items are lent.
        if !job.call.is_spent() {
            drop_quietly(std::mem::take(&mut job.call));
        }
        let (node, def) = (job.task.attempt.node, self.plan.graph.node(job.task.attempt.node));
        let returned = match attempted {
            Err(fault) => {
                job.keys.clear();
                let (failure, retry) =
                    retry_of(def.options().retry_if.as_ref(), fault, job.context.as_ref());
                return Outcome::Failed(failure, retry);
            }
            Ok(value) if job.task.attempt.item.is_some() => match self.items_of(job, value) {
                Ok(returned) => returned,
                Err(failure) => return Outcome::Failed(failure, Retry::Never),
            },
            Ok(_) if self.plan.topology.rules(node).policy.stream => Returned::End,
            Ok(value) => Returned::Whole { truth: is_true(&value), value },
        };
        match job.context.as_ref().is_some_and(Context::was_told_to_stop) {
            true => Outcome::CutShort(returned),
            false => Outcome::Succeeded(returned),
        }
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
