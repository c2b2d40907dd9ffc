//! From the flags of `run` to a run, and from its outcome to the exit status.

use super::journal::{self, JournalArgs};
use super::profiler::ProfilerArgs;
use super::supervise::{ControllerArgs, Supervision};
use super::temporal::TemporalArgs;
use super::{json, paths};
use crate::cli::args::WorkflowArgs;
use crate::cli::notes::{idle_caches, notes};
use crate::cli::output::{self, Status};
use crate::cli::progress::Progress;
use crate::controller::Controller;
use crate::report::{Error, Run};
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct RunArgs {
    #[command(flatten)]
    workflow: WorkflowArgs,

    #[command(flatten)]
    controller: ControllerArgs,

    #[command(flatten)]
    journal: JournalArgs,

    #[command(flatten)]
    profiler: ProfilerArgs,

    /// Take only the first N items of each source, and of each list that a fan-out reads
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    /// Run no op and write nothing, but say what would be reused, what would run, and what that may cost
    #[arg(long)]
    dry_run: bool,

    /// Print the outcome to standard output, as one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    temporal: TemporalArgs,
}

pub(in crate::cli) async fn run(workflow: Workflow, args: RunArgs) -> Status {
    let workflow = args.temporal.apply(args.limit.into_iter().fold(workflow, Workflow::limit));
    if args.dry_run {
        return dry_run(workflow, &args).await.unwrap_or_else(|error| output::fail(&error));
    } else if args.temporal.is_detached() {
        return args.temporal.start(args.workflow.apply(workflow)).await;
    }
    let has_journal = args.journal.has_journal(&workflow);
    let (progress, mut supervision) = (Progress::default(), Supervision::default());
    let result = execute(workflow, &args, &progress, &mut supervision).await;
    if let Some(report) = result.as_ref().map_or_else(Error::report, |run| Some(run.report())) {
        output::say(progress.closing_table(report));
    }
    let mut status = result.as_ref().map_or_else(output::fail, |_| Status::Success);
    if let (Err(error), true) = (&result, has_journal) {
        journal::suggest_resume(error);
    }
    if args.profiler.write_report() != Status::Success {
        status = Status::Failed;
    }
    if args.json {
        let mut outcome = json::outcome(&result);
        outcome.insert("states".to_owned(), supervision.states());
        args.temporal.add_json(&mut outcome);
        if output::print(serde_json::Value::Object(outcome)) != Status::Success {
            status = Status::Failed;
        }
    }
    if supervision.was_interrupted() { Status::Interrupted } else { status }
}

async fn dry_run(workflow: Workflow, args: &RunArgs) -> Result<Status, Error> {
    let (workflow, flags) = args.journal.apply(workflow, &args.workflow)?;
    let dry_run = args.temporal.apply(flags.apply(workflow)?).dry_run().await?;
    Ok(if args.json { output::print(json::dry_run(&dry_run)) } else { output::print(dry_run) })
}

async fn execute(
    workflow: Workflow,
    args: &RunArgs,
    progress: &Progress,
    supervision: &mut Supervision,
) -> Result<Run, Error> {
    let (workflow, flags) = args.journal.apply(workflow, &args.workflow)?;
    let workflow = progress.show(flags.apply(workflow)?);
    paths::check_distinct(&workflow, &flags, args.profiler.files())?;
    let has_journal = args.journal.has_journal(&workflow);
    if let Ok(plan) = workflow.plan() {
        notes(&workflow, plan).into_iter().for_each(output::say);
        if !has_journal {
            idle_caches(plan).into_iter().for_each(output::say);
        }
    }
    let (workflow, _profiling) = args.profiler.apply(workflow)?;
    if args.temporal.is_wanted() {
        return args.temporal.run(&workflow, &args.controller, supervision, has_journal).await;
    }
    supervision.run(Controller::new(workflow), &args.controller).await
}
