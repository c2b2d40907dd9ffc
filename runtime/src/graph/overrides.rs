//! Params that come as trees: from a pipeline file, with `--set` merged on top.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Graph, Settings};
use crate::encoding::tree::{Base, Place, Refusal, Serde, Tree, TreeError, read_merged};
use crate::model::name::NodeIndex;
use crate::model::problem::{Problem, ProblemKind};
use crate::model::text::{Name, quoted_list, suggest};
use crate::model::value::Value;
use crate::op::OpDef;

/// The overrides of each node, in order.
pub(super) struct Overrides<'a>(pub(super) BTreeMap<&'a str, Vec<Tree>>);

impl<'a> Overrides<'a> {
    pub(super) fn new(graph: &Graph, settings: &'a Settings, problems: &mut Vec<Problem>) -> Self {
        let mut overrides = BTreeMap::<&str, Vec<Tree>>::new();
        for setting in &settings.overrides {
            match parse(graph, setting, flag_of("--set", setting, settings)) {
                Ok((node, tree)) => overrides.entry(node).or_default().push(tree),
                Err(problem) => problems.push(problem),
            }
        }
        Overrides(overrides)
    }

    /// Reads the params from trees, or gives `None` if no tree has a say in them.
    pub(super) fn read(
        &self,
        graph: &Graph,
        node: NodeIndex,
        op: &OpDef,
        from_code: Option<&Value>,
    ) -> Option<Result<Value, Vec<Problem>>> {
        read(graph, node, op, from_code, self.0.get(graph.name(node)).map_or(&[], Vec::as_slice))
    }
}

/// Ends the name of a flag whose value must not be shown.
const RECORDED: &str = "=.., as the run has recorded it";

fn flag_of(flag: &str, setting: &str, settings: &Settings) -> String {
    match setting.split_once('=').filter(|_| settings.recorded.contains(setting)) {
        Some((key, _)) => format!("{flag} {key}{RECORDED}"),
        None => format!("{flag} {setting}"),
    }
}

fn problem_in(what: fmt::Arguments<'_>, error: TreeError) -> Problem {
    let problem = |cause: &str| Problem::new(ProblemKind::Params, format!("in {what}: {cause}"));
    match &error.place {
        Place::Code => problem(&error.message),
        Place::Flag(flag) if flag.ends_with(RECORDED) => {
            problem("it no longer fits; give the flag again").at(flag)
        }
        place => problem(&error.message).at(place),
    }
}

/// The node and the value of each `--input`.
pub(super) fn inputs(
    graph: &Graph,
    settings: &Settings,
    problems: &mut Vec<Problem>,
) -> Vec<(NodeIndex, Value)> {
    let each = settings.inputs.iter().map(|setting| input(graph, settings, setting));
    each.filter_map(|input| input.map_err(|more| problems.extend(more)).ok()).collect()
}

fn input(
    graph: &Graph,
    settings: &Settings,
    setting: &str,
) -> Result<(NodeIndex, Value), Vec<Problem>> {
    let flag = flag_of("--input", setting, settings);
    let refuse = |kind, message: String| vec![Problem::new(kind, message).at(&flag)];
    let (name, value) = setting
        .split_once('=')
        .ok_or_else(|| refuse(ProblemKind::Params, "expected `input=value`".into()))?;
    let inputs = Vec::from_iter(graph.ops().filter(|(_, op)| op.input.is_some()));
    let Some(&(node, op)) = inputs.iter().find(|(node, _)| graph.name(*node) == name) else {
        let hint = match inputs.is_empty() {
            true => "; an input is an op without a body, and this workflow has none".to_owned(),
            false => suggest(name, inputs.iter().map(|&(node, _)| graph.name(node))).to_string(),
        };
        return Err(refuse(
            ProblemKind::UnknownName,
            format!("there is no input `{}`{hint}", Name(name)),
        ));
    };
    let read = op.input.flatten().ok_or_else(|| {
        refuse(
            ProblemKind::Params,
            format!("`{}` needs `Deserialize` to be given by a flag", op.output.ty),
        )
    })?;
    let misread = |errors: Vec<TreeError>| {
        Vec::from_iter(
            errors
                .into_iter()
                .map(|error| problem_in(format_args!("the input `{}`", Name(name)), error)),
        )
    };
    let tree = Tree::from_flag(value, &flag).map_err(|error| misread(vec![error]))?;
    Ok((node, (read.tree)(&tree).map_err(misread)?))
}

fn parse<'a>(graph: &Graph, setting: &'a str, flag: String) -> Result<(&'a str, Tree), Problem> {
    let Some((path, value)) = setting.split_once('=') else {
        return Err(Problem::new(ProblemKind::Params, "expected `node.key=value`").at(flag));
    };
    // A node's id may hold dots too, so the longest id that fits is meant.
    let splits = path.rmatch_indices('.').map(|(at, _)| (&path[..at], Some(&path[at + 1..])));
    let Some((node, key)) =
        splits.chain([(path, None)]).find(|(node, _)| graph.names.find(node).is_some())
    else {
        let node = path.split('.').next().unwrap_or(path);
        let form = if node == path { "expected `node.key=value`, and " } else { "" };
        let message =
            format!("{form}there is no node `{}`{}", Name(node), suggest(node, graph.names.iter()));
        return Err(Problem::new(ProblemKind::UnknownName, message).at(flag));
    };
    let tree = match key {
        Some(key) => Tree::from_setting(key, value, &flag),
        None => Tree::from_flag(value, &flag),
    };
    Ok((node, tree.map_err(|error| Problem::new(ProblemKind::Params, error.to_string()))?))
}

fn read(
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
    let misread =
        |error| problem_in(format_args!("the params of `{}`", Name(graph.name(node))), error);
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
        let misread = |errors: Vec<TreeError>| errors.into_iter().map(misread).collect();
        let changes = &mut overrides.to_vec();
        // What is no map replaces all that came before it.
        if let Some(at) = overrides.iter().rposition(|tree| tree.entries().is_none()) {
            return read_merged(&overrides[at], &mut changes[at + 1..], read.tree).map_err(misread);
        }
        let base = |value, is_default| {
            let serde = Serde { read: read.tree, write: ty.write?.tree, debug: ty.debug };
            let lossy = ty.value.lossy.iter().map(|lossy| lossy.path).collect();
            Some((serde.write)(value).map(|written| Base {
                serde,
                value,
                written,
                is_default,
                lossy,
            }))
        };
        let default;
        let base = match (from_code, from_file) {
            (Some(value), _) => Some(
                base(value, false)
                    .ok_or_else(|| {
                        lacks("Serialize` for params from code to be changed by `--set")
                    })?
                    .map_err(|error| misread(vec![error]))?,
            ),
            (None, Some(tree)) => return read_merged(tree, changes, read.tree).map_err(misread),
            (None, None) => {
                default = ty.default.map(|default| default());
                default.as_ref().and_then(|default| base(default, true)?.ok())
            }
        };
        let Some(base) = base else {
            return read_merged(&Tree::empty_map(), changes, read.tree).map_err(misread);
        };
        base.change(changes).map_err(|refusal| match refusal {
            Refusal::Misread(errors) => misread(errors),
            Refusal::Lost(fields) => complain(&losing(&fields, base.is_default)),
        })
    };
    Some(merged())
}

/// The complaint about params whose `fields` would not come through `--set` as they are.
fn losing(fields: &BTreeSet<String>, is_default: bool) -> String {
    let named = Vec::from_iter(fields.iter().filter(|field| !field.is_empty()));
    let what = if named.is_empty() { "their value".to_owned() } else { quoted_list(named) };
    let fix = match is_default {
        true => "give the params in a pipeline file",
        false => "make the change in code",
    };
    format!(
        "has params that `--set` cannot change without losing {what}, which serde does not give \
         back as it was; {fix}, or set a masked field too"
    )
}
