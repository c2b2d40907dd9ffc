//! What a restart by the controller need not repeat.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::spec::Output;
use crate::engine::Task;
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Record};
use crate::model::topology::Topology;
use crate::temporal::wire::ItemResults;

/// Finished work. It is kept only while there is room in the run's state.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(in crate::temporal) struct Saved {
    pub(super) outputs: BTreeMap<NodeIndex, Output>,
    /// The items that a fan-out had finished when it failed.
    pub(super) item_results: BTreeMap<NodeIndex, ItemResults>,
    /// By node and item, the failed attempts that a fault plan has seen.
    failed_tries: BTreeMap<NodeIndex, BTreeMap<usize, u32>>,
}

impl Saved {
    /// Keeps the final nodes: those that succeeded or were skipped, after deps that are final or
    /// by the no of a final guard. What a cleanup has released before the work was done is
    /// acquired anew.
    pub(super) fn keep_final(&mut self, topology: &Topology, records: &[Record]) {
        let deps = &topology.deps;
        let mut is_final = vec![false; records.len()];
        let has_final_deps =
            |is_final: &[bool], node| deps.of(node).iter().all(|edge| is_final[edge.node.index()]);
        for node in topology.dependants.sorted() {
            let is_known = records[node.index()].state == NodeState::Skipped
                || self.outputs.contains_key(&node);
            let is_guarded_off = deps.of(node).iter().any(|edge| {
                let guard = self.outputs.get(&edge.node).filter(|_| is_final[edge.node.index()]);
                guard.is_some_and(|&Output(_, truth)| edge.kind.says_no(truth))
            });
            is_final[node.index()] =
                is_known && (has_final_deps(&is_final, node) || is_guarded_off);
        }
        let revoked = topology.revoked(records, |node| is_final[node.index()]);
        self.outputs.retain(|node, _| is_final[node.index()] && !revoked[node.index()]);
        self.item_results
            .retain(|&node, _| has_final_deps(&is_final, node) && !revoked[node.index()]);
    }

    /// `task` as a fault plan counts it: on from the attempts of earlier executions.
    pub(super) fn counted_on(&self, task: Task) -> Task {
        let failed =
            self.failed_tries.get(&task.node).and_then(|all| all.get(&task.item.unwrap_or(0)));
        Task {
            number: failed.map_or(1, |failed| failed.saturating_add(1)).max(task.number),
            ..task
        }
    }

    /// Notes a failed attempt at a node that the fault plan names.
    pub(super) fn count_failure(&mut self, task: Task) {
        let number = self.counted_on(task).number;
        self.failed_tries.entry(task.node).or_default().insert(task.item.unwrap_or(0), number);
    }
}
