//! The journal of one run, and what is known of each of its nodes.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use tokio::sync::Semaphore;
use tracing::Dispatch;

use super::basis::{ChildWork, Judging, Sight, Written};
use super::node_plan::NodePlan;
use super::pass::Pass;
use super::recipe::{Change, Fingerprint, Flaw, Ingredient, Kept, Outcome, Recipe, Role, Stamp};
use super::sql::results::ResultRow;
use super::sql::row::CACHE;
use super::sql::runs::NodeRow;
use super::sql::writer::Writer;
use crate::graph::Plan;
use crate::model::edges::Edge;
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::model::sync::lock;
use crate::model::value::Value;
use crate::op::{SharedMap, Use};
use crate::store::files::Files;
use crate::store::values::{self, Inspected};

/// The store of one run. What it offers is in `api`; its other methods block.
pub(crate) struct Session {
    pub(super) path: PathBuf,
    pub(super) run_id: String,
    pub(super) run: i64,
    /// The row of the run that this one is, or is a part of.
    pub(super) root: i64,
    pub(super) plan: Arc<Plan>,
    pub(super) map: Arc<SharedMap>,
    pub(super) writer: Writer,
    pub(super) gate: Arc<Semaphore>,
    /// The caller's, which other threads would not see.
    pub(super) subscriber: Dispatch,
    pub(super) files: Arc<Files>,
    pub(super) ranks: Option<Arc<[u64]>>,
    /// For `uses`. They are made after the journal is opened, and before any node is recalled.
    pub(super) resources: OnceLock<Arc<[Value]>>,
    pub(super) lacks_forecast: Mutex<bool>,
    pub(super) has_leases: bool,
    pub(super) is_hurried: Arc<AtomicBool>,
    pub(super) nodes: Vec<SessionNode>,
}

pub(super) struct SessionNode {
    pub(super) row: i64,
    pub(super) plan: NodePlan,
    pub(super) judging: Judging,
    /// A result that was made earlier does not count.
    pub(super) made_after: i64,
    pub(super) is_lease: bool,
    /// Whether what format 1 stored for its function stands for today's code.
    pub(super) takes_format1: bool,
    /// Taken under the run's lock, so never held for long.
    pub(super) progress: Mutex<Progress>,
    pub(super) pass: Mutex<Option<Box<Pass>>>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// As in the file: from an earlier sitting, until the node starts or is reused in this one.
    pub(super) latest: NodeRow,
    /// The result that its dependants get, and the paths in its output once they are known.
    pub(super) outcome: Option<Outcome>,
    pub(super) paths: Option<Arc<[PathBuf]>>,
    /// The forecast has decided that the node is reused, with this value if one is needed.
    pub(super) promised: Option<(Arc<Found>, Option<Value>)>,
    /// The forecast has decided that its stream flows again, although nothing has changed for it.
    pub(super) flows_again: bool,
    pub(super) running: Option<Running>,
    /// How many items of the running node have failed.
    pub(super) failed_items: usize,
    /// A copy of what its pass has found to be written, for those who must not wait for the pass.
    pub(super) written: Arc<Written>,
    /// Why an item of the running node could not be stored.
    pub(super) unstored_item: Option<Kept>,
    /// Of a node that does not fan out, once it has succeeded.
    pub(super) children: Arc<ChildWork>,
    pub(super) ended: Option<NodeState>,
}

/// A stored result that stands.
#[derive(Clone)]
pub(super) struct Found {
    pub(super) recipe: Recipe,
    pub(super) row: ResultRow,
    /// It differs from the row in the file.
    pub(super) is_updated: bool,
    /// Under `flatten`, once its output is loaded.
    pub(super) shape: Option<Vec<usize>>,
}

pub(super) struct Running {
    pub(super) sight: Sight,
    /// The result of a fan-out that goes on standing if no item runs, and the content is the same.
    /// For a stream, the result that it repeats.
    pub(super) earlier: Option<ResultRow>,
    /// A reader has succeeded with a part of its stream.
    pub(super) is_relied_on: bool,
}

impl SessionNode {
    pub(super) fn progress(&self) -> MutexGuard<'_, Progress> {
        lock(&self.progress)
    }

    /// Whose its new results are. Runs cannot share a lease, since each would release it.
    pub(super) fn owner(&self) -> i64 {
        if self.is_cached() { CACHE } else { self.row }
    }

    pub(super) fn is_forced(&self) -> bool {
        self.made_after == i64::MAX
    }

    /// What speaks against a result that was made then, if anything.
    pub(super) fn too_old(&self, made: i64) -> Option<Change> {
        (made < self.made_after).then(|| if self.is_forced() { Change::Asked } else { Change::Age })
    }

    pub(super) fn is_cached(&self) -> bool {
        self.plan.cache && !self.is_lease
    }
}

impl Session {
    pub(super) fn node(&self, node: NodeIndex) -> &SessionNode {
        &self.nodes[node.index()]
    }

    /// The node's recipe, given how each of its deps has ended or will end.
    pub(super) fn recipe(
        &self,
        id: NodeIndex,
        taking: u32,
        ending: impl Fn(NodeIndex) -> Option<NodeState>,
    ) -> Recipe {
        let (graph, plan) = (&self.plan.graph, &self.node(id).plan);
        let inputs = self.edges(id).iter().filter_map(|edge| {
            // What a cleanup merely waits for gives it no reason to release a lease twice.
            let role =
                Role::of(edge.kind).filter(|&role| role != Role::Order || !plan.is_releasing)?;
            let print = match (ending(edge.node), &self.node(edge.node).progress().outcome) {
                (Some(NodeState::Skipped), _) => (Fingerprint::Skipped, None),
                // A stream has its stamp from its beginning on, and no content before its end.
                (_, Some(outcome)) if edge.streams => (Fingerprint::Execution(outcome.stamp), None),
                (Some(NodeState::Succeeded), Some(outcome)) if role != Role::Order => {
                    outcome.print()
                }
                (Some(NodeState::Succeeded), Some(outcome)) => {
                    (Fingerprint::Execution(outcome.stamp), None)
                }
                _ => (Fingerprint::Execution(Stamp::fresh()), None),
            };
            Some(Ingredient {
                dep: graph.name(edge.node).to_owned(),
                role,
                print: print.0,
                order: print.1,
            })
        });
        let releases = self.plan.topology.leases_of(id).map(|lease| self.taking(lease)).collect();
        let shapes =
            self.flattens_between(id).map(|node| match &self.node(node).progress().outcome {
                Some(Outcome { shape: Some(shape), .. }) => Fingerprint::Content(*shape),
                outcome => Fingerprint::Execution(
                    outcome.as_ref().map_or_else(Stamp::fresh, |it| it.stamp),
                ),
            });
        Recipe {
            inputs: inputs.collect(),
            taking,
            releases,
            shapes: shapes.collect(),
            ..plan.recipe.clone()
        }
    }

    /// The node's own edges, without those by which a cleanup waits for the users of its leases.
    pub(super) fn edges(&self, id: NodeIndex) -> &[Edge] {
        &self.plan.topology.deps.of(id)[..self.plan.graph.deps.of(id).len()]
    }

    /// The nodes whose shapes say which elements of the node's whole lists belong together.
    pub(super) fn flattens_between(&self, id: NodeIndex) -> impl Iterator<Item = NodeIndex> {
        let between = if self.node(id).plan.streams() {
            &[]
        } else {
            &self.plan.topology.rules(id).between[..]
        };
        between.iter().flatten().copied()
    }

    /// The `taking` of the node's latest recipe.
    pub(super) fn taking(&self, id: NodeIndex) -> u32 {
        self.node(id).progress().latest.recipe.as_ref().map_or(0, |recipe| recipe.taking)
    }

    pub(super) fn ending(&self, id: NodeIndex) -> Option<NodeState> {
        self.node(id).progress().ended
    }

    /// What the node has done with its context that its recipe does not show.
    pub(super) fn hidden_use(&self, id: NodeIndex) -> Option<Flaw> {
        let node = self.node(id);
        let did = |what| node.plan.has_context && self.map.was_used(id, what);
        if did(Use::Write) {
            Some(Flaw::WroteToMap)
        } else if did(Use::Read) {
            Some(Flaw::ReadFromMap)
        } else if did(Use::UnrecordedChild) {
            Some(Flaw::RanChild)
        } else if node.is_cached() && did(Use::ReadGiven) {
            Some(Flaw::ReadGiven)
        } else {
            (node.is_cached() && did(Use::RunId)).then_some(Flaw::ReadRunId)
        }
    }

    /// Hashes a node's output, and remembers the paths in it for the dependants that read it whole.
    pub(super) fn inspect(&self, id: NodeIndex, output: &Value) -> Inspected {
        let def = self.plan.graph.node(id);
        let Some(op) = def.op() else { return Inspected::default() };
        let mut dependants = self.plan.topology.dependants.of(id).iter();
        let is_read_whole =
            dependants.any(|edge| !edge.streams && Role::of(edge.kind) == Some(Role::Value));
        let mut inspected =
            values::inspect(op.output, def.options().policy.store, &**output, is_read_whole);
        self.node(id).progress().paths = Some(std::mem::take(&mut inspected.paths).into());
        inspected
    }
}
