//! What can be told of a node before any run: whether its result can be stored and reused.

use super::recipe::{Hash, Method, hash_of};
use super::values;
use crate::graph::{Graph, Plan, Settings};
use crate::model::name::NodeIndex;
use crate::model::value::Type;
use crate::op::probe::Codec;
use crate::op::registry;
use crate::op::{OpDef, ParamsType};

/// Why a node's result is not reused, whatever has or has not changed.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(super) enum NotReusable {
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

impl NotReusable {
    /// Whether the node runs even if nothing needs its output.
    pub(super) fn is_absolute(self) -> bool {
        matches!(self, NotReusable::Closure | NotReusable::Always | NotReusable::Params(_))
    }
}

pub(super) struct Nature {
    /// The name of its op, if it has one.
    pub(super) op: &'static str,
    pub(super) method: Method,
    /// How its output, or each of its items, is stored; or why it is not.
    pub(super) storage: Result<Codec, NotReusable>,
    /// How its whole output is encoded, if only to be compared.
    pub(super) output: Option<Codec>,
    pub(super) cache: bool,
    pub(super) has_context: bool,
}

impl Nature {
    pub(super) fn of(plan: &Plan, settings: &Settings, node: NodeIndex) -> Nature {
        let def = plan.graph.node(node);
        let Some(op) = def.op() else {
            let (method, storage) = (Method::default(), Err(NotReusable::Closure));
            return Nature {
                op: "",
                method,
                storage,
                output: None,
                cache: false,
                has_context: def.takes_context(),
            };
        };
        let options = def.options();
        let params =
            op.params.map(|ty| params_hash(plan, settings, node, op, ty).ok_or(ty.value.ty));
        let stored = op.fan.map_or(op.output, |fan| fan.item_type);
        let storage = match params {
            _ if options.policy.always => Err(NotReusable::Always),
            Some(Err(ty)) => Err(NotReusable::Params(ty)),
            _ if options.store == crate::op::Storing::Never => Err(NotReusable::NotStored),
            _ => stored.codec.ok_or(NotReusable::NoEncoding(stored.ty)),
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
    node: NodeIndex,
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
fn params_texts(graph: &Graph, settings: &Settings, node: NodeIndex) -> Vec<String> {
    let from_file = graph.node(node).options().params.iter().map(ToString::to_string);
    let prefix = format!("{}.", graph.name(node));
    let overrides = settings.overrides.iter().filter_map(|setting| setting.strip_prefix(&prefix));
    from_file.chain(overrides.map(str::to_owned)).collect()
}

#[cfg(not(feature = "yaml"))]
fn params_texts(_: &Graph, _: &Settings, _: NodeIndex) -> Vec<String> {
    Vec::new()
}
