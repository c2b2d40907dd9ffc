//! The journal of a workflow whose run is on Temporal, from the first start to the last end.

use crate::host::local::Launch;
use crate::report::Error;
#[cfg(feature = "journal")]
use crate::workflow::OpenJournal;
use crate::workflow::Workflow;

#[derive(Default)]
pub(super) struct RunJournal {
    /// The workflow that names it, until it is opened.
    #[cfg(feature = "journal")]
    unopened: Option<Workflow>,
    #[cfg(feature = "journal")]
    open: OpenJournal,
    /// The run is resumed, and the execution that its last client has left may not have ended.
    pub(super) may_be_running: bool,
}

#[cfg(feature = "journal")]
impl RunJournal {
    /// Gives `launch` the id of the run that is to be resumed.
    pub(super) fn of(workflow: &Workflow, launch: &mut Launch) -> RunJournal {
        let workflow = workflow.with_chosen_run(launch).unwrap_or_else(|| workflow.clone());
        let may_be_running = workflow.is_resuming();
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

#[cfg(not(feature = "journal"))]
impl RunJournal {
    pub(super) fn of(_: &Workflow, _: &mut Launch) -> RunJournal {
        RunJournal::default()
    }

    pub(super) async fn begin(&mut self, _: &mut Launch) -> Result<(), Error> {
        Ok(())
    }

    pub(super) async fn close(self) {}
}
