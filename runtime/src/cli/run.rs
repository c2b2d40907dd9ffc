//! The `run` command.

use std::num::NonZeroUsize;

use super::args::WorkflowArgs;
use super::json;
use super::output::{self, Status};
use super::progress;
use super::signals::Interrupts;
use crate::Workflow;
use crate::report::{Error, Run};

#[derive(Debug, clap::Args)]
pub(super) struct RunArgs {
    #[command(flatten)]
    workflow: WorkflowArgs,

    /// How many attempts may run at once
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,

    #[cfg(feature = "profiler")]
    #[command(flatten)]
    report: super::report::ReportArgs,

    /// Print the outcome to standard output, as one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(workflow: Workflow, args: RunArgs) -> Status {
    let mut interrupts = None;
    let result = execute(workflow, &args, &mut interrupts).await;
    if let Some(report) = result.as_ref().map_or_else(Error::report, |run| Some(run.report())) {
        output::say(progress::closing_table(report));
    }
    let mut status = result.as_ref().map_or_else(output::fail, |_| Status::Success);
    #[cfg(feature = "profiler")]
    if args.report.write() != Status::Success {
        status = Status::Failed;
    }
    if args.json
        && output::print(serde_json::Value::Object(json::outcome(&result))) != Status::Success
    {
        status = Status::Failed;
    }
    if interrupts.is_some_and(|interrupts| interrupts.were_seen()) {
        Status::Interrupted
    } else {
        status
    }
}

async fn execute(
    workflow: Workflow,
    args: &RunArgs,
    interrupts: &mut Option<Interrupts>,
) -> Result<Run, Error> {
    let mut workflow = progress::show(args.workflow.apply(workflow)?);
    if let Some(workers) = args.workers {
        workflow = workflow.max_workers(workers.get());
    }
    #[cfg(feature = "profiler")]
    let workflow = args.report.apply(workflow)?;
    let mut launch = workflow.launch()?;
    let remote = launch.remote.get_or_insert_default().clone();
    *interrupts = Some(Interrupts::listen(move || remote.cancel()));
    workflow.run_as(Ok(launch)).await
}
