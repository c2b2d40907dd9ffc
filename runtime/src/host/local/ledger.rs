//! The values and failures of a run, kept in step with the scheduler, which knows nothing of them.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::once_with;
use std::sync::Arc;

use crate::engine::{Command, Limits, Opened, Scheduler, Task, Verdict};
use crate::graph::Plan;
use crate::model::event::{Attempt, Event, EventKind};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Origin};
use crate::model::rerun::RerunReason;
use crate::model::time::Time;
use crate::model::topology::EdgeKind;
use crate::model::value::Value;
use crate::observe::Watcher;
use crate::op::{Attempted, Input, Scope};
use crate::report::{Facts, Report};
use crate::store::Recalled;

pub(super) struct Ledger {
    plan: Arc<Plan>,
    pub(super) started_at: Time,
    grace: std::time::Duration,
    outputs: Vec<Option<Value>>,
    /// The last failure of each node that has had one and has not succeeded since.
    failures: BTreeMap<NodeIndex, Failure>,
    items: BTreeMap<NodeIndex, ItemTable>,
    origins: BTreeMap<NodeIndex, Origin>,
    reruns: BTreeMap<NodeIndex, RerunReason>,
    pub(super) watchers: Vec<Box<dyn Watcher>>,
    /// To be dropped once the run is unlocked: destructors are the user's code.
    pub(super) trash: Vec<Input>,
}

/// The items of a fan-out that has not settled.
#[derive(Default)]
struct ItemTable {
    values: Vec<Option<Value>>,
    failures: BTreeMap<usize, Failure>,
    /// Those of `failures` that were to be tried again.
    retrying: BTreeSet<usize>,
    /// Failures that the list had already.
    carried: BTreeMap<usize, Failure>,
}

/// Whether a guard with this output says yes.
#[inline]
pub(super) fn is_true(value: &Value) -> bool {
    value.downcast_ref() == Some(&true)
}

impl Ledger {
    pub(super) fn new(
        plan: &Arc<Plan>,
        limits: &Limits,
        now: Time,
        watchers: Vec<Box<dyn Watcher>>,
    ) -> Ledger {
        Ledger {
            plan: Arc::clone(plan),
            started_at: now,
            grace: limits.grace,
            outputs: vec![None; plan.graph.len()],
            failures: BTreeMap::new(),
            items: BTreeMap::new(),
            origins: BTreeMap::new(),
            reruns: BTreeMap::new(),
            watchers,
            trash: Vec::new(),
        }
    }

    /// Appends how the deps that `node` reads ended.
    #[inline(always)]
    pub(super) fn lend_inputs(&self, node: NodeIndex, inputs: &mut Vec<Input>) {
        for edge in self.plan.graph.deps.of(node).iter().filter(|edge| edge.kind.reads()) {
            match &self.outputs[edge.node.index()] {
                Some(value) => inputs.extend(once_with(|| Ok(Arc::clone(value)))),
                None => inputs.push(Err(self.failure(edge.node))),
            }
        }
    }

    #[cold]
    fn failure(&self, node: NodeIndex) -> Failure {
        let known = self.failures.get(&node).cloned();
        known.unwrap_or_else(|| {
            Failure::new(format!("the output of `{}` is lost", self.plan.graph.name(node)))
        })
    }

    pub(super) fn fail(&mut self, node: NodeIndex, failure: Failure) {
        self.trash.extend(self.failures.insert(node, failure).map(Err));
    }

    /// The answer to [`Command::Open`] for a provided node.
    pub(super) fn provide(&mut self, node: NodeIndex) -> Option<Opened> {
        let value = self.plan.provided.get(&node)?.clone();
        Some(self.take_over(node, Some(value), Origin::Provided))
    }

    fn take_over(&mut self, node: NodeIndex, value: Option<Value>, origin: Origin) -> Opened {
        let truth = value.as_ref().is_some_and(is_true);
        self.outputs[node.index()] = value;
        self.origins.insert(node, origin);
        Opened::Done { truth }
    }

    /// The answer to [`Command::Open`], given what the store knows.
    pub(super) fn open(&mut self, node: NodeIndex, recalled: Recalled) -> Opened {
        let done = match recalled {
            Recalled::Reused(value) => return self.take_over(node, value, Origin::Reused),
            Recalled::Run { items, why } => {
                self.reruns.extend(why.map(|why| (node, why)));
                items
            }
        };
        let graph = &self.plan.graph;
        // A store that left out an output by mistake must not make it look like a skip.
        let is_lost = |dep: NodeIndex| {
            self.outputs[dep.index()].is_none() && !self.failures.contains_key(&dep)
        };
        if let Some(lost) =
            graph.deps.of(node).iter().find(|edge| edge.kind.reads() && is_lost(edge.node))
        {
            let failure = self.failure(lost.node);
            self.trash.push(Ok(Arc::new(done)));
            self.fail(node, failure);
            return Opened::Failed;
        }
        let Some(fan) = graph.node(node).fan() else { return Opened::Run };
        let source = graph.deps.of(node).iter().find(|edge| edge.kind == EdgeKind::Each);
        let Some(list) = source.and_then(|edge| self.outputs[edge.node.index()].as_ref()) else {
            return Opened::Failed;
        };
        let total = (fan.length)(list);
        let mut table = ItemTable { values: vec![None; total], ..ItemTable::default() };
        if fan.over_items {
            let failed = |index| Some((index, (fan.element)(list, index)?.err()?.clone()));
            table.carried = (0..total).filter_map(failed).collect();
        }
        let mut reused = Vec::new();
        for (index, value) in done {
            if !table.carried.contains_key(&index)
                && table.values.get(index).is_some_and(Option::is_none)
            {
                table.values[index] = Some(value);
                reused.push(index);
            }
        }
        let carried = table.carried.keys().copied().collect();
        self.items.insert(node, table);
        Opened::Items { total, reused, carried }
    }

    /// The whole output of a node whose work is done, for [`Command::Close`].
    pub(super) fn close(&mut self, node: NodeIndex) -> Option<Value> {
        let def = self.plan.graph.node(node);
        if let Some(fan) = def.fan()
            && let Some(mut table) = self.items.remove(&node)
        {
            table.failures.append(&mut table.carried);
            let as_items = def.gives_items();
            self.outputs[node.index()] = (fan.gather)(table.values, table.failures, as_items);
        }
        self.outputs[node.index()].clone()
    }

    /// Records the end of an attempt, and gives its failure. `returned` is taken if it counts.
    pub(super) fn ended(
        &mut self,
        task: Task,
        verdict: Verdict,
        retries: bool,
        returned: &mut Option<Attempted>,
    ) -> Option<Failure> {
        let ending = match verdict {
            Verdict::Succeeded | Verdict::Failed => returned.take()?.map_err(|fault| fault.failure),
            Verdict::TimedOut(limit) => Err(Failure::timeout(limit)),
            Verdict::Cancelled => Err(Failure::cancelled()),
        };
        let failure = ending.map(|value| self.keep(task, value)).err()?;
        let table = task.item.and_then(|item| Some((item, self.items.get_mut(&task.node)?)));
        let replaced = match table {
            Some((item, table)) if verdict == Verdict::Cancelled => table.failures.remove(&item),
            Some((item, table)) => {
                _ = if retries {
                    table.retrying.insert(item)
                } else {
                    table.retrying.remove(&item)
                };
                table.failures.insert(item, failure.clone())
            }
            None => self.failures.insert(task.node, failure.clone()),
        };
        self.trash.extend(replaced.map(Err));
        Some(failure)
    }

    /// Records the output of a node's first attempt. True if it says yes as a guard.
    #[inline(always)]
    pub(super) fn keep_first(&mut self, node: NodeIndex, output: Value) -> bool {
        is_true(self.outputs[node.index()].get_or_insert(output))
    }

    /// Records what a successful attempt came back with.
    pub(super) fn keep(&mut self, Task { node, item, number, .. }: Task, value: Value) {
        let earlier = match item.and_then(|item| Some((item, self.items.get_mut(&node)?))) {
            Some((item, table)) => {
                table.values[item] = Some(value);
                (number > 1).then(|| {
                    table.retrying.remove(&item);
                    table.failures.remove(&item)
                })
            }
            None => {
                self.outputs[node.index()] = Some(value);
                (number > 1).then(|| self.failures.remove(&node))
            }
        };
        if let Some(Some(failure)) = earlier {
            self.trash.push(Err(failure));
        }
    }

    /// Adds to an attempt's failure that its code never let go.
    pub(super) fn abandoned(&mut self, task: Task) {
        let failure = match task.item {
            Some(item) => self.items.get_mut(&task.node).and_then(|table| {
                table.retrying.remove(&item);
                table.failures.get_mut(&item)
            }),
            None => self.failures.get_mut(&task.node),
        };
        if let Some(failure) = failure {
            *failure = failure.then_abandoned(self.grace);
        }
        tracing::warn!(
            node = self.plan.graph.name(task.node),
            item = task.item,
            "abandoned an attempt that did not stop"
        );
    }

    /// Gives a node that did not succeed its final failure. Returns the items that it had finished.
    pub(super) fn fell(
        &mut self,
        node: NodeIndex,
        state: NodeState,
        scheduler: &Scheduler,
    ) -> Vec<Option<Value>> {
        let table = self.items.remove(&node).unwrap_or_default();
        self.trash.extend(self.outputs[node.index()].take().map(Ok));
        let own = self.failures.get(&node);
        let failure = match state {
            NodeState::Failed if own.is_none() && !table.failures.is_empty() => {
                // Items that only lost their retry would hide the ones that failed the node.
                let (waiting, failed): (Vec<_>, Vec<_>) =
                    table.failures.into_iter().partition(|(item, _)| table.retrying.contains(item));
                Failure::of_items(
                    table.values.len(),
                    if failed.is_empty() { waiting } else { failed },
                )
            }
            NodeState::Failed => self.failure(node),
            NodeState::UpstreamFailed => match scheduler.blocker(node) {
                Some(dep) => self.failure(dep).blocking(self.plan.graph.name(dep)),
                None => self.failure(node),
            },
            NodeState::Cancelled => own.map_or_else(Failure::cancelled, Failure::then_cancelled),
            NodeState::Skipped | NodeState::Succeeded => Failure::skipped(),
        };
        self.fail(node, failure);
        table.values
    }

    #[inline(always)]
    pub(super) fn take(&mut self, node: NodeIndex) -> Option<Value> {
        self.outputs[node.index()].take()
    }

    #[inline]
    pub(super) fn is_watched(&self) -> bool {
        self.watchers.iter().any(|watcher| watcher.is_listening())
    }

    pub(super) fn attempt(&self, task: Task) -> Attempt {
        Attempt { node: self.plan.graph.public_id(task.node), item: task.item, number: task.number }
    }

    /// Tells the watchers of a command. `failure` is what [`Ledger::ended`] gave.
    pub(super) fn announce(&mut self, now: Time, command: Command, failure: Option<Failure>) {
        let name = |node| self.plan.graph.public_id(node);
        let kind = match command {
            Command::Ready(node) => EventKind::NodeReady { node: name(node) },
            Command::FannedOut(node, items) => EventKind::FannedOut { node: name(node), items },
            Command::Started { task, queued, waited_for } => {
                EventKind::AttemptStarted { attempt: self.attempt(task), queued, waited_for }
            }
            Command::Ended { task, took, retry_in, .. } => EventKind::AttemptEnded {
                attempt: self.attempt(task),
                elapsed: took,
                failure,
                retry_in,
            },
            Command::Settled(node, state) => {
                let origin = Origin::of(state, self.origins.get(&node));
                EventKind::NodeSettled { node: name(node), state, origin }
            }
            _ => return,
        };
        self.emit(now, kind);
    }

    fn emit(&mut self, now: Time, kind: EventKind) {
        let event = Event { at: now.since(self.started_at), kind };
        for watcher in self.watchers.iter_mut().filter(|watcher| watcher.is_listening()) {
            watcher.event(&event);
        }
    }

    /// Ends the ledger of a run that is done. The watchers are yet to be finished.
    pub(super) fn conclude(
        &mut self,
        now: Time,
        scheduler: &mut Scheduler,
        scope: &Scope,
    ) -> (Report, Vec<Box<dyn Watcher>>) {
        let report = Report::new(Facts {
            run_id: scope.run_id.clone(),
            plan: Arc::clone(&self.plan),
            started_at: self.started_at,
            ended_at: now,
            stopped_by: scheduler.stopped_by(),
            records: scheduler.take_records(),
            outputs: std::mem::take(&mut self.outputs),
            failures: std::mem::take(&mut self.failures),
            items: scheduler.item_counts().collect(),
            origins: std::mem::take(&mut self.origins),
            reruns: std::mem::take(&mut self.reruns),
            map: Arc::clone(&scope.map),
        });
        if self.is_watched() {
            self.emit(now, EventKind::RunEnded { ok: report.is_ok() });
        }
        (report, std::mem::take(&mut self.watchers))
    }
}
