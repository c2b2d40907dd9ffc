//! The flags `--journal` and `--resume`.

use std::path::PathBuf;

use crate::cli::output;
use crate::model::text::Printable;
use crate::report::Error;
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
pub(super) struct JournalArgs {
    /// Record the run in this SQLite file, so that it can be resumed and ops can be cached
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,

    /// Go on with this run of the journal [default: its latest unfinished run]
    #[arg(long, value_name = "RUN_ID")]
    resume: Option<Option<String>>,
}

impl JournalArgs {
    pub(super) fn apply(&self, workflow: Workflow) -> Workflow {
        let workflow = self.journal.iter().fold(workflow, Workflow::journal);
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

/// Says how to go on with a journalled run that did not succeed.
pub(super) fn suggest_resume(error: &Error) {
    if let Some(report) = error.report() {
        let id = Printable(report.run_id());
        output::say(format_args!(
            "its finished work is in the journal; repeat this command with `--resume {id}`. \
             That reuses what is stored, even if a file that it was read from has changed"
        ));
    }
}
