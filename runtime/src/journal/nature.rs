//! What can be told of a node before any run: whether its result can be stored and reused.

use super::recipe::{Hash, Method, Role, hash_of};
use super::values;
use crate::data::name::NodeId;
use crate::data::problem::{Problem, ProblemKind};
use crate::data::topology::{Edge, EdgeKind};
use crate::data::value::Type;
use crate::graph::{Graph, Plan, Settings};
use crate::op::probe::Codec;
use crate::op::{OpDef, ParamsType};
use crate::registry;

/// Why a node's result is not reused, whatever has or has not changed.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(super) enum Bar {
    #[error("it is a closure, whose code cannot be compared")]
    Closure,
    #[error("it is `always`")]
    Always,
    #[error("its params, of type `{0}`, cannot be compared without `Serialize` and `Deserialize`")]
    Params(Type),
    #[error("it has `store = false`")]
    NotStored,
    #[error("its output type `{0}` lacks `Serialize` or `Deserialize`")]
    NoEncoding(Type),
}

impl Bar {
    /// Whether the node runs even if nothing needs its output.
    pub(super) fn is_absolute(self) -> bool {
        matches!(self, Bar::Closure | Bar::Always | Bar::Params(_))
    }
}

pub(super) struct Nature {
    /// The name of its op, if it has one.
    pub(super) op: &'static str,
    pub(super) method: Method,
    /// How its output, or each of its items, is stored; or why it is not.
    pub(super) storage: Result<Codec, Bar>,
    /// How its whole output is encoded, if only to be compared.
    pub(super) output: Option<Codec>,
    pub(super) cache: bool,
    pub(super) has_context: bool,
}

impl Nature {
    pub(super) fn of(plan: &Plan, settings: &Settings, node: NodeId) -> Nature {
        let def = plan.graph.node(node);
        let Some(op) = def.op() else {
            let (method, storage) = (Method::default(), Err(Bar::Closure));
            return Nature {
                op: "",
                method,
                storage,
                output: None,
                cache: false,
                has_context: def.needs_extras(),
            };
        };
        let options = def.options();
        let params =
            op.params.map(|ty| params_hash(plan, settings, node, op, ty).ok_or(ty.value.ty));
        let stored = op.fan.map_or(op.output, |fan| fan.item_type);
        let storage = match params {
            _ if options.policy.always => Err(Bar::Always),
            Some(Err(ty)) => Err(Bar::Params(ty)),
            _ if !options.store => Err(Bar::NotStored),
            _ => stored.codec.ok_or(Bar::NoEncoding(stored.ty)),
        };
        Nature {
            op: op.link.name,
            method: Method {
                op: op.link.name.to_owned(),
                module: (options.cache && registry::has_namesake(op.link))
                    .then(|| op.link.module.to_owned()),
                node: op.context.then(|| plan.graph.name(node).to_owned()),
                code: op.code,
                version: match (&op.options.version, &options.version) {
                    // A pipeline file's must not hide a change of the attribute's.
                    (Some(own), Some(staged)) if own != staged => {
                        Some(format!("{own:?} {staged:?}"))
                    }
                    (_, version) => version.clone(),
                },
                params: params.and_then(Result::ok),
                output: op.output.ty.to_string(),
            },
            storage,
            output: op.output.codec,
            cache: options.cache && storage.is_ok(),
            has_context: op.context,
        }
    }
}

/// Params are compared by value if they have an encoding, else by the text that they were read
/// from. That leaves out only those that came from code.
fn params_hash(
    plan: &Plan,
    settings: &Settings,
    node: NodeId,
    op: &OpDef,
    ty: ParamsType,
) -> Option<Hash> {
    let value = plan.params.get(&node)?;
    if ty.value.codec.is_some() {
        return values::content(ty.value.codec, &**value);
    }
    if settings.params.iter().any(|(link, _)| *link == op.link) {
        return None;
    }
    Some(hash_of(&params_texts(&plan.graph, settings, node)))
}

#[cfg(feature = "yaml")]
fn params_texts(graph: &Graph, settings: &Settings, node: NodeId) -> Vec<String> {
    let from_file = graph.node(node).options().params.iter().map(ToString::to_string);
    let prefix = format!("{}.", graph.name(node));
    let overrides = settings.overrides.iter().filter_map(|setting| setting.strip_prefix(&prefix));
    from_file.chain(overrides.map(str::to_owned)).collect()
}

#[cfg(not(feature = "yaml"))]
fn params_texts(_: &Graph, _: &Settings, _: NodeId) -> Vec<String> {
    Vec::new()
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
            Err(bar @ (Bar::NoEncoding(_) | Bar::Params(_))) => (bar.to_string(), "derive both"),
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
pub(crate) fn repeats(plan: &Plan, settings: &Settings) -> Vec<(NodeId, String)> {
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
