//! What a run leaves behind: its report, its outputs, or an error.

mod critical;
mod error;
mod node;
mod run;
mod summary;

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use critical::CriticalPath;
pub use error::{Error, ErrorKind};
pub use node::NodeReport;
pub use run::Run;

use crate::engine::Ended;
use crate::graph::{Graph, Node, Plan, Target};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::pool::Costs;
use crate::model::record::{FailedItem, ItemCounts, NodeState, Origin, Record, Stop};
use crate::model::rerun::RerunReason;
use crate::model::text::quoted_list;
use crate::model::time::Time;
use crate::model::value::{Type, Value};
use crate::op::{Op, SharedMap};

/// All that a host knows at the end of a run.
pub(crate) struct Facts {
    pub(crate) run_id: String,
    pub(crate) plan: Arc<Plan>,
    pub(crate) started_at: Time,
    pub(crate) ended_at: Time,
    pub(crate) stopped_by: Option<Stop>,
    /// Per node.
    pub(crate) records: Vec<Record>,
    /// Those that are kept.
    pub(crate) outputs: BTreeMap<NodeIndex, Value>,
    /// For each node that did not succeed.
    pub(crate) failures: BTreeMap<NodeIndex, Failure>,
    pub(crate) items: BTreeMap<NodeIndex, ItemCounts>,
    /// For each output that was not computed.
    pub(crate) origins: BTreeMap<NodeIndex, Origin>,
    /// Why a stored result was not used.
    pub(crate) reruns: BTreeMap<NodeIndex, RerunReason>,
    pub(crate) failed_items: BTreeMap<NodeIndex, Vec<FailedItem>>,
    pub(crate) spent: BTreeMap<NodeIndex, Costs>,
    pub(crate) map: Arc<SharedMap>,
}

impl Facts {
    pub(crate) fn new(
        run_id: String,
        plan: Arc<Plan>,
        map: Arc<SharedMap>,
        time: Range<Time>,
        ended: Ended<Value>,
    ) -> Facts {
        let (failures, failed_items) =
            (ended.failures(&|node| plan.graph.name(node)), ended.failed_items());
        let Ended { stopped_by, records, outputs, origins, items, spent, .. } = ended;
        let (started_at, ended_at, reruns) = (time.start, time.end, BTreeMap::new());
        Facts {
            run_id,
            plan,
            started_at,
            ended_at,
            stopped_by,
            records,
            outputs,
            failures,
            items,
            origins,
            reruns,
            failed_items,
            spent,
            map,
        }
    }
}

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
pub struct Report(Arc<(Facts, OnceLock<Vec<NodeReport>>)>);

impl Report {
    pub(crate) fn new(facts: Facts) -> Report {
        Report(Arc::new((facts, OnceLock::new())))
    }

    pub(crate) fn facts(&self) -> &Facts {
        &self.0.0
    }

    pub(crate) fn graph(&self) -> &Arc<Graph> {
        &self.facts().plan.graph
    }

    pub(crate) fn state(&self, node: NodeIndex) -> NodeState {
        self.facts().records[node.index()].state
    }

    /// What the caller of the run gets.
    pub(crate) fn into_result(self) -> Result<Run, Error> {
        if self.is_ok() { Ok(Run(self)) } else { Err(Error::of_run(self)) }
    }

    /// The id of the run.
    pub fn run_id(&self) -> &str {
        &self.facts().run_id
    }

    /// Whether every node succeeded, was skipped, or was stopped as no longer needed.
    pub fn is_ok(&self) -> bool {
        self.facts().records.iter().all(|record| record.state.is_ok())
    }

    /// How long the run took.
    pub fn elapsed(&self) -> Duration {
        self.facts().ended_at.since(self.facts().started_at)
    }

    /// Every node that was part of the run.
    pub fn nodes(&self) -> &[NodeReport] {
        self.0.1.get_or_init(|| {
            self.graph().ids().map(|node| NodeReport::new(self.facts(), node)).collect()
        })
    }

    /// What all attempts together have cost in `unit`: what they said with
    /// [`Context::spent`](crate::Context::spent), or else their estimates. Reused results cost nothing.
    pub fn spent(&self, unit: &str) -> f64 {
        self.facts().spent.values().fold(0.0, |sum, costs| sum + costs.of(unit))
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

    /// The output of an op.
    ///
    /// # Errors
    ///
    /// If the op was not part of the run, did not succeed, or its output was not kept; or if a
    /// pipeline file used it twice, and neither node has the op's own name.
    pub fn output<O: Op>(&self) -> Result<&O::Output, Error> {
        self.output_at(self.node_of::<O>()?)
    }

    /// Like [`Report::output`], for an output that is to outlive the report.
    ///
    /// # Errors
    ///
    /// As for [`Report::output`].
    pub fn output_arc<O: Op>(&self) -> Result<Arc<O::Output>, Error> {
        let node = self.node_of::<O>()?;
        let output = Arc::clone(self.value_at(node)?);
        output.downcast().map_err(|_| self.mismatch::<O::Output>(node))
    }

    fn node_of<O: Op>(&self) -> Result<NodeIndex, Error> {
        let (graph, name) = (self.graph(), O::link().name);
        let nodes: Vec<NodeIndex> = graph.nodes_of(O::link()).collect();
        match (&nodes[..], nodes.iter().find(|&&node| graph.name(node) == name)) {
            ([], _) => Err(Error::no_output(format!("`{name}` was not part of this run"))),
            ([node], _) | (_, Some(node)) => Ok(*node),
            _ => Err(Error::no_output(format!(
                "`{name}` ran as {}; pick one with `output_of`",
                quoted_list(nodes.iter().map(|&node| graph.name(node)))
            ))),
        }
    }

    /// The output of the node with this id.
    ///
    /// # Errors
    ///
    /// As for [`Report::output`], and if the output is not a `T`.
    pub fn output_of<T: 'static>(&self, id: &str) -> Result<&T, Error> {
        let nodes = self.graph().resolve(&Target::Name(id.to_owned()));
        self.output_at(nodes.map_err(|problem| Error::no_output(problem.to_string()))?[0])
    }

    /// The output of a node that a [`Builder`](crate::builder::Builder) made.
    ///
    /// # Errors
    ///
    /// As for [`Report::output`].
    pub fn node_output<T: 'static>(&self, node: Node<T>) -> Result<&T, Error> {
        let plan = &self.facts().plan;
        match (node.tag == plan.whole.tag).then(|| plan.selected(node.id)).flatten() {
            Some(node) => self.output_at(node),
            None => Err(Error::no_output("the node was not part of this run".to_owned())),
        }
    }

    /// The value under `key` in the map that the ops shared, if there is one and it is a `T`.
    pub fn shared<T: Send + Sync + 'static>(&self, key: &str) -> Option<Arc<T>> {
        self.facts().map.get(key)
    }

    fn output_at<T: 'static>(&self, node: NodeIndex) -> Result<&T, Error> {
        self.value_at(node)?.downcast_ref().ok_or_else(|| self.mismatch::<T>(node))
    }

    fn mismatch<T: 'static>(&self, node: NodeIndex) -> Error {
        let (name, ty) = (self.graph().name(node), Type::of::<T>());
        Error::no_output(format!("the output of `{name}` is not a `{ty}`"))
    }

    fn value_at(&self, node: NodeIndex) -> Result<&Value, Error> {
        let (facts, name) = (self.facts(), self.graph().name(node));
        let message = match (facts.outputs.get(&node), facts.failures.get(&node)) {
            (_, Some(failure)) => format!("`{name}` has no output: {failure:#}"),
            (Some(value), _) => return Ok(value),
            (None, None) => format!(
                "the output of `{name}` was dropped once its readers had finished; \
                 make it a target, or ask the workflow to `keep` it"
            ),
        };
        Err(Error::no_output(message))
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
