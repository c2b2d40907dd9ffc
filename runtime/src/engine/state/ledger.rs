//! The values and failures of a run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::stage::NotedFailure;
use crate::engine::admission::Budget;
use crate::engine::protocol::{ItemOutput, Known, Opened, Outcome, Returned};
use crate::engine::results::{Made, Results};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::pool::Costs;
use crate::model::portable::Portable;
use crate::model::record::{FailedItem, ItemCounts, Origin, Record, Stop};
use crate::model::usage::Waits;

/// Why a node has no output.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Why {
    Own(Portable),
    /// By the failure of this node, which is not itself blocked.
    Blocked(NodeIndex),
}

impl Why {
    /// The failure of `node`, among these.
    pub(crate) fn failure<'a>(
        all: &BTreeMap<NodeIndex, Why>,
        node: NodeIndex,
        name: &dyn Fn(NodeIndex) -> &'a str,
    ) -> Failure {
        match all.get(&node) {
            Some(Why::Own(failure)) => failure.0.clone(),
            Some(&Why::Blocked(root)) => Why::failure(all, root, name).blocking(name(root)),
            None => Failure::new(format!("the output of `{}` is lost", name(node))),
        }
    }
}

/// What the engine has let go of. The host drops it, since destructors are the user's code.
#[derive(Debug)]
pub(crate) struct Released<V> {
    pub(crate) values: Vec<V>,
    pub(crate) failures: Vec<Failure>,
}

impl<V> Default for Released<V> {
    fn default() -> Self {
        Released { values: Vec::new(), failures: Vec::new() }
    }
}

impl<V> Released<V> {
    /// Moves all to `empty`, and keeps the room that that has.
    #[inline]
    pub(crate) fn hand_over(&mut self, empty: &mut Released<V>) {
        if !self.values.is_empty() {
            std::mem::swap(&mut self.values, &mut empty.values);
        }
        if !self.failures.is_empty() {
            std::mem::swap(&mut self.failures, &mut empty.failures);
        }
    }

    #[inline]
    pub(crate) fn failure(&mut self, failure: Option<Portable>) {
        if let Some(Portable(failure)) = failure {
            self.failures.push(failure);
        }
    }

    #[inline]
    pub(crate) fn value(&mut self, value: Option<V>) {
        if let Some(value) = value {
            self.values.push(value);
        }
    }

    #[inline]
    pub(crate) fn made(&mut self, made: Made<V>) {
        match made {
            Made::One(value) => self.values.push(value),
            Made::Many(values) => self.values.extend(values),
        }
    }

    pub(crate) fn results(&mut self, results: Results<V>) {
        self.values.extend(results.pages);
        for (_, outcome) in results.tail {
            match outcome {
                Ok(made) => self.made(made),
                Err(failure) => self.failures.push(failure.0),
            }
        }
    }

    pub(crate) fn item(&mut self, output: ItemOutput<V>) {
        self.made(output.made);
        self.values.extend(output.record);
    }

    pub(crate) fn returned(&mut self, returned: Returned<V>) {
        match returned {
            Returned::Whole { value, .. } => self.values.push(value),
            Returned::Item(output) => self.item(output),
            Returned::Batch(outputs) => outputs.into_iter().for_each(|output| self.item(output)),
            Returned::End => {}
        }
    }

    pub(crate) fn outcome(&mut self, outcome: Outcome<V>) {
        match outcome {
            Outcome::Succeeded(returned) | Outcome::CutShort(returned) => self.returned(returned),
            Outcome::Failed(failure, _) => self.failures.push(failure),
        }
    }

    pub(crate) fn opened(&mut self, answer: Result<Opened<V>, Failure>) {
        match answer {
            Ok(Opened::Reused(Known { value, .. })) => self.values.extend(value),
            Ok(Opened::Run { lists, page, .. }) => {
                self.values.extend(page);
                let failed = lists.into_iter().flat_map(|list| list.failed);
                self.failures.extend(failed.filter_map(|(_, failure)| failure));
            }
            Err(failure) => self.failures.push(failure),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ledger<V> {
    /// Per node, for as long as something may read it.
    pub(crate) outputs: Vec<Option<V>>,
    /// See [`Known::shape`].
    pub(crate) shapes: BTreeMap<NodeIndex, Vec<usize>>,
    pub(crate) whys: BTreeMap<NodeIndex, Why>,
    /// For each output that was not computed.
    pub(crate) origins: BTreeMap<NodeIndex, Origin>,
    pub(crate) spent: BTreeMap<NodeIndex, Costs>,
    pub(crate) waits: Waits,
    #[serde(skip, default = "Released::default")]
    pub(crate) released: Released<V>,
}

impl<V> Ledger<V> {
    pub(crate) fn new(nodes: usize) -> Ledger<V> {
        Ledger {
            outputs: std::iter::repeat_with(|| None).take(nodes).collect(),
            shapes: BTreeMap::new(),
            whys: BTreeMap::new(),
            origins: BTreeMap::new(),
            spent: BTreeMap::new(),
            waits: Waits::default(),
            released: Released::default(),
        }
    }

    pub(crate) fn keep(&mut self, node: NodeIndex, Known { value, shape, origin, .. }: Known<V>) {
        let earlier = std::mem::replace(&mut self.outputs[node.index()], value);
        self.released.values.extend(earlier);
        self.shapes.extend(shape.map(|shape| (node, shape)));
        self.origins.extend((origin != Origin::Computed).then_some((node, origin)));
    }

    #[inline]
    pub(crate) fn release(&mut self, node: NodeIndex) {
        self.released.value(self.outputs[node.index()].take());
    }

    pub(crate) fn add_spent(&mut self, node: NodeIndex, costs: &Costs) {
        costs
            .iter()
            .for_each(|(unit, amount)| self.spent.entry(node).or_default().add(unit, amount));
    }

    pub(crate) fn set_why(&mut self, node: NodeIndex, why: Why) {
        let earlier = self.take_own(node);
        self.released.failures.extend(earlier);
        self.whys.insert(node, why);
    }

    pub(crate) fn fail(&mut self, node: NodeIndex, failure: Failure) {
        self.set_why(node, Why::Own(Portable(failure)));
    }

    pub(crate) fn take_own(&mut self, node: NodeIndex) -> Option<Failure> {
        if let Why::Own(failure) = self.whys.remove(&node)? { Some(failure.0) } else { None }
    }
}

/// All that the engine knows at the end of a run.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ended<V> {
    pub(crate) stopped_by: Option<Stop>,
    /// Per node.
    pub(crate) records: Vec<Record>,
    /// Those that are kept.
    pub(crate) outputs: BTreeMap<NodeIndex, V>,
    pub(crate) whys: BTreeMap<NodeIndex, Why>,
    pub(crate) origins: BTreeMap<NodeIndex, Origin>,
    pub(crate) items: BTreeMap<NodeIndex, ItemCounts>,
    pub(crate) failed_items: BTreeMap<NodeIndex, Vec<NotedFailure>>,
    pub(crate) spent: BTreeMap<NodeIndex, Costs>,
    pub(crate) budgets: Vec<Budget>,
    pub(crate) waits: Waits,
}

impl<V> Ended<V> {
    /// The same, for a host whose values are not yet what the caller gets.
    pub(crate) fn with_outputs<W>(self, outputs: BTreeMap<NodeIndex, W>) -> Ended<W> {
        let Ended {
            stopped_by,
            records,
            whys,
            origins,
            items,
            failed_items,
            spent,
            budgets,
            waits,
            ..
        } = self;
        Ended {
            stopped_by,
            records,
            outputs,
            whys,
            origins,
            items,
            failed_items,
            spent,
            budgets,
            waits,
        }
    }

    /// The failure of each node that has no output. Those that one node has blocked share theirs.
    pub(crate) fn failures<'a>(
        &self,
        name: &dyn Fn(NodeIndex) -> &'a str,
    ) -> BTreeMap<NodeIndex, Failure> {
        let mut by_root = BTreeMap::new();
        let failures = self.whys.iter().map(|(&node, why)| {
            let failure = || Why::failure(&self.whys, node, name);
            match why {
                Why::Own(_) => (node, failure()),
                Why::Blocked(root) => (node, by_root.entry(root).or_insert_with(failure).clone()),
            }
        });
        failures.collect()
    }

    pub(crate) fn failed_items(&self) -> BTreeMap<NodeIndex, Vec<FailedItem>> {
        let public = |noted: &NotedFailure| FailedItem {
            position: noted.position,
            attempts: noted.attempts,
            element: noted.element.clone(),
            failure: noted.failure.0.clone(),
        };
        let nodes = self.failed_items.iter();
        nodes.map(|(&node, noted)| (node, noted.iter().map(public).collect())).collect()
    }
}
