//! The flags `--report` and `--trace`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::cli::output::{self, Status};
use crate::cli::profiling::{ControlArgs, Profiling};
use crate::model::text::Printable;
use crate::observe::profiler::whole_file::WholeFile;
use crate::observe::render::HtmlReport;
use crate::report::Error;
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
pub(super) struct ProfilerArgs {
    /// Write a page that shows where the time went, also if the run fails
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    /// Write a Chrome trace of the whole run, compressed if FILE ends in .gz
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    #[command(flatten)]
    control: ControlArgs,

    #[arg(skip)]
    html: HtmlReport,
}

impl ProfilerArgs {
    /// The files that will be written, each with its flag.
    pub(super) fn files(&self) -> Vec<(&'static str, &Path)> {
        let flags = [("--report", &self.report), ("--trace", &self.trace)];
        flags.into_iter().filter_map(|(flag, path)| Some((flag, path.as_deref()?))).collect()
    }

    pub(super) fn apply(&self, mut workflow: Workflow) -> Result<(Workflow, Profiling), Error> {
        if let Some(path) = &self.report {
            // A file that cannot be written is refused now, not after hours of work.
            WholeFile::probe(path).map_err(|cause| Error::bad_setting(unwritable(path, &cause)))?;
            workflow = workflow.html_report(&self.html);
        }
        let (workflow, mut profiling) = self.control.apply(workflow)?;
        let Some(path) = &self.trace else { return Ok((workflow, profiling)) };
        // A run that cannot start must not replace the last trace.
        workflow.check()?;
        // A profiler of its own, so that no remote stop cuts this trace short.
        let profiler = self.control.profiler();
        if let Err(error) = profiler.trace_to(path) {
            output::say(format_args!("warning: {error}; the run goes on without it"));
        }
        profiling.add(profiler.clone());
        Ok((workflow.profiler(&profiler), profiling))
    }

    /// Writes the page, if one was asked for and a run began.
    pub(super) fn write_report(&self) -> Status {
        let (Some(path), Some(page)) = (&self.report, self.html.page()) else {
            return Status::Success;
        };
        let written = WholeFile::create(path).and_then(|mut file| {
            file.write_all(page.as_bytes())?;
            file.finish()
        });
        match written {
            Ok(()) => {
                output::say(format_args!("report: {}", Printable(path.display())));
                Status::Success
            }
            Err(cause) => {
                output::error(unwritable(path, &cause));
                Status::Failed
            }
        }
    }
}

fn unwritable(path: &Path, cause: &io::Error) -> String {
    format!("cannot write the report to {}: {cause}", Printable(path.display()))
}
