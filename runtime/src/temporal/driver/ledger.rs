//! The values and failures of a run, as bytes and words. It mirrors the local driver's ledger.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::saved::Saved;
use super::spec::{Output, RunSpec};
use crate::engine::{Scheduler, Task};
use crate::model::failure::{Failure, FailureKind};
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Origin};
use crate::temporal::portable::Portable;
use crate::temporal::wire::{Blob, Input, ItemResults};

/// How much of distinct messages is kept of a fan-out's failed items, for its own failure.
const MAX_WORDS: usize = 64_000;

/// Why a node has no output.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::temporal) enum Reason {
    Own(Portable),
    /// By the failure of this node, which is not itself blocked.
    Blocked(NodeIndex),
}

/// The items of a fan-out that has not settled.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Gathering {
    pub(super) results: ItemResults,
    /// The weight of the tail of the results.
    pub(super) weight: usize,
    /// Pages on their way to the store.
    pub(super) stashing: usize,
    /// The scheduler waits for the output.
    pub(super) closing: bool,
    /// The last failure of each item that may be tried again.
    retrying: BTreeMap<usize, Portable>,
    failed: Vec<(Portable, Vec<usize>)>,
    words: usize,
}

impl Gathering {
    pub(super) fn new(results: ItemResults) -> Self {
        let weight = results.tail.iter().map(|(_, outcome)| weight(outcome)).sum();
        Self { results, weight, ..Self::default() }
    }

    fn push(&mut self, item: usize, outcome: Result<Blob, Portable>) {
        if let Err(failure) = &outcome {
            self.note_failure(item, failure);
        }
        self.weight += weight(&outcome);
        self.results.tail.push((item, outcome));
    }

    fn note_failure(&mut self, item: usize, failure: &Portable) {
        let is_new = self.failed.iter().all(|(known, _)| known != failure);
        let failure = if is_new && self.words > MAX_WORDS {
            failure.without_words()
        } else {
            failure.clone()
        };
        match self.failed.iter_mut().find(|(known, _)| *known == failure) {
            Some((_, items)) => items.push(item),
            None => {
                self.words += failure.weight();
                self.failed.push((failure, vec![item]));
            }
        }
    }

    /// No item will be tried again.
    pub(super) fn conclude(&mut self) {
        for (item, failure) in mem::take(&mut self.retrying) {
            self.push(item, Err(failure));
        }
    }
}

fn weight(outcome: &Result<Blob, Portable>) -> usize {
    12 + outcome.as_ref().map_or_else(Portable::weight, Blob::weight)
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// Outputs that are kept, or that a node will read.
    pub(super) outputs: BTreeMap<NodeIndex, Output>,
    /// The last failure of each node that has had one and has not succeeded since.
    pub(super) reasons: BTreeMap<NodeIndex, Reason>,
    pub(super) gatherings: BTreeMap<NodeIndex, Gathering>,
    pub(super) origins: BTreeMap<NodeIndex, Origin>,
    /// From the last execution, and for the next.
    pub(super) saved: Saved,
}

impl Ledger {
    /// How much of a message the outputs take.
    pub(super) fn weight(&self) -> usize {
        self.outputs.values().chain(self.saved.outputs.values()).map(|p| p.0.weight()).sum()
    }

    pub(super) fn input(&self, dep: NodeIndex, spec: &RunSpec) -> Input {
        match self.outputs.get(&dep) {
            Some(output) => Input::Value(output.0.clone()),
            None => Input::Failure(self.failure(dep, spec)),
        }
    }

    fn failure(&self, node: NodeIndex, spec: &RunSpec) -> Portable {
        let name = |node: NodeIndex| spec.nodes[node.index()].name.clone();
        match self.reasons.get(&node) {
            Some(Reason::Own(failure)) => failure.clone(),
            Some(&Reason::Blocked(root)) => {
                Portable::Upstream { node: name(root), root: Box::new(self.failure(root, spec)) }
            }
            None => Portable::error(format!("the output of `{}` is lost", name(node))),
        }
    }

    pub(super) fn fail(&mut self, node: NodeIndex, failure: Portable) {
        self.reasons.insert(node, Reason::Own(failure));
    }

    pub(super) fn ended(&mut self, task: Task, ending: Result<Output, Portable>, is_last: bool) {
        let Some(item) = task.item else {
            match ending {
                Ok(output) => {
                    self.reasons.remove(&task.node);
                    self.outputs.insert(task.node, output);
                }
                Err(failure) => self.fail(task.node, failure),
            }
            return;
        };
        let Some(gathering) = self.gatherings.get_mut(&task.node) else { return };
        gathering.retrying.remove(&item);
        match ending {
            Err(failure) if failure.kind() == FailureKind::Cancelled => {}
            Err(failure) if !is_last => drop(gathering.retrying.insert(item, failure)),
            ending => gathering.push(item, ending.map(|output| output.0)),
        }
    }

    /// Adds to an attempt's failure that its code never let go, so that it is not retried.
    pub(super) fn abandoned(&mut self, task: Task, grace: Duration) {
        let amended = |old: &Portable| Portable::from(&Failure::from(old).then_abandoned(grace));
        if let Some((item, gathering)) = task.item.zip(self.gatherings.get_mut(&task.node)) {
            if let Some(failure) = gathering.retrying.remove(&item) {
                gathering.push(item, Err(amended(&failure)));
            }
        } else if let (None, Some(Reason::Own(failure))) =
            (task.item, self.reasons.get_mut(&task.node))
        {
            *failure = amended(failure);
        }
    }

    /// Gives a node that did not succeed its final failure.
    pub(super) fn fell(&mut self, node: NodeIndex, state: NodeState, scheduler: &Scheduler) {
        self.outputs.remove(&node);
        let items = self.gatherings.remove(&node).map(|mut gathering| {
            // Items that still waited for a retry have not failed, unless nothing else has.
            if gathering.failed.is_empty() {
                gathering.conclude();
            }
            let total = gathering.results.total;
            gathering.results.tail.retain(|(_, outcome)| outcome.is_ok());
            self.saved.item_results.insert(node, gathering.results);
            Portable::Items { total, failed: gathering.failed }
        });
        let own = match self.reasons.remove(&node) {
            Some(Reason::Own(failure)) => Some(failure),
            _ => None,
        };
        let reason = match (state, own, scheduler.blocker(node)) {
            (NodeState::UpstreamFailed, _, Some(dep)) => match self.reasons.get(&dep) {
                Some(&Reason::Blocked(root)) => Reason::Blocked(root),
                _ => Reason::Blocked(dep),
            },
            (NodeState::Cancelled, Some(own), _) => {
                Reason::Own(Portable::from(&Failure::from(&own).then_cancelled()))
            }
            (NodeState::Cancelled, None, _) => Reason::Own(cancelled()),
            (NodeState::Skipped, ..) => Reason::Own(Portable::from(&Failure::skipped())),
            (_, own, _) => Reason::Own(own.or(items).unwrap_or_else(|| Portable::error("failed"))),
        };
        self.reasons.insert(node, reason);
    }

    /// Nothing will read the output any more, unless the run is restarted.
    pub(super) fn release(&mut self, node: NodeIndex) {
        self.saved.outputs.extend(self.outputs.remove_entry(&node));
    }
}

pub(super) fn cancelled() -> Portable {
    Portable::from(&Failure::cancelled())
}
