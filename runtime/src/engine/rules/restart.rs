//! What survives a failed run, for its restart.
//!
//! A node is *final* once it has succeeded or was skipped and all its deps are final, or a final guard
//! has said no. A restart takes over the final nodes and runs the others, so a value is held only while
//! a node that may yet run reads it.

use std::collections::BTreeSet;

use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::protocol::{Known, Saved};
use crate::model::edges::Edge;
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Origin};

impl<V: Clone, P: Pools> Step<'_, V, P> {
    /// A stream gives the same items again, so it need not have ended.
    pub(super) fn note_deps(&mut self, node: NodeIndex) {
        let standing = |edge: &Edge| self.state.standings[edge.node.index()];
        let deps = self.topology.deps.of(node);
        let is_final = |edge: &Edge| {
            if edge.streams { standing(edge).has_final_deps } else { standing(edge).is_final }
        };
        let says_no = |edge: &Edge| {
            let guard = &self.state.nodes[edge.node.index()];
            standing(edge).is_final
                && guard.state() == Some(NodeState::Succeeded)
                && edge.kind.says_no(guard.truth)
        };
        self.state.standings[node.index()].has_final_deps =
            deps.iter().all(is_final) || deps.iter().any(says_no);
    }

    /// For a node that settles. Gives whether a restart may run it, and so needs its inputs.
    pub(super) fn note_standing(&mut self, node: NodeIndex, state: NodeState) -> bool {
        self.note_deps(node);
        let standing = &mut self.state.standings[node.index()];
        standing.is_final = standing.has_final_deps && state.is_ok();
        !standing.is_final || standing.is_revocable
    }

    /// The final nodes that must run again all the same: a lease that was released while unfinished work
    /// needs it, all that was made from such a lease, and the streams that unfinished work reads.
    fn revoked(&self) -> BTreeSet<NodeIndex> {
        let nodes = NodeIndex::all(self.topology.len());
        // A cleanup of a stream succeeds without an attempt if that fails before its first item.
        let ran = nodes.filter(|node| {
            let record = &self.state.records[node.index()];
            record.attempts > 0 || record.state == NodeState::Succeeded
        });
        let mut released = Vec::from_iter(ran.flat_map(|node| self.topology.leases_of(node)));
        let streams = self.topology.flows.stages.iter().filter(|plan| plan.streams);
        let mut revoked = BTreeSet::new();
        // Revoking one may give another one an unfinished reader.
        loop {
            let before = revoked.len();
            let runs = |revoked: &BTreeSet<_>, node: NodeIndex| {
                revoked.contains(&node) || !self.state.standings[node.index()].is_final
            };
            released.retain(|&lease| {
                let mut users = self.topology.dependants.of(lease).iter().map(|edge| edge.node);
                let is_taken_again = runs(&revoked, lease)
                    || users.any(|user| !self.rules(user).policy.always && runs(&revoked, user));
                if is_taken_again {
                    revoked.extend(self.topology.dependants.reached_from([lease]));
                }
                !is_taken_again
            });
            for plan in streams.clone().rev() {
                let is_partial = self.state.records[plan.node.index()].state == NodeState::Stopped;
                let mut users = self.topology.dependants.of(plan.node).iter();
                if users.any(|edge| (edge.streams || is_partial) && runs(&revoked, edge.node)) {
                    revoked.insert(plan.node);
                }
            }
            if revoked.len() == before {
                return revoked;
            }
        }
    }

    pub(crate) fn take_saved(&mut self) -> Saved<V> {
        debug_assert!(self.state.limits.may_restart);
        let (revoked, mut saved) = (self.revoked(), Saved::default());
        let mut earlier = std::mem::take(&mut self.state.saved);
        for node in NodeIndex::all(self.topology.len()) {
            let (standing, record) =
                (self.state.standings[node.index()], self.state.records[node.index()]);
            let is_provided = self.rules(node).provided;
            let stands = is_provided || !revoked.contains(&node);
            if let Some(known) = earlier.nodes.remove(&node) {
                // The run ended before it came to this one.
                match stands {
                    true => drop(saved.nodes.insert(node, known)),
                    false => self.state.ledger.released.values.extend(known.value),
                }
            } else if stands && standing.is_final && record.state != NodeState::Skipped {
                let ledger = &mut self.state.ledger;
                let known = Known {
                    value: ledger.outputs[node.index()].clone(),
                    truth: self.state.nodes[node.index()].truth,
                    shape: ledger.shapes.remove(&node),
                    origin: if is_provided { Origin::Provided } else { Origin::Reused },
                };
                saved.nodes.insert(node, known);
            }
            if let Some(results) = earlier.items.remove(&node) {
                let was_tried = matches!(record.state, NodeState::Failed | NodeState::Cancelled);
                match stands && (standing.has_final_deps || !was_tried) {
                    true => drop(saved.items.insert(node, results)),
                    false => self.state.ledger.released.results(results),
                }
            }
        }
        saved
    }
}
