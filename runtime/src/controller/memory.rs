//! What a restart keeps: a store in memory, in front of the journal if there is one.
//!
//! A node is *final* once it has succeeded or was skipped and all its deps are final, or a final
//! guard has said no. A restart reuses the final nodes and runs the others, so a value is held only
//! while a node that may yet run reads it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::graph::Plan;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::model::sync::lock;
use crate::model::topology::{EdgeKind, Topology};
use crate::model::value::{BoxFuture, Value};
use crate::op::Input;
use crate::report::Report;
use crate::store::{Recalled, Store};

pub(super) struct Memory {
    topology: Arc<Topology>,
    journal: Option<Arc<dyn Store>>,
    slots: Mutex<Vec<Slot>>,
}

#[derive(Default)]
struct Slot {
    is_final: bool,
    /// It is a lease or follows one, so it may have to run again although it is final.
    is_revocable: bool,
    /// Edges that need the value, from nodes that may yet run. Being kept counts as one.
    holders: usize,
    value: Option<Value>,
    /// What a fan-out had finished when it failed.
    items: Vec<Option<Value>>,
}

impl Memory {
    pub(super) fn new(plan: &Plan, journal: Option<Arc<dyn Store>>) -> Memory {
        let topology = &plan.topology;
        let revocable = topology.with_descendants(topology.leases());
        let slot = |node: NodeIndex| {
            let edges = topology.dependants.of(node).iter();
            let holders = edges.filter(|edge| edge.kind != EdgeKind::Order).count();
            Slot {
                is_revocable: revocable[node.index()],
                holders: holders + usize::from(topology.kept[node.index()]),
                value: plan.provided.get(&node).cloned(),
                ..Slot::default()
            }
        };
        let slots = Mutex::new(NodeIndex::all(topology.len()).map(slot).collect());
        Memory { topology: Arc::clone(topology), journal, slots }
    }

    /// Forgets what cannot outlive the failed attempt: a lease that was released while unfinished
    /// work needs it, all that was made from such a lease, and items whose inputs are not final.
    pub(super) fn prepare_restart(&self, failed: &Report) {
        let mut slots = lock(&self.slots);
        let revoked =
            self.topology.revoked(&failed.facts().records, |node| slots[node.index()].is_final);
        let mut forgotten = Vec::new();
        for node in NodeIndex::all(slots.len()) {
            let was_tried = matches!(failed.state(node), NodeState::Failed | NodeState::Cancelled);
            let is_stale = was_tried && !self.has_final_deps(&slots, node);
            let slot = &mut slots[node.index()];
            if is_stale || revoked[node.index()] {
                forgotten.append(&mut slot.items);
            }
            if revoked[node.index()] {
                slot.is_final = false;
                forgotten.push(slot.value.take());
            }
        }
        // Destructors are the user's code.
        drop(slots);
    }

    fn has_final_deps(&self, slots: &[Slot], node: NodeIndex) -> bool {
        self.topology.deps.of(node).iter().all(|edge| slots[edge.node.index()].is_final)
    }

    fn is_guarded_off(&self, slots: &[Slot], node: NodeIndex) -> bool {
        self.topology.deps.of(node).iter().any(|edge| {
            let guard = &slots[edge.node.index()];
            let truth = guard.value.as_ref().and_then(|value| value.downcast_ref());
            guard.is_final && truth.is_some_and(|&truth| edge.kind.says_no(truth))
        })
    }

    fn hold(&self, node: NodeIndex, value: Option<Value>) {
        let _earlier = std::mem::replace(&mut lock(&self.slots)[node.index()].value, value);
    }
}

impl Store for Memory {
    fn recall(
        &self,
        node: NodeIndex,
        inputs: Vec<Input>,
    ) -> BoxFuture<'_, Result<Recalled, Failure>> {
        Box::pin(async move {
            if let Slot { is_final: true, value, .. } = &lock(&self.slots)[node.index()] {
                return Ok(Recalled::Reused(value.clone()));
            }
            let recalled = match &self.journal {
                Some(journal) => journal.recall(node, inputs).await?,
                None => Recalled::Run { items: Vec::new(), why: None },
            };
            let own = std::mem::take(&mut lock(&self.slots)[node.index()].items);
            Ok(match recalled {
                Recalled::Reused(value) => {
                    self.hold(node, value.clone());
                    Recalled::Reused(value)
                }
                Recalled::Run { items, why } => {
                    let own = own.into_iter().enumerate();
                    let own = own.filter_map(|(index, value)| Some((index, value?)));
                    let items: BTreeMap<usize, Value> = items.into_iter().chain(own).collect();
                    Recalled::Run { items: items.into_iter().collect(), why }
                }
            })
        })
    }

    fn identify(&self, node: NodeIndex, item: usize) -> Option<u128> {
        self.journal.as_ref()?.identify(node, item)
    }

    fn encode_item(&self, node: NodeIndex, value: &Value) -> Result<Option<Vec<u8>>, Failure> {
        self.journal.as_ref().map_or(Ok(None), |journal| journal.encode_item(node, value))
    }

    fn save_item(&self, node: NodeIndex, item: usize, encoded: Vec<u8>) {
        if let Some(journal) = &self.journal {
            journal.save_item(node, item, encoded);
        }
    }

    fn commit(
        &self,
        node: NodeIndex,
        output: Value,
        took: Duration,
    ) -> BoxFuture<'_, Result<(), Failure>> {
        self.hold(node, Some(Arc::clone(&output)));

        match &self.journal {
            Some(journal) => journal.commit(node, output, took),
            None => Box::pin(async { Ok(()) }),
        }
    }

    // The run still holds each value that is let go here, so no destructor runs under its lock.
    fn settled(&self, node: NodeIndex, state: NodeState, items: Vec<Option<Value>>) {
        if let Some(journal) = &self.journal {
            journal.settled(node, state, Vec::new());
        }
        let mut slots = lock(&self.slots);
        let on_firm_ground = self.has_final_deps(&slots, node) || self.is_guarded_off(&slots, node);
        let slot = &mut slots[node.index()];
        if slot.is_final {
            return;
        }
        slot.is_final =
            on_firm_ground && matches!(state, NodeState::Succeeded | NodeState::Skipped);
        if !items.is_empty() {
            slot.items = items;
        }
        if !slot.is_final || slot.holders == 0 {
            slot.value = None;
        }
        if slot.is_final && !slot.is_revocable {
            // A guard is asked again even when the node that it guards is final.
            for edge in self.topology.deps.of(node).iter().filter(|edge| edge.kind.reads()) {
                let dep = &mut slots[edge.node.index()];
                dep.holders -= 1;
                if dep.holders == 0 {
                    dep.value = None;
                }
            }
        }
    }

    fn finish<'a>(&'a self, report: &'a Report) -> BoxFuture<'a, ()> {
        match &self.journal {
            Some(journal) => journal.finish(report),
            None => Box::pin(async {}),
        }
    }
}
