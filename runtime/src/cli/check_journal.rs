//! What `check` says about the journal: what a resume would repeat, and which paths are followed.

use crate::graph::Plan;
use crate::model::text::Printable;
use crate::store::journal::advice::{cache_notes, path_notes};
use crate::workflow::Workflow;

/// Whole lines, safe on a terminal.
pub(super) fn notes(workflow: &Workflow, plan: &Plan) -> String {
    let repeats = workflow.repeated_on_resume().unwrap_or_default().into_iter();
    let repeats = repeats.map(|repeat| format!("a resume repeats {repeat}"));
    let paths = path_notes(plan, workflow.settings()).into_iter();
    let paths =
        paths.map(|(node, note)| format!("with a journal, `{}` {note}", plan.graph.name(node)));
    let caches = cache_notes(plan, workflow.settings()).into_iter().map(|(node, cause)| {
        format!(
            "the `cache` of `{}` can never hit in a new run, because {cause}",
            plan.graph.name(node)
        )
    });
    repeats.chain(paths).chain(caches).map(|note| format!("note: {}\n", Printable(note))).collect()
}
