//! What `--json` prints.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::cli::output::amounts;
use crate::model::failure::Failure;
use crate::model::pool::Costs;
use crate::model::record::Origin;
use crate::model::usage::Limit;
use crate::report::usage::PoolUsage;
use crate::report::{DryRun, Error, NodeReport, Report, Run};

/// Raised when a key changes its meaning or goes away. New keys may appear at any time.
const VERSION: u32 = 1;

pub(super) fn outcome(result: &Result<Run, Error>) -> Map<String, Value> {
    let report = result.as_ref().map_or_else(Error::report, |run| Some(run.report()));
    let nodes: Vec<Value> = report.iter().flat_map(|report| report.nodes()).map(node).collect();
    let usage = report.map(|report| &report.facts().usage);
    let fields = [
        ("version", json!(VERSION)),
        ("run_id", json!(report.map(Report::run_id))),
        ("ok", json!(result.is_ok())),
        ("seconds", json!(report.map(|report| report.elapsed().as_secs_f64()))),
        ("error", json!(result.as_ref().err().map(Error::to_string))),
        ("spent", amounts(usage.map_or(Costs::NONE, |usage| &usage.spent))),
        ("pools", usage.iter().flat_map(|usage| &usage.pools).map(pool).collect()),
        ("nodes", Value::Array(nodes)),
    ];
    fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

pub(super) fn dry_run(dry_run: &DryRun) -> Value {
    let nodes = dry_run.nodes().iter().map(|node| {
        json!({
            "id": node.id(),
            "verdict": node.verdict().as_str(),
            "why": node.why(),
            "items_to_run": node.items_to_run(),
            "last_items": node.last_items(),
            "cost": amounts(&node.cost),
        })
    });
    json!({ "version": VERSION, "nodes": Value::from_iter(nodes) })
}

fn node(node: &NodeReport) -> Value {
    json!({
        "id": node.id(),
        "state": node.state().as_str(),
        "attempts": node.attempts(),
        "started_at": node.started_at().map(|at| at.as_secs_f64()),
        "seconds": node.elapsed().as_secs_f64(),
        "reused": node.origin() == Some(Origin::Reused),
        "rerun_reason": node.rerun_reason().map(|why| why.to_string()),
        "items": node.items().map(|items| json!({
            "total": items.total,
            "succeeded": items.succeeded,
            "failed": items.failed,
            "reused": items.reused,
            "carried": items.carried,
        })),
        "failed_items": Value::from_iter(node.failed_items().iter().map(|item| json!({
            "position": item.position,
            "element": item.element.as_deref().and_then(|text| serde_json::from_str::<Value>(text).ok()),
            "attempts": item.attempts,
            "failure": failure(&item.failure),
        }))),
        "child_count": node.child_count(),
        "children": Value::from_iter(node.children().iter().map(|child| json!({
            "key": child.key,
            "item": child.item,
            "run_id": child.run_id,
            "nodes": Value::from_iter(child.nodes.iter().map(self::node)),
        }))),
        "spent": amounts(&node.spent),
        "failure": node.failure().filter(|_| !node.state().is_ok()).map(failure),
    })
}

fn failure(failure: &Failure) -> Value {
    json!({ "kind": failure.kind().as_str(), "message": format!("{failure:#}") })
}

fn pool(pool: &PoolUsage) -> Value {
    let seconds = |limit| pool.waited.get(&limit).map_or(0.0, Duration::as_secs_f64);
    let units = pool.waited.iter().filter_map(|(limit, time)| match limit {
        Limit::RateOf(unit) => Some((unit.as_ref(), time.as_secs_f64())),
        _ => None,
    });
    let budgets = pool.budgets.iter().map(|budget| {
        (budget.unit.as_ref(), json!({ "limit": budget.limit, "spent": budget.spent }))
    });
    json!({
        "name": pool.name,
        "waited": {
            "size": seconds(Limit::Size),
            "rate": seconds(Limit::Rate),
            "rates": Value::from_iter(units),
            "pause": seconds(Limit::Pause),
        },
        "throttled": pool.throttled,
        "budget": Value::from_iter(budgets),
    })
}
