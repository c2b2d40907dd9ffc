//! The flags `--journal`, `--resume` and `--reuse`.

use std::path::PathBuf;

use crate::cli::output;
use crate::model::failure::Failure;
use crate::model::record::NodeState;
use crate::model::text::{Printable, counted};
use crate::report::{Error, Report};
use crate::store::journal::{Journal, JournalError, NodeStatus};
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
pub(super) struct JournalArgs {
    /// Record the run in this SQLite file, so that it can be resumed and ops can be cached
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,

    /// Go on with this run of the journal [default: its latest unfinished run]
    #[arg(long, value_name = "RUN_ID")]
    resume: Option<Option<String>>,

    /// Accept this node's stored results although its code or files have changed; repeatable
    #[arg(long, value_name = "NODE")]
    reuse: Vec<String>,
}

impl JournalArgs {
    pub(super) fn apply(&self, workflow: Workflow) -> Workflow {
        let workflow = self.journal.iter().fold(workflow, Workflow::journal);
        let workflow = self.reuse.iter().fold(workflow, |workflow, node| workflow.reuse([node]));
        match &self.resume {
            Some(Some(id)) => workflow.resume(id),
            Some(None) => workflow.resume_latest(),
            None => workflow,
        }
    }

    pub(super) fn has_journal(&self, workflow: &Workflow) -> bool {
        self.journal.is_some() || workflow.journal_path().is_some()
    }
}

/// Says what the journal has of a run that did not succeed, and how to go on with it.
pub(super) fn suggest_resume(error: &Error) {
    let Some(report) = error.report() else { return };
    let stored = match failed_write(report) {
        None => "its finished work is in the journal".to_owned(),
        Some(error) => what_is_stored(error, report.run_id())
            .unwrap_or_else(|_| "the journal lacks some of its finished work".to_owned()),
    };
    let id = report.run_id();
    output::say(Printable(format_args!("{stored}; repeat this command with `--resume {id}`")));
}

fn failed_write(report: &Report) -> Option<&JournalError> {
    let failures = report.failures().map(|(_, failure)| failure);
    let mut with_items =
        failures.flat_map(|failure| failure.items().map(|(_, item)| item).chain([failure]));
    with_items.find_map(Failure::downcast_ref)
}

/// As the file itself tells it.
fn what_is_stored(error: &JournalError, run: &str) -> Result<String, JournalError> {
    let nodes = Journal::open(error.path())?.nodes(run)?;
    let (whole, rest): (Vec<_>, Vec<_>) =
        nodes.iter().partition(|node| node.status == NodeStatus::Settled(NodeState::Succeeded));
    let begun = rest.iter().filter(|node| node.stored_items > 0);
    let items: String = begun
        .map(|node| format!(" and {} of `{}`", counted(node.stored_items, "item"), node.id))
        .collect();
    Ok(format!(
        "the journal could not take all of its work: it has {} of {}{items}",
        whole.len(),
        counted(nodes.len(), "node")
    ))
}
