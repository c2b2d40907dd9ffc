//! Keeps a file that a run writes from being one that it reads, or writes otherwise.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::cli::args::WorkflowArgs;
use crate::cli::home;
use crate::encoding::tree::{Place, Tree};
use crate::model::problem::{Problem, ProblemKind};
use crate::report::Error;
use crate::workflow::Workflow;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Refuses a run if the journal or one of `outputs`, which come with their flags, is a file that
/// has another use: for one of the others, as the pipeline or fault file, or in a node's params.
pub(super) fn check_distinct(
    workflow: &Workflow,
    args: &WorkflowArgs,
    outputs: Vec<(&'static str, &Path)>,
) -> Result<(), Error> {
    let journal = journal_files(workflow).into_iter().map(|path| ("--journal", path));
    let outputs = outputs.into_iter().map(|(flag, path)| (flag, path.to_owned()));
    let mut written = HashMap::new();
    for (flag, path) in journal.chain(outputs) {
        if let Some(other) = resolved(&path).and_then(|real| written.insert(real, flag)) {
            return Err(shared(flag, &path, other));
        }
    }
    if written.is_empty() {
        return Ok(());
    }
    let pipeline = args.pipeline.clone().or_else(|| pipeline_from_code(workflow));
    let mut others = Vec::from_iter(pipeline.map(|path| ("the pipeline".to_owned(), path)));
    others.extend(args.faults.clone().map(|path| ("--faults".to_owned(), path)));
    others.extend(texts_in_params(workflow));
    for (other, path) in others {
        if let Some(flag) = resolved(&path).and_then(|real| written.get(&real)) {
            return Err(shared(flag, &path, &other));
        }
    }
    Ok(())
}

fn shared(flag: &str, path: &Path, other: &str) -> Error {
    let message = format!("{} is also the file of {other}; give each its own", path.display());
    Error::invalid(vec![Problem::new(ProblemKind::File, message).at(flag)])
}

/// The journal, and the files that SQLite keeps beside it.
fn journal_files(workflow: &Workflow) -> Vec<PathBuf> {
    let Some(real) = workflow.journal_path().and_then(resolved) else { return Vec::new() };
    let with_end = |end| {
        let mut name = real.clone().into_os_string();
        name.push(end);
        name.into()
    };
    ["", "-wal", "-shm"].map(with_end).into()
}

fn pipeline_from_code(workflow: &Workflow) -> Option<PathBuf> {
    match &workflow.pipeline.as_ref()?.stages.first()?.name.place {
        Place::File { name, .. } => Some(PathBuf::from(&**name)),
        _ => None,
    }
}

/// Each value that a file or a flag gave as a param, taken as a path, and whose it is.
fn texts_in_params(workflow: &Workflow) -> Vec<(String, PathBuf)> {
    // A workflow without a plan does not run.
    let Ok(plan) = workflow.plan() else { return Vec::new() };
    let overrides = plan.whole.overrides(workflow.settings());
    let mut texts = Vec::new();
    for node in plan.graph.ids() {
        let name = plan.graph.name(node);
        let mut trees = Vec::<&Tree>::from_iter(&plan.graph.node(node).options().params);
        trees.extend(overrides.get(name).into_iter().flatten());
        while let Some(tree) = trees.pop() {
            trees.extend(tree.items().unwrap_or_default());
            trees.extend(tree.entries().unwrap_or_default().iter().map(|entry| &entry.value));
            let path = tree.text().map(|text| home::expanded_text(text).into());
            texts.extend(path.map(|path| (format!("a param of `{name}`"), path)));
        }
    }
    texts
}

/// Where a regular file is or would be made, without links and dots. A device may have many uses.
fn resolved(path: &Path) -> Option<PathBuf> {
    if path.exists() {
        return path.canonicalize().ok().filter(|real| real.is_file());
    }
    let follow = |link: &PathBuf| Some(link.with_file_name(link.read_link().ok()?));
    let end =
        std::iter::successors(std::path::absolute(path).ok(), follow).take(MAX_LINKS).last()?;
    Some(end.parent()?.canonicalize().ok()?.join(end.file_name()?))
}
