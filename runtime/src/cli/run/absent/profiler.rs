//! `run` without the feature `profiler`.

use std::path::Path;

use crate::cli::output::Status;
use crate::report::Error;
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
pub(super) struct ProfilerArgs {}

impl ProfilerArgs {
    pub(super) fn files(&self) -> Vec<(&'static str, &Path)> {
        Vec::new()
    }

    pub(super) fn apply(&self, workflow: Workflow) -> Result<(Workflow, ()), Error> {
        Ok((workflow, ()))
    }

    pub(super) fn write_report(&self) -> Status {
        Status::Success
    }
}
