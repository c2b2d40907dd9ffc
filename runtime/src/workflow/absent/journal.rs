//! Without the feature `journal`, no workflow has one to open.

use super::Workflow;
use crate::graph::Plan;
use crate::host::local::{Launch, Remote};
use crate::model::problem::Problem;
use crate::report::{Error, Outlook};

impl Workflow {
    pub(crate) fn with_chosen_run(&self, _: &mut Launch) -> Option<Workflow> {
        None
    }

    #[cfg(feature = "temporal")]
    pub(crate) fn on_other_machines(self) -> Workflow {
        self
    }

    pub(super) fn journal_problems(&self, _: Option<&Plan>) -> Vec<Problem> {
        Vec::new()
    }

    pub(crate) async fn open_journal(
        &self,
        _: &mut Launch,
        _: Option<&Remote>,
    ) -> Result<OpenJournal, Error> {
        Ok(OpenJournal {})
    }
}

#[derive(Default)]
pub(crate) struct OpenJournal {}

impl OpenJournal {
    pub(crate) fn note_restart(&self) {}

    pub(super) async fn outlooks(&self) -> Result<Vec<Outlook>, Error> {
        Ok(Vec::new())
    }

    pub(crate) async fn close(self) {}
}
