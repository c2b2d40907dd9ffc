//! `run` without the feature `temporal`.

use serde_json::{Map, Value};

use super::supervise::{ControllerArgs, Supervision};
use crate::cli::output::Status;
use crate::report::{Error, Run};
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
pub(super) struct TemporalArgs {}

impl TemporalArgs {
    pub(super) fn apply(&self, workflow: Workflow) -> Workflow {
        workflow
    }
    pub(super) fn is_wanted(&self) -> bool {
        false
    }

    pub(super) fn is_detached(&self) -> bool {
        false
    }

    pub(super) async fn run(
        &self,
        _: &Workflow,
        _: &ControllerArgs,
        _: &mut Supervision,
        _: bool,
    ) -> Result<Run, Error> {
        unreachable!("no flag asks for Temporal")
    }

    pub(super) async fn start(&self, _: Result<Workflow, Error>) -> Status {
        unreachable!("no flag asks for Temporal")
    }

    pub(super) fn add_json(&self, _: &mut Map<String, Value>) {}
}
