//! The table at the end of a run.

use std::cmp::Reverse;
use std::fmt::Display;

use console::{Alignment, Style, measure_text_width, pad_str, style};

use super::board::{brief, one_line};
use crate::model::duration::Rounded;
use crate::model::record::NodeState;
use crate::model::text::counted;
use crate::observe::order::places_by_start;
use crate::report::{NodeReport, Report};

/// Of a larger run, the table has the failed nodes and then the slowest. `--json` has them all.
const MAX_ROWS: usize = 40;
const TOLERANT_NODES_SHOWN: usize = 10;
const FAILED_ITEMS_SHOWN: usize = 3;

/// A row per node in the order in which they started, and a line on the whole run.
pub(super) fn closing_table(report: &Report, held_up: Option<String>) -> String {
    let mut nodes = Vec::from_iter(report.nodes().iter().zip(places_by_start(report)));
    if nodes.len() > MAX_ROWS {
        nodes.sort_by_key(|(node, _)| (node.state() != NodeState::Failed, Reverse(node.elapsed())));
        nodes.truncate(MAX_ROWS);
    }
    nodes.sort_by_key(|&(_, place)| place);
    let shown = nodes.len();
    let (ids, nodes): (Vec<String>, Vec<&NodeReport>) =
        nodes.into_iter().flat_map(|(node, _)| node.rows()).unzip();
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
    if report.nodes().len() > shown {
        let more = counted(report.nodes().len() - shown, "more node");
        lines.push(format!("and {more}, which `--json` lists"));
    }
    let path = report.critical_path();
    if path.nodes().len() > 1 {
        lines.push(format!("critical path: {}", one_line(path)));
    }
    lines.extend(held_up);
    lines.extend(report.facts().usage.lines());
    lines.extend(tolerated(report));
    let verdict = match report.is_ok() {
        true => plain.green().bold().apply_to("succeeded"),
        false => plain.red().bold().apply_to("did not succeed"),
    };
    let (id, elapsed) = (one_line(report.run_id()), Rounded(report.elapsed()));
    let but = match report.tolerated_items() {
        0 => String::new(),
        failed => format!(", with {}", style(counted(failed, "failed item")).yellow().for_stderr()),
    };
    lines.push(format!("run {id} {verdict} in {elapsed}{but}"));
    lines.join("\n")
}

/// `  item 3 ("a.txt"): no such file`
pub(in crate::cli) fn failed_item(
    position: Option<usize>,
    element: Option<&str>,
    error: impl Display,
) -> String {
    let position = position.map(|position| format!(" {position}")).unwrap_or_default();
    let element =
        element.map(|it| format!(" ({})", console::truncate_str(&one_line(it), 60, "..")));
    format!("  item{position}{}: {}", element.unwrap_or_default(), brief(error))
}

/// The first failed items of the nodes that did not fail by them. The run's error has those of the others.
fn tolerated(report: &Report) -> Vec<String> {
    let nodes = report.nodes().iter().filter(|node| node.state() != NodeState::Failed);
    let mut lines = Vec::new();
    for node in nodes.filter(|node| !node.failed_items().is_empty()).take(TOLERANT_NODES_SHOWN) {
        let failed = node.items().map_or(0, |items| items.failed);
        lines.push(format!(
            "{} tolerated {}:",
            one_line(node.id()),
            counted(failed, "failed item")
        ));
        let shown = node.failed_items().iter().take(FAILED_ITEMS_SHOWN);
        lines.extend(
            shown.map(|item| {
                failed_item(Some(item.position), item.element.as_deref(), &item.failure)
            }),
        );
        if failed > FAILED_ITEMS_SHOWN {
            let (more, id) = (failed - FAILED_ITEMS_SHOWN, one_line(node.id()));
            lines.push(format!(
                "  and {more} more; `--json` has the first 100, and with a journal `show {id} --failed` has all"
            ));
        }
    }
    lines
}
