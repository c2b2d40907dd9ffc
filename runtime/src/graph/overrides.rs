//! Params that come as trees: from a pipeline file, with `--set` merged on top.

use std::collections::BTreeMap;

use super::{Graph, Settings};
use crate::encoding::tree::{Tree, TreeError};
use crate::model::name::NodeIndex;
use crate::model::problem::{Problem, ProblemKind};
use crate::model::text::suggest;
use crate::model::value::Value;
use crate::op::OpDef;

/// The overrides of each node, in order.
pub(super) fn by_node<'a>(
    graph: &Graph,
    settings: &'a Settings,
    problems: &mut Vec<Problem>,
) -> BTreeMap<&'a str, Vec<Tree>> {
    let mut overrides = BTreeMap::<&str, Vec<Tree>>::new();
    for setting in &settings.overrides {
        match parse(graph, setting) {
            Ok((node, tree)) => overrides.entry(node).or_default().push(tree),
            Err(problem) => problems.push(problem),
        }
    }
    overrides
}

fn parse<'a>(graph: &Graph, setting: &'a str) -> Result<(&'a str, Tree), Problem> {
    let flag = format!("--set {setting}");
    let Some((path, value)) = setting.split_once('=').filter(|(path, _)| path.contains('.')) else {
        return Err(Problem::new(ProblemKind::Params, "expected `node.key=value`").at(flag));
    };
    // A node's id may hold dots too, so the longest id that fits is meant.
    let mut splits = path.rmatch_indices('.').map(|(at, _)| (&path[..at], &path[at + 1..]));
    let Some((node, key)) = splits.find(|(node, _)| graph.names.find(node).is_some()) else {
        let node = path.split('.').next().unwrap_or(path);
        let message = format!("there is no node `{node}`{}", suggest(node, graph.names.iter()));
        return Err(Problem::new(ProblemKind::UnknownName, message).at(flag));
    };
    let tree = Tree::from_setting(key, value, &flag);
    Ok((node, tree.map_err(|error| Problem::new(ProblemKind::Params, error.to_string()))?))
}

/// Reads the params from trees, or gives `None` if no tree has a say in them.
pub(super) fn read(
    graph: &Graph,
    node: NodeIndex,
    op: &OpDef,
    from_code: Option<&Value>,
    overrides: &[Tree],
) -> Option<Result<Value, Vec<Problem>>> {
    let says_something =
        |tree: &&Tree| !tree.is_null() && tree.entries().is_none_or(|all| !all.is_empty());
    let from_file = graph.node(node).options().params.as_ref().filter(says_something);
    if overrides.is_empty() && (from_code.is_some() || from_file.is_none()) {
        return None;
    }
    let complain = |complaint: &str| vec![graph.problem(node, ProblemKind::Params, complaint)];
    let misread = |error: TreeError| {
        let message = format!("in the params of `{}`: {}", graph.name(node), error.message);
        match error.place {
            crate::encoding::tree::Place::Code => Problem::new(ProblemKind::Params, message),
            place => Problem::new(ProblemKind::Params, message).at(place),
        }
    };
    let merged = || {
        let ty = op.params.ok_or_else(|| {
            complain(
                "takes no params; its op has no `#[params]` parameter. \
                     Options such as `retries` are keys of its stage in a pipeline file",
            )
        })?;
        let lacks =
            |what| complain(&format!("has params of type `{}`, which needs `{what}`", ty.value.ty));
        let read =
            ty.read.ok_or_else(|| lacks("Deserialize` to be set from a file or by `--set"))?;
        let written = |value: &Value| ty.write.map(|write| (write.tree)(value));
        let mut tree = match (from_code, from_file) {
            (Some(value), _) => written(value)
                .ok_or_else(|| lacks("Serialize` for params from code to be changed by `--set"))?
                .map_err(|error| vec![misread(error)])?,
            (None, Some(tree)) => tree.clone(),
            (None, None) => ty
                .default
                .and_then(|default| written(&default())?.ok())
                .unwrap_or_else(Tree::empty_map),
        };
        for over in overrides {
            tree.merge(over.clone());
        }
        (read.tree)(&tree).map_err(|errors| errors.into_iter().map(misread).collect())
    };
    Some(merged())
}
