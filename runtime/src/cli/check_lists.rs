//! What `check` says about streams: which lists are held whole, and why.

use crate::graph::Plan;
use crate::model::edges::EdgeKind;
use crate::model::flow::StagePlan;
use crate::model::text::{Name, OneLine};

/// Whole lines, safe on a terminal. Without a source every list is whole, and there is nothing to say.
pub(super) fn notes(plan: &Plan) -> String {
    let flows = &plan.topology.flows;
    let whole = flows.stages.iter().filter(|stage| flows.has_streams() && stage.is_collected);
    let note = |stage: &StagePlan| {
        let note = format!(
            "`{}` is held whole, because {}",
            Name(plan.graph.name(stage.node)),
            why(plan, stage)
        );
        format!("note: {}\n", OneLine(note))
    };
    whole.map(note).collect()
}

fn why(plan: &Plan, stage: &StagePlan) -> String {
    let (topology, name) = (&plan.topology, |node| Name(plan.graph.name(node)));
    if let Some(list) = stage.ties.first().filter(|_| !stage.streams) {
        return format!("it runs over `{}` whole", name(list.dep));
    } else if stage.feeds.is_some() && topology.rules(stage.node).passes_whole {
        return "it has `stream: false`".to_owned();
    }
    let readers = topology.dependants.of(stage.node).iter().filter(|edge| edge.reads_whole());
    let reasons = readers.map(|edge| match (topology.flows.buffered.get(&edge.node), edge.kind) {
        (Some(&dep), _) => {
            format!(
                "`{}` also waits for `{}`, which needs all of the stream first",
                name(edge.node),
                name(dep)
            )
        }
        (None, EdgeKind::Each | EdgeKind::Gather) => {
            format!("`{}` joins it with a whole list", name(edge.node))
        }
        (None, _) => format!("`{}` takes it as one list, and not with a `Reader`", name(edge.node)),
    });
    let kept = topology.kept[stage.node.index()].then(|| "it is an output of the run".to_owned());
    match Vec::from_iter(reasons.chain(kept)) {
        reasons if reasons.is_empty() => {
            "it tells which elements of other whole lists belong together".to_owned()
        }
        reasons => reasons.join(", and "),
    }
}
