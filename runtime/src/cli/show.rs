//! The `show` command.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use super::output::{self, Status};
use crate::encoding::codec::json::quoted;
use crate::store::journal::JournalFailure;
use crate::store::journal::show::StoredNode;
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
pub(super) struct ShowArgs {
    /// The node whose stored output to print, as JSON: a line for each item if it fans out
    #[arg(value_name = "NODE")]
    node: String,

    /// The journal to read [default: the workflow's own]
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,

    /// Look at this run [default: the latest that has the node]
    #[arg(long, value_name = "RUN_ID")]
    run: Option<String>,

    /// Print only the item at this position, from 0
    #[arg(long, value_name = "N")]
    item: Option<usize>,

    /// Print the items that failed, with their elements and errors
    #[arg(long, conflicts_with = "item")]
    failed: bool,
}

pub(super) fn show(workflow: &Workflow, args: &ShowArgs) -> Status {
    let Some(path) = args.journal.as_deref().or(workflow.journal_path()) else {
        return output::no_journal();
    };
    let (mut out, mut written) = (BufWriter::new(io::stdout().lock()), Ok(()));
    let mut print = |line: String| {
        written = writeln!(out, "{line}");
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let read =
        StoredNode::open(path, args.run.as_deref(), &args.node).and_then(|node| match args.item {
            Some(position) => node.item(position).map(|line| _ = print(line)),
            None if args.failed => node.failures(|failure| print(json(&failure))),
            None => node.lines(print),
        });
    let status = output::status_after(written.and_then(|()| out.flush()));
    read.map_or_else(|cause| output::journal_failed(&cause.at(path)), |()| status)
}

pub(super) fn json(
    JournalFailure { position, element, attempts, error }: &JournalFailure,
) -> String {
    let position = position.map_or("null".to_owned(), |position| position.to_string());
    let (element, error) = (element.as_deref().unwrap_or("null"), quoted(error));
    format!(
        r#"{{"position":{position},"element":{element},"attempts":{attempts},"error":{error}}}"#
    )
}
