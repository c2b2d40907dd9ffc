//! What `check` says about the journal: caches that cannot work, and what a resume would repeat.

use std::fmt::{self, Display};

use super::node_plan::{NodePlan, NotReusable};
use super::recipe::Role;
use crate::graph::{Graph, Plan, Settings};
use crate::model::edges::{Edge, EdgeKind};
use crate::model::name::{NodeId, NodeIndex};
use crate::model::problem::{Problem, ProblemKind};
use crate::model::text::quoted_list;
use crate::op::{OpDef, ValueType};
use crate::store::files::Folders;
use crate::store::values::why_no_encoding;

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
    let dep = graph.node(edge.node);
    edge.kind.reads() && (dep.op().is_none() || why_no_encoding(dep).is_some())
}

/// A problem for each `cache` that could never give a result back.
pub(crate) fn cache_problems(plan: &Plan, settings: &Settings) -> Vec<Problem> {
    let graph = &plan.graph;
    let cached = graph.ops().map(|(node, _)| node).filter(|node| {
        graph.node(*node).options().policy.cache.is_on() && !plan.provided.contains_key(node)
    });
    let problem = |node| {
        let def = graph.node(node);
        let (cause, fix) = match NodePlan::of(plan, settings, node).storage {
            _ if def.options().policy.always => {
                (NotReusable::Always.to_string(), "drop that option")
            }
            // It was cached before paths were followed, so it only runs every time.
            Err(NotReusable::UnseenPath(_)) => return None,
            Err(bar @ NotReusable::StreamedPaths) => (bar.to_string(), "make those `String`s"),
            Err(bar @ (NotReusable::NoEncoding(lack) | NotReusable::Params(lack))) => {
                (bar.to_string(), lack.fix())
            }
            Err(bar) => (bar.to_string(), "drop that option"),
            Ok(_) if def.op().is_some_and(|op| op.uses.is_none() && !op.resources.is_empty()) => (
                "it has a `#[resource]` and no `uses`".to_owned(),
                "say what of the resource shapes the result, as in `uses = [llm.model()]`, or that \
                 nothing does with `uses = []`",
            ),
            Ok(_) => {
                let edge = graph.deps.of(node).iter().find(|edge| is_opaque(graph, edge))?;
                let lack = why_no_encoding(graph.node(edge.node));
                let because = lack.map(|lack| format!(", as its type `{}` {lack}", lack.ty()));
                let dep = graph.name(edge.node);
                let cause =
                    format!("its input `{dep}` cannot be compared{}", because.unwrap_or_default());
                (cause, lack.map_or("make that node an op", |lack| lack.fix()))
            }
        };
        let complaint = format!("cannot be cached, because {cause}; {fix}, or drop `cache`");
        Some(graph.problem(node, ProblemKind::Setting, &complaint))
    };
    cached.filter_map(problem).collect()
}

/// For each `cache` op that a new run can never reuse, why not.
pub(crate) fn cache_notes(plan: &Plan, settings: &Settings) -> Vec<(NodeIndex, String)> {
    let graph = &plan.graph;
    // Whether a node runs in each new run, which is all that those who merely follow it know of it.
    let (mut always_runs, mut notes) = (vec![false; graph.len()], Vec::new());
    for node in plan
        .topology
        .dependants
        .sorted()
        .into_iter()
        .filter(|node| !plan.provided.contains_key(node))
    {
        let own = NodePlan::of(plan, settings, node);
        let mut deps = plan.topology.deps.of(node).iter();
        let only_follows = |edge: &&Edge| {
            edge.kind == EdgeKind::Order || edge.kind == EdgeKind::Reader && edge.streams
        };
        let cause = match deps.find(|edge| only_follows(edge) && always_runs[edge.node.index()]) {
            _ if plan.topology.rules(node).lease => {
                Some("a cleanup releases its output".to_owned())
            }
            _ if let Err(bar) = own.storage => Some(bar.to_string()),
            Some(edge) => Some(format!(
                "it {} `{}`, which runs every time; {}",
                if edge.streams { "reads the stream of" } else { "runs after" },
                graph.name(edge.node),
                if edge.streams {
                    "give that and its source `cache` too"
                } else {
                    "read its output, or give it `cache` too"
                },
            )),
            None => None,
        };
        let flows_anew = plan
            .topology
            .deps
            .of(node)
            .iter()
            .any(|edge| edge.streams && always_runs[edge.node.index()]);
        always_runs[node.index()] = !own.cache || cause.is_some() || flows_anew;
        notes.extend(
            cause
                .filter(|_| graph.node(node).options().policy.cache.is_on())
                .map(|cause| (node, cause)),
        );
    }
    notes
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
        let node_plan = NodePlan::of(plan, settings, node);
        notes[node.index()] = match node_plan.storage {
            _ if node_plan.is_releasing && !node_plan.always_runs() => {
                Some("if an output that it releases is made again".to_owned())
            }
            Err(bar) if bar.is_absolute() || plan.topology.kept[node.index()] => {
                Some(format!("every time, because {bar}"))
            }
            Err(bar) => Some(format!("if a node that runs needs it, because {bar}")),
            Ok(_) if leases[node.index()] => {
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
                    let what = if edge.kind.is_per_item() { "list" } else { "output" };
                    Some(format!("if `{dep}` is repeated, because that {what} has no encoding"))
                } else {
                    Some(format!("every time, because the provided `{dep}` has no encoding"))
                }
            }),
        };
    }
    graph.ids().zip(notes).filter_map(|(node, note)| Some((node, note?))).collect()
}

/// For each node whose signature shows paths, words on which it follows and which it does not.
pub(crate) fn path_notes(plan: &Plan, settings: &Settings) -> Vec<(NodeIndex, String)> {
    let graph = &plan.graph;
    let note = |(node, op): (NodeIndex, &OpDef)| {
        let node_plan = NodePlan::of(plan, settings, node);
        if plan.provided.contains_key(&node) || node_plan.always_runs() {
            return None;
        }
        let (mut listed, mut named, mut unseen) = (Vec::new(), Vec::new(), Vec::new());
        let mut add =
            |parameter: &str, ty: ValueType, folders: Folders, is_seen: &dyn Fn(&str) -> bool| {
                for key in ty.paths {
                    let list = match folders {
                        _ if !is_seen(key) => &mut unseen,
                        Folders::Listed => &mut listed,
                        Folders::Named => &mut named,
                    };
                    list.push(if key.is_empty() {
                        parameter.to_owned()
                    } else {
                        format!("{parameter}.{key}")
                    });
                }
            };
        if let Some(params) = op.params {
            add("params", params.value, node_plan.folders, &|key| {
                !node_plan.unseen_paths.contains(&key)
            });
        }
        for edge in graph.deps.of(node).iter().filter(|edge| edge.kind.reads()) {
            let Some(dep) = graph.node(edge.node).op() else { continue };
            let folders = if edge.kind.is_per_item() { Folders::Listed } else { Folders::Named };
            add(graph.name(edge.node), dep.output, folders, &|_| dep.output.codec.is_some());
        }
        let parts = [
            ("follows the files and folders in", listed, ""),
            ("follows the files in", named, ", but no folder there"),
            ("does not follow", unseen, ", for lack of `Serialize`"),
        ];
        let parts = parts.into_iter().filter(|(_, paths, _)| !paths.is_empty());
        let parts = Vec::from_iter(
            parts.map(|(verb, paths, end)| format!("{verb} {}{end}", quoted_list(paths))),
        );
        (!parts.is_empty()).then(|| (node, parts.join("; it ")))
    };
    graph.ops().filter_map(note).collect()
}
