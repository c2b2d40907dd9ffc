//! Checks the lists that a node takes elements from: that they belong together, and can be taken apart.

use std::collections::BTreeMap;

use super::Graph;
use super::select::Selection;
use crate::model::edges::EdgeKind;
use crate::model::lineage::{self, Between, Unrelated};
use crate::model::name::NodeIndex;
use crate::model::problem::{Problem, ProblemKind};
use crate::model::topology::Topology;

/// See [`Rules::between`](crate::model::topology::Rules::between).
pub(super) type Joins = BTreeMap<NodeIndex, Vec<Between>>;

impl Selection {
    /// It goes by the `whole` graph, which still knows what a provided list would be made from.
    pub(super) fn joins(&self, whole: &Graph, problems: &mut Vec<Problem>) -> Joins {
        let graph = &self.graph;
        if graph.ops().all(|(_, op)| op.further_lists.is_empty()) {
            return Joins::new();
        }
        let running =
            |node| graph.names.find(whole.name(node)).filter(|it| !self.provided.contains_key(it));
        let mut joins = Joins::new();
        for (node, related) in
            lineage::relate(&whole.deps, |node| whole.node(node).options().policy.flatten)
        {
            let Some(node) = running(node) else { continue };
            let select = |flatten: NodeIndex| {
                running(flatten).ok_or_else(|| {
                    format!(
                        "needs to know what each element of `{}` was made from, which a provided list does \
                         not say; let that op run, or provide this one's output too",
                        whole.name(flatten)
                    )
                })
            };
            let related = related.map_err(|unrelated| complaint(whole, unrelated));
            match related.and_then(|all| {
                all.into_iter().map(|path| path.into_iter().map(select).collect()).collect()
            }) {
                Ok(between) => drop(joins.insert(node, between)),
                Err(complaint) => {
                    problems.push(graph.problem(node, ProblemKind::Wiring, &complaint))
                }
            }
        }
        joins
    }
}

impl Graph {
    /// A `Reader` gives an `Arc` of each element, which cannot be part of a list that is held whole too.
    pub(super) fn check_readers(&self, topology: &Topology) -> Vec<Problem> {
        let problem = |node: NodeIndex| {
            let list = topology.deps.of(node).iter().find(|edge| edge.kind == EdgeKind::Reader)?;
            let mut others =
                topology.dependants.of(list.node).iter().filter(|edge| edge.node != node);
            let is_shared = topology.kept[list.node.index()]
                || topology.rules(list.node).provided
                || others.any(|edge| edge.kind.reads());
            let complaint = format!(
                "reads `{}` with a `Reader`, and that list is held whole for others too, so it needs copies; \
                 derive `Clone` for its elements",
                self.name(list.node)
            );
            (is_shared && !list.streams)
                .then(|| self.problem(node, ProblemKind::Wiring, &complaint))
        };
        self.ops()
            .filter(|(_, op)| op.reads_originals)
            .filter_map(|(node, _)| problem(node))
            .collect()
    }
}

fn complaint(graph: &Graph, Unrelated { kind, first, second }: Unrelated) -> String {
    let (first, second) = (graph.name(first), graph.name(second));
    match kind {
        EdgeKind::Gather => {
            format!(
                "gathers `{second}` for each element of `{first}`, but it is not made from those; take it whole"
            )
        }
        _ => format!(
            "takes elements of `{first}` and `{second}` together, but neither is made from the other, nor are \
             both made one for one from the same list; take one of them whole, or with `gather`"
        ),
    }
}
