//! Makes the diagram of a workflow, or of a run.

use std::collections::BTreeSet;

use super::diagram::{Diagram, DrawnNode, Edge};
use crate::graph::{Graph, Plan};
use crate::model::duration::Rounded;
use crate::model::edges::EdgeKind;
use crate::model::name::NodeIndex;
use crate::model::record::Origin;
use crate::model::text::counted;
use crate::report::{NodeReport, Report};

impl Report {
    /// The graph of the run, to be drawn in the colours of its outcomes. The SVG also marks the
    /// critical path.
    pub fn diagram(&self) -> Diagram {
        let mut diagram = Diagram::of(&self.facts().plan);
        for (node, report) in diagram.nodes.iter_mut().zip(self.nodes()) {
            (node.state, node.note) = (Some(report.state()), outcome(report));
        }
        let mut before = vec![None; diagram.nodes.len()];
        let mut last = None;
        for node in self.critical_nodes() {
            diagram.nodes[node.index()].critical = true;
            before[node.index()] = last.replace(node.index());
        }
        for edge in &mut diagram.edges {
            edge.critical = before[edge.to] == Some(edge.from);
        }
        diagram
    }
}

impl Diagram {
    pub(crate) fn of(Plan { graph, topology, .. }: &Plan) -> Diagram {
        let mut diagram = Diagram { nodes: Vec::new(), edges: Vec::new() };
        for node in graph.ids() {
            let mut deps = graph.deps.of(node).to_vec();
            diagram.nodes.push(DrawnNode {
                id: graph.name(node).to_owned(),
                note: options(graph, node),
                fans_out: deps.iter().any(|dep| dep.kind == EdgeKind::Each),
                state: None,
                critical: false,
            });
            let streams = topology.deps.of(node).iter().filter(|edge| edge.streams);
            let streams = BTreeSet::from_iter(streams.map(|edge| edge.node));
            deps.sort_by_key(|dep| (dep.node, precedence(dep.kind)));
            deps.dedup_by_key(|dep| dep.node);
            diagram.edges.extend(deps.iter().map(|dep| Edge {
                from: dep.node.index(),
                to: node.index(),
                kind: dep.kind,
                streams: streams.contains(&dep.node),
                critical: false,
            }));
        }
        diagram
    }
}

/// Where a dep plays several parts, the one that says most about when the node runs is drawn.
fn precedence(kind: EdgeKind) -> u8 {
    match kind {
        EdgeKind::Each
        | EdgeKind::Gather
        | EdgeKind::Reader
        | EdgeKind::When
        | EdgeKind::Unless => 0,
        EdgeKind::Value => 1,
        EdgeKind::Optional => 2,
        EdgeKind::Outcome => 3,
        EdgeKind::Order => 4,
    }
}

fn options(graph: &Graph, node: NodeIndex) -> String {
    let (options, op) = (graph.node(node).options(), graph.node(node).op());
    let policy = &options.policy;
    let notes = [
        op.map(|op| op.link.name).filter(|&op| op != graph.name(node)).map(|op| format!("op {op}")),
        policy.stream.then(|| "stream".to_owned()),
        policy.batch.map(|size| format!("batch {size}")),
        policy.always.then(|| "always".to_owned()),
        (!policy.pool.is_empty()).then(|| format!("pool {}", policy.pool.join(" + "))),
        (policy.retries > 0).then(|| format!("retries {}", policy.retries)),
        options.policy.cache.is_on().then(|| "cache".to_owned()),
    ];
    notes.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// In words, so that the picture does not rely on colour alone.
fn outcome(node: &NodeReport) -> String {
    let how = match node.origin() {
        Some(Origin::Computed) => Rounded(node.elapsed()).to_string(),
        Some(origin) => origin.to_string(),
        None => node.state().as_str().replace('_', " "),
    };
    match node.items() {
        Some(items) if items.failed > 0 => {
            format!("{how}, {} of {} failed", items.failed, items.total)
        }
        Some(items) => format!("{how}, {}", counted(items.total, "item")),
        None => how,
    }
}
