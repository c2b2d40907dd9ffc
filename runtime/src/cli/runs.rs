//! The `runs` command.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::output::{self, Status};
use super::progress::table::failed_item;
use super::show;
use crate::encoding::tree::duration;
use crate::model::duration::Rounded;
use crate::model::pool::Costs;
use crate::model::record::Stop;
use crate::model::text::{Name, counted, table};
use crate::report::usage::spending;
use crate::store::journal::{Journal, JournalError, JournalNode, JournalRun};
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
pub(super) struct RunsArgs {
    /// Show the nodes of this run
    #[arg(value_name = "RUN_ID")]
    run: Option<String>,

    /// The journal to read [default: the workflow's own]
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,

    /// Remove the runs and cached results that have not been used for this long, such as `30d`
    #[arg(long, value_name = "AGE", value_parser = duration::parse, conflicts_with = "run")]
    prune: Option<Duration>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn runs(workflow: &Workflow, args: &RunsArgs) -> Status {
    let Some(path) = args.journal.as_deref().or(workflow.journal_path()) else {
        return output::no_journal();
    };
    match Journal::open(path).and_then(|journal| answer(&journal, args)) {
        Ok((_, mut json)) if args.json => {
            json["version"] = json!(1);
            output::print(json)
        }
        Ok((text, _)) => output::print(text),
        Err(error) => output::journal_failed(&error),
    }
}

/// The answer as text and as JSON.
fn answer(journal: &Journal, args: &RunsArgs) -> Result<(String, Value), JournalError> {
    if let Some(age) = args.prune {
        let pruned = journal.prune(age)?;
        let (runs, cached) = (counted(pruned.runs, "run"), counted(pruned.cached, "cached result"));
        let json = json!({ "pruned": { "runs": pruned.runs, "cached": pruned.cached } });
        return Ok((format!("removed {runs} and {cached}"), json));
    }
    let Some(id) = &args.run else {
        let runs = journal.runs()?;
        // Those of the latest run. Any other shows its own when it is named.
        let latest =
            runs.last().filter(|run| run.failed_count > 0).map(|run| journal.nodes(&run.id));
        return Ok((
            runs_table(&runs) + &failed_items(&latest.transpose()?.unwrap_or_default()),
            json!({ "runs": Value::from_iter(runs.iter().map(run_json)) }),
        ));
    };
    let (run, nodes, spent) = (journal.run(id)?, journal.nodes(id)?, journal.spent(id)?);
    let mut json = run_json(&run);
    json["nodes"] = nodes.iter().map(node_json).collect();
    json["spent"] = Value::Object(
        spent.iter().map(|(pool, costs)| (pool.clone(), output::amounts(costs))).collect(),
    );
    let (run, spent) = (runs_table(&[run]), spent_lines(&spent));
    Ok((format!("{run}\n\n{}{spent}{}", nodes_table(&nodes), failed_items(&nodes)), json))
}

fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

fn run_json(run: &JournalRun) -> Value {
    json!({
        "run_id": run.id,
        "status": run.status.as_str(),
        "started": timestamp(run.started_at),
        "updated": timestamp(run.updated_at),
        "resumes": run.resumes,
        "nodes_total": run.node_count,
        "nodes_done": run.done_count,
        "failed_count": run.failed_count,
    })
}

fn node_json(node: &JournalNode) -> Value {
    let seconds = node.elapsed.map(|took| took.as_secs_f64());
    let failed = node
        .failed_items
        .iter()
        .filter_map(|item| serde_json::from_str::<Value>(&show::json(item)).ok());
    json!({
        "id": node.id,
        "state": node.status.as_str(),
        "seconds": seconds,
        "items": node.stored_items,
        "failed_count": node.failed_count,
        "failed_items": Value::from_iter(failed),
    })
}

fn runs_table(runs: &[JournalRun]) -> String {
    let row = |run: &JournalRun| {
        let (started, updated) = (timestamp(run.started_at), timestamp(run.updated_at));
        let done = format!("{} of {}", run.done_count, run.node_count);
        let failed = (run.failed_count > 0).then(|| counted(run.failed_count, "failed item"));
        let stopped = run.stopped_by.and_then(Stop::said).map(str::to_owned);
        [
            run.id.clone(),
            run.status.to_string(),
            started,
            updated,
            done,
            run.resumes.to_string(),
            Vec::from_iter(stopped.into_iter().chain(failed)).join(", "),
        ]
    };
    table(["RUN", "STATUS", "STARTED", "UPDATED", "NODES", "RESUMES", ""], runs.iter().map(row))
}

fn nodes_table(nodes: &[JournalNode]) -> String {
    let row = |node: &JournalNode| {
        let took = node.elapsed.map(|took| Rounded(took).to_string()).unwrap_or_default();
        let items =
            if node.stored_items > 0 { node.stored_items.to_string() } else { String::new() };
        [node.id.clone(), node.status.to_string(), took, items]
    };
    table(["NODE", "STATE", "TOOK", "STORED ITEMS"], nodes.iter().map(row))
}

/// Each line comes after a line break.
fn spent_lines(pools: &[(String, Costs)]) -> String {
    let line = |(pool, costs): &(String, Costs)| {
        Some(format!("\npool {}: {} spent", Name(pool), spending(costs)?))
    };
    pools.iter().filter_map(line).collect()
}

/// The first failed items of each node, each line after a line break.
fn failed_items(nodes: &[JournalNode]) -> String {
    let lines = nodes.iter().filter(|node| node.failed_count > 0).flat_map(|node| {
        let (id, count) = (Name(&node.id), counted(node.failed_count, "failed item"));
        let items = node
            .failed_items
            .iter()
            .map(|item| failed_item(item.position, item.element.as_deref(), &item.error));
        [format!("\n`{id}` has {count}, which `show {id} --failed` lists:")]
            .into_iter()
            .chain(items)
    });
    lines.map(|line| format!("\n{line}")).collect()
}
