//! The flag `--report`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::cli::output::{self, Status};
use crate::observe::render::HtmlReport;
use crate::report::Error;
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
pub(super) struct ReportArgs {
    /// Write a page that shows where the time went, also if the run fails
    #[arg(long, value_name = "FILE.html")]
    pub(super) report: Option<PathBuf>,

    #[arg(skip)]
    html: HtmlReport,
}

impl ReportArgs {
    /// A file that cannot be written is refused now, not after hours of work.
    pub(super) fn apply(&self, workflow: Workflow) -> Result<Workflow, Error> {
        let Some(path) = &self.report else { return Ok(workflow) };
        probe(path).map_err(|cause| Error::bad_setting(unwritable(path, &cause)))?;
        Ok(workflow.html_report(&self.html))
    }

    /// Writes the page, if one was asked for and a run began.
    pub(super) fn write(&self) -> Status {
        let (Some(path), Some(page)) = (&self.report, self.html.page()) else {
            return Status::Success;
        };
        match fs::write(path, page) {
            Ok(()) => {
                output::say(format_args!("report: {}", path.display()));
                Status::Success
            }
            Err(cause) => {
                output::error(unwritable(path, &cause));
                Status::Failed
            }
        }
    }
}

/// Tries to open the file for writing, and leaves everything as it was.
fn probe(path: &Path) -> io::Result<()> {
    match File::create_new(path) {
        Ok(_) => fs::remove_file(path),
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            File::options().append(true).open(path).map(drop)
        }
        Err(cause) => Err(cause),
    }
}

fn unwritable(path: &Path, cause: &io::Error) -> String {
    format!("cannot write the report to {}: {cause}", path.display())
}
