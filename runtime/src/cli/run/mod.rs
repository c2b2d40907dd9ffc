//! The `run` command.

#[cfg(feature = "journal")]
mod journal;
mod json;
mod paths;
#[cfg(feature = "profiler")]
mod report;
mod supervise;
#[cfg(feature = "temporal")]
mod temporal;

use self::supervise::{ControllerArgs, Supervision};
use super::args::WorkflowArgs;
use super::notes::{idle_caches, notes};
use super::output::{self, Status};
use super::progress;
use crate::controller::Controller;
use crate::report::{Error, Run};
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
pub(super) struct RunArgs {
    #[command(flatten)]
    workflow: WorkflowArgs,

    #[command(flatten)]
    controller: ControllerArgs,

    #[cfg(feature = "journal")]
    #[command(flatten)]
    journal: journal::JournalArgs,

    #[cfg(feature = "profiler")]
    #[command(flatten)]
    report: report::ReportArgs,

    #[cfg(feature = "profiler")]
    #[command(flatten)]
    profiler: super::profiling::ProfilerArgs,

    /// Print the outcome to standard output, as one JSON object
    #[arg(long)]
    json: bool,

    #[cfg(feature = "temporal")]
    #[command(flatten)]
    temporal: temporal::TemporalArgs,
}

pub(super) async fn run(workflow: Workflow, args: RunArgs) -> Status {
    #[cfg(feature = "journal")]
    let has_journal = args.journal.has_journal(&workflow);
    #[cfg(all(feature = "journal", feature = "temporal"))]
    let has_journal = has_journal && !args.temporal.is_wanted();
    #[cfg(feature = "temporal")]
    if args.temporal.detach {
        return args.temporal.start(args.workflow.apply(workflow)).await;
    }
    let mut supervision = Supervision::default();
    let result = execute(workflow, &args, &mut supervision).await;
    if let Some(report) = result.as_ref().map_or_else(Error::report, |run| Some(run.report())) {
        output::say(progress::closing_table(report));
    }
    let mut status = result.as_ref().map_or_else(output::fail, |_| Status::Success);
    #[cfg(feature = "journal")]
    if let (Err(error), true) = (&result, has_journal) {
        journal::suggest_resume(error);
    }
    #[cfg(feature = "profiler")]
    if args.report.write() != Status::Success {
        status = Status::Failed;
    }
    if args.json {
        let mut outcome = json::outcome(&result);
        outcome.insert("states".to_owned(), supervision.states());
        #[cfg(feature = "temporal")]
        args.temporal.add_json(&mut outcome);
        if output::print(serde_json::Value::Object(outcome)) != Status::Success {
            status = Status::Failed;
        }
    }
    if supervision.was_interrupted() { Status::Interrupted } else { status }
}

async fn execute(
    workflow: Workflow,
    args: &RunArgs,
    supervision: &mut Supervision,
) -> Result<Run, Error> {
    let workflow = progress::show(args.workflow.apply(workflow)?);
    #[cfg(feature = "journal")]
    let workflow = args.journal.apply(workflow);
    paths::check_distinct([
        ("--pipeline", args.workflow.pipeline.as_deref()),
        ("--faults", args.workflow.faults.as_deref()),
        #[cfg(feature = "journal")]
        ("--journal", workflow.journal_path()),
        #[cfg(feature = "profiler")]
        ("--report", args.report.report.as_deref()),
        #[cfg(feature = "profiler")]
        ("--trace", args.profiler.trace.as_deref()),
    ])?;
    if let Ok(plan) = workflow.plan() {
        notes(&workflow, plan).into_iter().for_each(output::say);
        #[cfg(feature = "journal")]
        let plan = workflow.journal_path().is_none().then_some(plan);
        #[cfg(not(feature = "journal"))]
        let plan = Some(plan);
        #[cfg(feature = "temporal")]
        let plan = plan.filter(|_| !args.temporal.is_wanted());
        plan.and_then(|plan| idle_caches(plan)).into_iter().for_each(output::say);
    }
    #[cfg(feature = "profiler")]
    let workflow = args.report.apply(workflow)?;
    #[cfg(feature = "profiler")]
    let (workflow, _profiling) = args.profiler.apply(workflow)?;
    #[cfg(feature = "temporal")]
    if args.temporal.is_wanted() {
        return args.temporal.run(&workflow, &args.controller, supervision).await;
    }
    supervision.run(Controller::new(workflow), &args.controller).await
}
