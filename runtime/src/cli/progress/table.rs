//! The table at the end of a run.

use std::cmp::Reverse;

use console::{Alignment, Style, measure_text_width, pad_str};

use super::board::one_line;
use crate::model::duration::Rounded;
use crate::model::record::NodeState;
use crate::model::text::counted;
use crate::report::{NodeReport, Report};

/// Of a larger run, the table has the failed nodes and then the slowest. `--json` has them all.
const MAX_ROWS: usize = 40;

/// A row per node in the order in which they started, and a line on the whole run.
pub(in crate::cli) fn closing_table(report: &Report) -> String {
    let mut nodes: Vec<&NodeReport> = report.nodes().iter().collect();
    if nodes.len() > MAX_ROWS {
        nodes.sort_by_key(|node| (node.state() != NodeState::Failed, Reverse(node.elapsed())));
        nodes.truncate(MAX_ROWS);
    }
    nodes.sort_by_key(|node| node.started_at().unwrap_or(node.settled_at()));
    let ids: Vec<String> = nodes.iter().map(|node| one_line(node.id())).collect();
    let width = ids.iter().map(|id| measure_text_width(id)).max().unwrap_or(0).clamp(4, 60);
    let states = nodes.iter().map(|node| node.state().as_str().len()).max().unwrap_or(0);

    let plain = Style::new().for_stderr();
    let head = format!("{:width$}  {:states$}  {:>7}", "node", "state", "time");
    let mut lines = vec![String::new(), plain.clone().dim().apply_to(head).to_string()];
    for (id, node) in ids.iter().zip(&nodes) {
        let colour = match node.state() {
            NodeState::Succeeded => plain.clone().green(),
            NodeState::Failed => plain.clone().red(),
            NodeState::Skipped | NodeState::Stopped => plain.clone().dim(),
            NodeState::UpstreamFailed | NodeState::Cancelled => plain.clone().yellow(),
        };
        let id = pad_str(id, width, Alignment::Left, None);
        let state = colour.apply_to(format!("{:states$}", node.state()));
        let time = node.started_at().map_or(String::new(), |_| Rounded(node.elapsed()).to_string());
        let row = format!("{id}  {state}  {time:>7}  {}", one_line(node.remarks().join(", ")));
        lines.push(row.trim_end().to_owned());
    }
    if report.nodes().len() > nodes.len() {
        let more = counted(report.nodes().len() - nodes.len(), "more node");
        lines.push(format!("and {more}, which `--json` lists"));
    }
    let path = report.critical_path();
    if path.nodes().len() > 1 {
        lines.push(format!("critical path: {}", one_line(path)));
    }
    let verdict = match report.is_ok() {
        true => plain.green().bold().apply_to("succeeded"),
        false => plain.red().bold().apply_to("did not succeed"),
    };
    let (id, elapsed) = (one_line(report.run_id()), Rounded(report.elapsed()));
    lines.push(format!("run {id} {verdict} in {elapsed}"));
    lines.join("\n")
}
