//! Checks that the lists of a node with `each = [..]` or `gather` belong together.

use std::collections::BTreeMap;

use super::Graph;
use super::select::Selection;
use crate::model::edges::EdgeKind;
use crate::model::lineage::{self, Between, Unrelated};
use crate::model::name::NodeIndex;
use crate::model::problem::{Problem, ProblemKind};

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
