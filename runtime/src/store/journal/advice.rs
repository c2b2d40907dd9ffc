//! What `check` says about the journal: caches that cannot work, and what a resume would repeat.

use std::fmt::{self, Display};

use super::nature::{Nature, NotReusable};
use super::recipe::Role;
use crate::graph::{Graph, Plan, Settings};
use crate::model::name::{NodeId, NodeIndex};
use crate::model::problem::{Problem, ProblemKind};
use crate::model::topology::{Edge, EdgeKind};

/// A node that a resume may repeat, from
/// [`Workflow::repeated_on_resume`](crate::Workflow::repeated_on_resume). `Display` says when and why.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repeat {
    pub(crate) node: NodeId,
    pub(crate) when: String,
}

impl Repeat {
    /// The id of the node.
    pub fn id(&self) -> &str {
        &self.node
    }
}

impl Display for Repeat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.node, self.when)
    }
}

/// Whether the edge hands over a value that cannot be compared with an earlier one.
fn is_opaque(graph: &Graph, edge: &Edge) -> bool {
    edge.kind.reads() && graph.node(edge.node).op().is_none_or(|op| op.output.codec.is_none())
}

/// A problem for each `cache` that could never give a result back.
pub(crate) fn cache_problems(plan: &Plan, settings: &Settings) -> Vec<Problem> {
    let graph = &plan.graph;
    let cached = graph
        .ops()
        .map(|(node, _)| node)
        .filter(|node| graph.node(*node).options().cache && !plan.provided.contains_key(node));
    let problem = |node| {
        let (cause, fix) = match Nature::of(plan, settings, node).storage {
            Err(bar @ (NotReusable::NoEncoding(_) | NotReusable::Params(_))) => {
                (bar.to_string(), "derive both")
            }
            Err(bar) => (bar.to_string(), "drop that option"),
            Ok(_) => {
                let edge = graph.deps.of(node).iter().find(|edge| is_opaque(graph, edge))?;
                let cause = format!("its input `{}` cannot be compared", graph.name(edge.node));
                (cause, "derive `Serialize` and `Deserialize` for that op's output")
            }
        };
        let complaint = format!("cannot be cached, because {cause}; {fix}, or drop `cache`");
        Some(graph.problem(node, ProblemKind::Setting, &complaint))
    };
    cached.filter_map(problem).collect()
}

/// The nodes that a resume may repeat although they succeeded and nothing changed, each with
/// words on when and why.
pub(crate) fn repeats(plan: &Plan, settings: &Settings) -> Vec<(NodeIndex, String)> {
    let graph = &plan.graph;
    let leases = plan.topology.leases();
    let mut notes: Vec<Option<String>> = vec![None; graph.len()];
    for node in plan.topology.dependants.sorted() {
        if plan.provided.contains_key(&node) {
            continue;
        }
        notes[node.index()] = match Nature::of(plan, settings, node).storage {
            Err(bar) if bar.is_absolute() || plan.topology.kept[node.index()] => {
                Some(format!("every time, because {bar}"))
            }
            Err(bar) => Some(format!("if a node that runs needs it, because {bar}")),
            Ok(_) if leases[node.index()] && !graph.node(node).options().cache => {
                Some("if a node that runs needs it, because a cleanup takes its output".to_owned())
            }
            Ok(_) => graph.deps.of(node).iter().find_map(|edge| {
                let (dep, role) = (graph.name(edge.node), Role::of(edge.kind)?);
                let may_repeat = notes[edge.node.index()].is_some();
                if may_repeat && role == Role::Order {
                    Some(format!("if `{dep}` is repeated, because it runs after that"))
                } else if !is_opaque(graph, edge) {
                    None
                } else if may_repeat {
                    let what = if edge.kind == EdgeKind::Each { "list" } else { "output" };
                    Some(format!("if `{dep}` is repeated, because that {what} has no encoding"))
                } else {
                    Some(format!("every time, because the provided `{dep}` has no encoding"))
                }
            }),
        };
    }
    graph.ids().zip(notes).filter_map(|(node, note)| Some((node, note?))).collect()
}
