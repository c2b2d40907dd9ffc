//! Leases: outputs that a cleanup releases, and that a resume or a restart may not use again.

use super::name::NodeIndex;
use super::record::Record;
use super::topology::{Edge, EdgeKind, Topology};

impl Topology {
    /// The deps whose outputs a cleanup cannot do without, and is taken to release.
    pub(crate) fn leases_of(&self, node: NodeIndex) -> impl Iterator<Item = NodeIndex> {
        let deps = if self.rules(node).policy.always { self.deps.of(node) } else { &[] };
        let taken =
            deps.iter().filter(|edge| matches!(edge.kind, EdgeKind::Value | EdgeKind::Each));
        taken.map(|edge| edge.node).filter(|&dep| !self.rules(dep).provided)
    }

    /// Per node, whether some cleanup releases its output.
    pub(crate) fn leases(&self) -> Vec<bool> {
        let mut leases = vec![false; self.len()];
        for lease in NodeIndex::all(self.len()).flat_map(|node| self.leases_of(node)) {
            leases[lease.index()] = true;
        }
        leases
    }

    /// Per node, whether a restart must repeat it even if it is final: it is a lease that was
    /// released while unfinished work needs it, or was made from such a lease.
    pub(crate) fn revoked(
        &self,
        records: &[Record],
        is_final: impl Fn(NodeIndex) -> bool,
    ) -> Vec<bool> {
        let ran = NodeIndex::all(self.len()).filter(|node| records[node.index()].attempts > 0);
        let released: Vec<NodeIndex> = ran.flat_map(|node| self.leases_of(node)).collect();

        // Revoking one lease may give another one an unfinished reader.
        let mut revoked = vec![false; self.len()];
        while let Some(lease) = released.iter().find(|lease| {
            let is_unfinished = |&Edge { node, .. }: &Edge| {
                !self.rules(node).policy.always && (revoked[node.index()] || !is_final(node))
            };
            !revoked[lease.index()] && self.dependants.of(**lease).iter().any(is_unfinished)
        }) {
            revoked[lease.index()] = true;
            revoked = self.with_descendants(revoked);
        }
        revoked
    }

    /// Marks all that follows a marked node.
    pub(crate) fn with_descendants(&self, mut marked: Vec<bool>) -> Vec<bool> {
        let mut stack =
            Vec::from_iter(NodeIndex::all(self.len()).filter(|node| marked[node.index()]));
        while let Some(node) = stack.pop() {
            let dependants = self.dependants.of(node).iter().map(|edge| edge.node);
            stack.extend(
                dependants.filter(|next| !std::mem::replace(&mut marked[next.index()], true)),
            );
        }
        marked
    }
}
