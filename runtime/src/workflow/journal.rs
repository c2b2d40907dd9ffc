//! A workflow's journal.

use super::Workflow;
use crate::driver::Launch;
use crate::report::Error;

/// The journal of a run under way, if it has one.
pub(crate) struct OpenJournal {}

impl OpenJournal {
    pub(crate) fn note_restart(&self) {}

    pub(crate) async fn close(self) {}
}

impl Workflow {
    pub(crate) async fn open_journal(&self, _: &mut Launch) -> Result<OpenJournal, Error> {
        Ok(OpenJournal {})
    }
}
