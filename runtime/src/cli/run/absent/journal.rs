//! `run` without the feature `journal`.

use std::path::Path;

use crate::cli::args::WorkflowArgs;
use crate::report::Error;
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
pub(super) struct JournalArgs {}

impl JournalArgs {
    pub(super) fn apply(
        &self,
        workflow: Workflow,
        given: &WorkflowArgs,
    ) -> Result<(Workflow, WorkflowArgs), Error> {
        Ok((workflow, given.clone()))
    }

    pub(super) fn has_journal(&self, _: &Workflow) -> bool {
        false
    }
}

impl Workflow {
    pub(super) fn journal_path(&self) -> Option<&Path> {
        None
    }
}

pub(super) fn suggest_resume(_: &Error) {}
