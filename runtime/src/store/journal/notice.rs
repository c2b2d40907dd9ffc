//! What a run says before it resumes, and before it redoes stored work.

use std::fmt::Display;

use super::reason::Reason;
use super::recipe::Change;
use super::sql::row::time;
use super::sql::runs::{Differences, Resumed};
use crate::model::text::{Printable, quoted_list};

/// Which run it is, and how the workflow differs from it.
pub(super) fn resuming<'a>(
    run: &Resumed,
    nodes: &Differences,
    changes: impl Iterator<Item = (&'a str, Change)>,
) {
    let started = humantime::format_rfc3339_seconds(time(run.started));
    tracing::info!("resuming run {}, started {started}", Printable(&run.id));

    // An edit is the usual reason to resume, and `redoing` tells what it costs.
    let changes = changes.filter(|(_, change)| *change != Change::Code);
    let changes = changes.map(|(node, change)| format!("`{node}`: {change}"));
    let lists = [("left out", &nodes.left_out), ("new", &nodes.added)].into_iter();
    let lists = lists.filter(|(_, names)| !names.is_empty());
    let lists = lists.map(|(what, names)| format!("{what}: {}", quoted_list(names)));
    let differences = Vec::from_iter(lists.chain(changes.take(16)));
    if !differences.is_empty() {
        tracing::warn!(
            "the workflow differs from the recorded run ({}); to finish that run as it was, \
             stop, and give the same targets, pipeline file and params",
            Printable(differences.join("; "))
        );
    }
}

/// `what` is the work that had been stored. Nothing is said of work that could never be reused.
pub(super) fn redoing(node: &str, what: impl Display, reason: &Reason) {
    let hint = match reason {
        Reason::Change(Change::Code | Change::File(_)) => {
            format!("; if that changes no result, stop, and add `--reuse {node}`")
        }
        Reason::Change(Change::Asked | Change::Limit) => return,
        Reason::Change(_) | Reason::Unusable(_) => String::new(),
        Reason::NotReusable(_) | Reason::Flaw(_) | Reason::Mutable(_) => return,
    };
    tracing::warn!("{}", Printable(format_args!("`{node}` redoes {what}, because {reason}{hint}")));
}
