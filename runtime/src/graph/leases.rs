//! Makes each cleanup wait for the last use of its leases, whatever the targets have left out.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::Graph;
use crate::model::edges::{Edge, EdgeKind, Edges};
use crate::model::name::NodeIndex;

impl Graph {
    /// The deps, and order-only edges from cleanups to the nodes that read their leases or lay between
    /// those and a dep that is not here. `whole` is the graph before targets narrowed it. It has no cycle.
    pub(super) fn deps_with_waits(&self, whole: &Graph) -> Arc<Edges> {
        let leases = |cleanup| {
            self.deps.of(cleanup).iter().filter(|edge| edge.kind.releases()).map(|edge| edge.node)
        };
        let cleanups =
            self.not_bare().filter(|&node| self.is_cleanup(node) && leases(node).next().is_some());
        let cleanups = Vec::from_iter(cleanups);
        if cleanups.is_empty() {
            return Arc::clone(&self.deps);
        }
        let dependants = self.deps.reversed();
        let mut waiting_for = BTreeMap::<NodeIndex, Vec<NodeIndex>>::new();
        for cleanup in cleanups {
            let users = leases(cleanup)
                .flat_map(|lease| dependants.of(lease))
                .filter(|edge| edge.kind.reads());
            let mut awaited =
                BTreeSet::from_iter(users.map(|edge| edge.node).filter(|&it| !self.is_cleanup(it)));
            let before_left_out = self.before_left_out(whole, cleanup);
            if !before_left_out.is_empty() {
                awaited.extend(&dependants.reached_from(leases(cleanup)) & &before_left_out);
            }
            self.deps.of(cleanup).iter().for_each(|edge| _ = awaited.remove(&edge.node));
            // It cannot wait for what comes after it, be that through the wait of another cleanup.
            let (mut seen, mut stack) = (BTreeSet::new(), vec![cleanup]);
            while let Some(node) = stack.pop().filter(|_| !awaited.is_empty()) {
                if seen.insert(node) {
                    awaited.remove(&node);
                    stack.extend(dependants.of(node).iter().map(|edge| edge.node));
                    stack.extend(waiting_for.get(&node).into_iter().flatten());
                }
            }
            awaited.into_iter().for_each(|node| waiting_for.entry(node).or_default().push(cleanup));
        }
        let waits = waiting_for
            .iter()
            .flat_map(|(&node, cleanups)| cleanups.iter().map(move |&it| (it, node)));
        let mut waits = BTreeSet::from_iter(waits).into_iter().peekable();
        let mut deps = Edges::default();
        for node in self.ids() {
            deps.push_node();
            self.deps.of(node).iter().for_each(|&edge| deps.push(edge));
            while let Some((_, awaited)) = waits.next_if(|&(cleanup, _)| cleanup == node) {
                deps.push(Edge::new(awaited, EdgeKind::Order));
            }
        }
        Arc::new(deps)
    }

    /// The nodes here that a dep of `cleanup` which is not here would have run after.
    fn before_left_out(&self, whole: &Graph, cleanup: NodeIndex) -> BTreeSet<NodeIndex> {
        let here = |node| self.names.find(whole.name(node));
        let deps = |node| whole.deps.of(node).iter().map(|edge| edge.node);
        let left_out = whole
            .names
            .find(self.name(cleanup))
            .into_iter()
            .flat_map(deps)
            .filter(|&it| here(it).is_none());
        let mut found =
            BTreeSet::from_iter(whole.deps.reached_from(left_out).into_iter().filter_map(here));

        // A workflow of some ops never had the others, so their declarations have to tell.
        let declared = self.node(cleanup).op().map_or(&[][..], |op| op.link.deps);
        let mut stack = Vec::from_iter(
            declared.iter().copied().filter(|link| whole.nodes_of(link).next().is_none()),
        );
        let mut seen = HashSet::new();
        while let Some(link) = stack.pop() {
            if seen.insert(link) {
                stack.extend(link.deps);
            }
        }
        if !seen.is_empty() {
            found.extend(self.ops().filter(|(_, op)| seen.contains(op.link)).map(|(node, _)| node));
        }
        found
    }
}
