//! The journal of a workflow whose run is on Temporal, from the first start to the last end.

use crate::host::local::Launch;
use crate::report::Error;
use crate::workflow::{OpenJournal, Workflow};

#[derive(Default)]
pub(super) struct RunJournal {
    /// The workflow that names it, until it is opened.
    unopened: Option<Workflow>,
    open: OpenJournal,
    /// The run is resumed, and the execution that its last client has left may not have ended.
    pub(super) may_be_running: bool,
}

impl RunJournal {
    /// Gives `launch` the id of the run that is to be resumed.
    pub(super) fn of(workflow: &Workflow, launch: &mut Launch) -> RunJournal {
        let resuming = workflow.with_chosen_run(launch);
        let (may_be_running, workflow) =
            (resuming.is_some(), resuming.unwrap_or_else(|| workflow.clone()));
        RunJournal {
            unopened: Some(workflow.on_other_machines()),
            open: OpenJournal::default(),
            may_be_running,
        }
    }

    /// For each start. The first makes it the store of `launch`.
    pub(super) async fn begin(&mut self, launch: &mut Launch) -> Result<(), Error> {
        self.open.note_restart();
        if let Some(workflow) = &self.unopened {
            self.open = workflow.open_journal(launch, None).await?;
            self.unopened = None;
        }
        Ok(())
    }

    pub(super) async fn close(self) {
        self.open.close().await;
    }
}
