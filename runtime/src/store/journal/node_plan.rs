//! What can be told of a node before any run: whether its result can be stored and reused.

use std::path::PathBuf;

use super::params::Params;
use super::recipe::{Method, Recipe};
use crate::graph::{Plan, Settings};
use crate::model::edges::EdgeKind;
use crate::model::name::NodeIndex;
use crate::model::policy::Storing;
use crate::model::value::Type;
use crate::op::registry;
use crate::op::uses::Uses;
use crate::store::files::Folders;
use crate::store::values::{Encoding, NoEncoding};

/// Why a node's result is not reused, whatever has or has not changed.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(super) enum NotReusable {
    #[error("it is a closure, whose code cannot be compared")]
    Closure,
    #[error("it is `always`")]
    Always,
    #[error("its params cannot be compared, as their type `{}` {}", .0.ty(), .0)]
    Params(NoEncoding),
    #[error("its params have a default path, which cannot be followed as `{0}` lacks `Serialize`")]
    UnseenPath(Type),
    #[error("it reads a stream whose elements hold paths, which are not followed")]
    StreamedPaths,
    #[error("it has `store = false`")]
    NotStored,
    #[error("its output type `{}` {}", .0.ty(), .0)]
    NoEncoding(NoEncoding),
}

impl NotReusable {
    /// Whether the node runs even if nothing needs its output.
    pub(super) fn is_absolute(self) -> bool {
        !matches!(self, NotReusable::NotStored | NotReusable::NoEncoding(_))
    }
}

/// How a node gives its output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Output {
    Whole,
    /// As a stream, whose items are not stored.
    Source,
    /// As a stream, whose items are stored.
    Stage,
}

pub(super) struct NodePlan {
    pub(super) output: Output,
    /// Its output is needed in one piece.
    pub(super) is_collected: bool,
    /// Without its inputs.
    pub(super) recipe: Recipe,
    /// How its output, or each of its items, is stored; or why it is not.
    pub(super) storage: Result<Encoding, NotReusable>,
    pub(super) cache: bool,
    pub(super) has_context: bool,
    /// It is a cleanup that releases a lease, and so is done once it has succeeded.
    pub(super) is_releasing: bool,
    pub(super) uses: Option<Uses>,
    /// The paths in its params, and what a folder among them stands for.
    pub(super) paths: Vec<PathBuf>,
    pub(super) folders: Folders,
    /// The keys of the paths in its params that cannot be followed.
    pub(super) unseen_paths: Vec<&'static str>,
}

impl NodePlan {
    pub(super) fn of(plan: &Plan, settings: &Settings, node: NodeIndex) -> NodePlan {
        let def = plan.graph.node(node);
        let reads_a_dep = plan.graph.deps.of(node).iter().any(|edge| edge.kind.reads());
        let topology = &plan.topology;
        let stage = topology.stage(node);
        let stream = stage.filter(|stage| stage.streams);
        let closure = NodePlan {
            output: match stream {
                None => Output::Whole,
                Some(stage) if stage.fans_out() => Output::Stage,
                Some(_) => Output::Source,
            },
            is_collected: stream.is_none_or(|stage| stage.is_collected),
            recipe: Recipe::default(),
            storage: Err(NotReusable::Closure),
            cache: false,
            has_context: def.takes_context(),
            is_releasing: plan.topology.leases_of(node).next().is_some(),
            uses: None,
            paths: Vec::new(),
            folders: if reads_a_dep { Folders::Named } else { Folders::Listed },
            unseen_paths: Vec::new(),
        };
        let Some(op) = def.op() else { return closure };
        let options = def.options();
        let params = op.params.map(|ty| Params::of(plan, settings, node, op, ty.value));
        let (content, paths, unseen_paths) = params
            .map(|params| (Some(params.content), params.paths, params.unseen))
            .unwrap_or_default();
        let mut read = topology
            .deps
            .of(node)
            .iter()
            .filter(|edge| edge.streams && edge.kind == EdgeKind::Reader);
        let reads_paths = read.any(|edge| {
            plan.graph.node(edge.node).op().is_some_and(|dep| !dep.output.paths.is_empty())
        });
        let storage = match (content, op.params) {
            _ if options.policy.always && !closure.is_releasing => Err(NotReusable::Always),
            (Some(Err(lack)), _) => Err(NotReusable::Params(lack)),
            // A fan-out would lose all its items for what is most often a path that is not used.
            (_, Some(ty)) if !unseen_paths.is_empty() && op.fan.is_none() => {
                Err(NotReusable::UnseenPath(ty.value.ty))
            }
            _ if reads_paths => Err(NotReusable::StreamedPaths),
            _ if options.policy.store == Storing::Never => Err(NotReusable::NotStored),
            _ => Encoding::of(op.fan.map_or(op.output, |fan| fan.item_type), options.policy.store)
                .map_err(NotReusable::NoEncoding),
        };
        let content = content.and_then(Result::ok);
        let method = Method {
            op: op.link.name.to_owned(),
            module: (options.policy.cache.is_on() && registry::has_namesake(op.link))
                .then(|| op.link.module.to_owned()),
            node: op.context.then(|| plan.graph.name(node).to_owned()),
            code: op.code,
            version: match (&op.options.policy.version, &options.policy.version) {
                // A pipeline file's must not hide a change of the attribute's.
                (Some(own), Some(staged)) if own != staged => Some(format!("{own:?} {staged:?}")),
                (_, version) => version.clone(),
            },
            params: content.map(|content| content.hash),
            output: op.output.ty.to_string(),
        };
        let params_order = content.and_then(|content| content.order);
        let mut lists = topology.deps.of(node).iter().filter(|edge| edge.kind.is_per_item());
        let limit = plan
            .limit
            .filter(|_| def.is_source() || lists.any(|list| topology.is_limited(node, list.node)));
        NodePlan {
            recipe: Recipe {
                method,
                reach: Some(op.reach),
                params_order,
                limit,
                ..Recipe::default()
            },
            storage,
            cache: options.policy.cache.is_on() && storage.is_ok(),
            uses: op.uses,
            paths,
            unseen_paths,
            ..closure
        }
    }

    pub(super) fn always_runs(&self) -> bool {
        self.storage.is_err_and(NotReusable::is_absolute)
    }

    pub(super) fn streams(&self) -> bool {
        self.output != Output::Whole
    }

    pub(super) fn reach(&self) -> u128 {
        self.recipe.reach.unwrap_or_default()
    }

    pub(super) fn has_uses_per_item(&self) -> bool {
        self.uses.is_some_and(|uses| uses.per_item)
    }
}
