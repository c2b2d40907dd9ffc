//! The order in which nodes are listed. A reader starts before its stream has an item, so the order
//! of starts alone would put it above the stages that feed it.

use std::time::Duration;

use crate::graph::Graph;
use crate::model::name::NodeIndex;
use crate::report::Report;

/// Per node, its moment or that of a later dep, and the length of its longest chain of deps.
/// Sorted by that, no node comes before a dep of it.
pub(crate) fn places(
    graph: &Graph,
    moment: impl Fn(NodeIndex) -> Duration,
) -> Vec<(Duration, usize)> {
    let mut places = vec![(Duration::ZERO, 0); graph.len()];
    for node in graph.deps.sorted().into_iter().rev() {
        let deps = graph.deps.of(node).iter().map(|edge| places[edge.node.index()]);
        places[node.index()] = deps.fold((moment(node), 0), |(at, depth), (dep_at, dep_depth)| {
            (at.max(dep_at), depth.max(dep_depth + 1))
        });
    }
    places
}

/// The [`places`] of a finished run's nodes, by their starts.
pub(crate) fn places_by_start(report: &Report) -> Vec<(Duration, usize)> {
    places(report.graph(), |node| {
        let node = &report.nodes()[node.index()];
        node.started_at().unwrap_or(node.settled_at())
    })
}
