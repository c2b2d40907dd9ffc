//! The report of a whole run.

use std::fmt::{self, Debug};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::facts::Facts;
use super::node::{ChildReport, Children, NodeReport};
use crate::graph::Graph;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;

const CHILDREN_KEPT: usize = 100;

/// How each node of a run ended, and the outputs that were kept. Cheap to clone.
///
/// `Display` gives a table with a line per node.
///
/// ```
/// use opweave::{NodeState, Workflow, op};
///
/// #[op]
/// async fn fetch() -> Result<u32, &'static str> {
///     Err("no route")
/// }
///
/// #[op(deps = [fetch])]
/// async fn publish() {}
///
/// # #[tokio::main] async fn main() {
/// let error = Workflow::of::<publish>().run().await.unwrap_err();
/// let report = error.report().expect("the run began");
/// assert_eq!(report.node("publish").unwrap().state(), NodeState::UpstreamFailed);
/// for (id, failure) in report.failures() {
///     assert_eq!(format!("{id}: {failure}"), "fetch: no route");
/// }
/// # }
/// ```
#[derive(Clone)]
pub struct Report(Arc<Contents>);

struct Contents {
    facts: Facts,
    is_ok: bool,
    nodes: OnceLock<Vec<NodeReport>>,
}

impl Report {
    pub(crate) fn new(facts: Facts) -> Report {
        let is_ok = facts.records.iter().all(|record| record.state.is_ok());
        Report(Arc::new(Contents { facts, is_ok, nodes: OnceLock::new() }))
    }

    pub(crate) fn facts(&self) -> &Facts {
        &self.0.facts
    }

    pub(crate) fn graph(&self) -> &Arc<Graph> {
        &self.facts().plan.graph
    }

    pub(crate) fn state(&self, node: NodeIndex) -> NodeState {
        self.facts().records[node.index()].state
    }

    /// The id of the run.
    pub fn run_id(&self) -> &str {
        &self.facts().run_id
    }

    /// Whether every node succeeded, was skipped, or was stopped as no longer needed.
    pub fn is_ok(&self) -> bool {
        self.0.is_ok
    }

    /// How long the run took.
    pub fn elapsed(&self) -> Duration {
        self.facts().ended_at.since(self.facts().started_at)
    }

    /// Every node that was part of the run.
    pub fn nodes(&self) -> &[NodeReport] {
        self.0
            .nodes
            .get_or_init(|| self.graph().ids().map(|node| self.facts().node(node)).collect())
    }

    /// What all attempts together have cost in `unit`: what they said with
    /// [`Context::spent`](crate::Context::spent), or else their estimates. Reused results cost nothing, so after a
    /// resume it is what was spent since.
    pub fn spent(&self, unit: &str) -> f64 {
        self.facts().usage.spent.of(unit)
    }

    /// The node with this id.
    pub fn node(&self, id: &str) -> Option<&NodeReport> {
        self.graph().names.find(id).map(|node| &self.nodes()[node.index()])
    }

    /// The nodes that ran and failed, each with its id.
    pub fn failures(&self) -> impl Iterator<Item = (&str, &Failure)> {
        let failures = self.facts().failures.iter();
        let failed = failures.filter(|&(&node, _)| self.state(node) == NodeState::Failed);
        failed.map(|(&node, failure)| (self.graph().name(node), failure))
    }

    /// The value under `key` in the map that the ops shared, if there is one and it is a `T`.
    pub fn shared<T: Send + Sync + 'static>(&self, key: &str) -> Option<Arc<T>> {
        self.facts().map.get(key)
    }
}

impl Children {
    /// It keeps none of the child's outputs, and only the first few children.
    pub(crate) fn add(&mut self, key: &str, item: Option<usize>, child: &Report) {
        self.count += 1;
        if self.first.len() < CHILDREN_KEPT {
            let (key, run_id) = (key.to_owned(), child.run_id().to_owned());
            self.first.push(ChildReport { key, item, run_id, nodes: child.nodes().to_vec() });
        }
    }
}

impl Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report")
            .field("run_id", &self.run_id())
            .field("nodes", &self.nodes())
            .finish()
    }
}
