//! What a restart by the controller need not repeat. The rules are those of a local restart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::spec::Output;
use crate::data::name::NodeId;
use crate::data::record::{NodeState, Record};
use crate::data::topology::{Edge, EdgeKind, Topology};
use crate::temporal::wire::ItemResults;

/// Finished work. It is kept only while there is room in the run's state.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(in crate::temporal) struct Saved {
    pub(super) outputs: BTreeMap<NodeId, Output>,
    /// The items that a fan-out had finished when it failed.
    pub(super) item_results: BTreeMap<NodeId, ItemResults>,
}

impl Saved {
    /// Keeps the final nodes: those that succeeded or were skipped, after deps that are final.
    /// What a cleanup has released before the work was done is acquired anew.
    pub(super) fn keep_final(&mut self, topology: &Topology, records: &[Record]) {
        let deps = &topology.deps;
        let mut is_final = vec![false; records.len()];
        let has_final_deps =
            |is_final: &[bool], node| deps.of(node).iter().all(|edge| is_final[edge.node.index()]);
        for node in topology.dependants.sorted() {
            let is_known = records[node.index()].state == NodeState::Skipped
                || self.outputs.contains_key(&node);
            is_final[node.index()] = is_known && has_final_deps(&is_final, node);
        }
        self.outputs.retain(|node, _| is_final[node.index()]);
        self.item_results.retain(|&node, _| has_final_deps(&is_final, node));

        let released_early = |&node: &NodeId| {
            matches!(records[node.index()].state, NodeState::Succeeded | NodeState::Failed)
                && topology.rules(node).policy.always
                && !has_final_deps(&is_final, node)
        };
        let takes_output = |edge: &&Edge| {
            matches!(edge.kind, EdgeKind::Value | EdgeKind::Optional | EdgeKind::Each)
        };
        let cleanups = NodeId::all(records.len()).filter(released_early);
        for lease in cleanups.flat_map(|node| deps.of(node)).filter(takes_output) {
            self.outputs.remove(&lease.node);
            for edge in topology.dependants.of(lease.node) {
                if edge.kind == EdgeKind::Each {
                    self.item_results.remove(&edge.node);
                }
            }
        }
    }
}
