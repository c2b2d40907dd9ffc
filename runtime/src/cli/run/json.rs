//! What `--json` prints.

use serde_json::{Map, Value, json};

use crate::model::record::{NodeState, Origin};
use crate::report::{Error, NodeReport, Report, Run};

/// Raised when a key changes its meaning or goes away. New keys may appear at any time.
const VERSION: u32 = 1;

pub(super) fn outcome(result: &Result<Run, Error>) -> Map<String, Value> {
    let report = result.as_ref().map_or_else(Error::report, |run| Some(run.report()));
    let nodes: Vec<Value> = report.iter().flat_map(|report| report.nodes()).map(node).collect();
    let fields = [
        ("version", json!(VERSION)),
        ("run_id", json!(report.map(Report::run_id))),
        ("ok", json!(result.is_ok())),
        ("seconds", json!(report.map(|report| report.elapsed().as_secs_f64()))),
        ("error", json!(result.as_ref().err().map(Error::to_string))),
        ("nodes", Value::Array(nodes)),
    ];
    fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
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
        "failure": node.failure().filter(|_| node.state() != NodeState::Skipped).map(|failure| json!({
            "kind": failure.kind().as_str(),
            "message": format!("{failure:#}"),
        })),
    })
}
