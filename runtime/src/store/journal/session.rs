//! The journal of one run: what it knows of each node, and how results go in.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Semaphore;

use super::error::{JournalError, Result};
use super::file::{Access, Database};
use super::nature::Nature;
use super::notice::ResumeNotice;
use super::recipe::{
    Extent, Fingerprint, Flaw, Hash, Ingredient, Kept, Recipe, Role, Stamp, StoredResult, bytes_of,
    item_key,
};
use super::rows::{self, MAX_ITEMS, NodeRow, Resume};
use super::values;
use super::writer::Writer;
use super::writes::Write;
use crate::encoding::codec;
use crate::graph::{Plan, Settings};
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::model::sync::lock;
use crate::model::value::Value;
use crate::op::{SharedMap, Use};

/// How many recalls and commits may take a thread at once.
const THREADS: usize = 16;

/// Its methods block, unless they say otherwise.
pub(crate) struct Session {
    pub(super) path: PathBuf,
    run_id: String,
    pub(super) run: i64,
    pub(super) plan: Arc<Plan>,
    pub(super) map: Arc<SharedMap>,
    pub(super) writer: Writer,
    pub(super) threads: Semaphore,
    /// Per node, whether a cleanup takes its output.
    pub(super) leases: Vec<bool>,
    pub(super) has_leases: bool,
    nodes: Vec<Node>,
}

pub(super) struct Node {
    pub(super) row: i64,
    pub(super) nature: Nature,
    /// Taken under the run's lock, so never held for long.
    slot: Mutex<Slot>,
}

#[derive(Default)]
pub(super) struct Slot {
    /// As in the file: from an earlier sitting, until the node starts in this one.
    pub(super) recipe: Option<Recipe>,
    pub(super) made: Option<StoredResult>,
    /// The forecast has decided that the node is reused, with this value if one is needed.
    pub(super) promised: Option<Option<Value>>,
    pub(super) ended: Option<NodeState>,
    /// For a fan-out with a context, what the keys of its items are made from.
    pub(super) identities: Vec<Option<u128>>,
    pub(super) fan: Option<Fan>,
}

/// A fan-out under way whose items are stored.
pub(super) struct Fan {
    /// The key of its items' recipe.
    pub(super) key: Hash,
    pub(super) elements: Vec<Hash>,
    pub(super) reused: usize,
    pub(super) saved: usize,
    pub(super) has_unencodable: bool,
}

impl Node {
    pub(super) fn slot(&self) -> MutexGuard<'_, Slot> {
        lock(&self.slot)
    }
}

impl Session {
    /// Claims a run: the one to `resume`, else a new one of the id `new_id`.
    pub(crate) fn open(
        path: PathBuf,
        resume: Option<Resume>,
        new_id: String,
        plan: Arc<Plan>,
        settings: &Settings,
        map: Arc<SharedMap>,
    ) -> std::result::Result<Session, JournalError> {
        let open = || -> Result<Session> {
            let resumes = resume.is_some();
            let access = if resumes { Access::Write } else { Access::Create };
            let database = Database::open(&path, access)?;
            let run = match resume {
                Some(which) => rows::resume_run(&database, which, &plan.graph.names)?,
                None => rows::begin_run(&database, new_id)?,
            };
            let notice = resumes
                .then(|| ResumeNotice::read(&database.sql, run.row, &plan.graph))
                .transpose()?;
            let rows = rows::nodes(&database, run.row, plan.graph.names.iter())?;
            let nodes = plan.graph.ids().zip(rows).map(|(node, NodeRow { row, recipe, made })| {
                let nature = Nature::of(&plan, settings, node);
                let made = plan.provided.get(&node).map(|value| provided(&nature, value)).or(made);
                Node { row, nature, slot: Mutex::new(Slot { recipe, made, ..Slot::default() }) }
            });
            let leases = plan.topology.leases();
            let session = Session {
                path: path.clone(),
                run_id: run.id,
                run: run.row,
                nodes: nodes.collect(),
                writer: Writer::start(database, run.row, run.claim)?,
                threads: Semaphore::new(THREADS),
                has_leases: leases.contains(&true),
                leases,
                plan,
                map,
            };
            if let Some(notice) = notice {
                notice.tell(&session);
            }
            session.forecast()?;
            Ok(session)
        };
        open().map_err(|cause| cause.at(&path))
    }

    /// Does not block.
    pub(crate) fn run_id(&self) -> &str {
        &self.run_id
    }

    /// Ranks for longest-path-first ordering, from recorded durations. A node that has none counts
    /// as average.
    pub(crate) fn ranks(&self) -> Option<Arc<[u64]>> {
        let recorded = self.writer.read(rows::durations).ok()?;
        let graph = &self.plan.graph;
        let known = graph.names.iter().filter_map(|name| recorded.get(name));
        let total = known.clone().fold(Duration::ZERO, |sum, took| sum.saturating_add(*took));
        let average = total.checked_div(known.count().try_into().ok()?)?;
        Some(self.plan.topology.ranks(|node| match self.node(node).slot().promised {
            Some(_) => Duration::ZERO,
            None => recorded.get(graph.name(node)).copied().unwrap_or(average),
        }))
    }

    /// Does not block.
    pub(crate) fn note_restart(&self) {
        self.writer.queue(Write::Restarted);
    }

    /// Closes the file and gives up the claim.
    pub(crate) fn close(&self) {
        self.writer.close();
    }

    pub(super) fn node(&self, node: NodeIndex) -> &Node {
        &self.nodes[node.index()]
    }

    /// The node's recipe, given how each of its deps has ended or will end.
    pub(super) fn recipe(
        &self,
        node: NodeIndex,
        ending: impl Fn(NodeIndex) -> Option<NodeState>,
    ) -> Recipe {
        let graph = &self.plan.graph;
        let inputs = graph.deps.of(node).iter().filter_map(|edge| {
            let role = Role::of(edge.kind)?;
            let print = match ending(edge.node) {
                Some(NodeState::Succeeded) => {
                    self.node(edge.node).slot().made.as_ref().map(|made| made.print(role))
                }
                Some(NodeState::Skipped) => Some(Fingerprint::Skipped),
                _ => None,
            };
            let print = print.unwrap_or_else(|| Fingerprint::Execution(Stamp::fresh()));
            Some(Ingredient { dep: graph.name(edge.node).to_owned(), role, print })
        });
        Recipe { method: self.node(node).nature.method.clone(), inputs: inputs.collect() }
    }

    /// What the node has done with its context that its recipe does not show.
    pub(super) fn hidden_use(&self, id: NodeIndex) -> Option<Flaw> {
        let nature = &self.node(id).nature;
        let did = |what| nature.has_context && self.map.was_used(id, what);
        if did(Use::Write) {
            Some(Flaw::WroteToMap)
        } else if did(Use::Read) {
            Some(Flaw::ReadFromMap)
        } else if nature.cache && did(Use::ReadGiven) {
            Some(Flaw::ReadGiven)
        } else {
            (nature.cache && did(Use::RunId)).then_some(Flaw::ReadRunId)
        }
    }

    /// The content hash of a node's output, if something may compare it.
    pub(super) fn content(&self, node: NodeIndex, output: &Value) -> Option<Hash> {
        let is_read = self
            .plan
            .topology
            .dependants
            .of(node)
            .iter()
            .any(|edge| Role::of(edge.kind) != Some(Role::Order));
        values::content(self.node(node).nature.output.filter(|_| is_read), &**output)
    }

    /// Does not block.
    pub(super) fn save_item(&self, id: NodeIndex, position: usize, value: Vec<u8>) {
        let node = self.node(id);
        let mut slot = node.slot();
        let Some(fan) = slot.fan.as_mut().filter(|_| position <= MAX_ITEMS) else { return };
        let Some(&element) = fan.elements.get(position) else { return };
        fan.saved += 1;
        self.writer.queue(if node.nature.cache {
            self.writer.queue(Write::CachedItems { node: node.row, count: fan.reused + fan.saved });
            let position = self.map.was_used(id, Use::Position).then_some(position);
            let key = item_key(&fan.key, &element, position);
            Write::Cache { key, op: node.nature.op, stamp: Stamp(0), value }
        } else {
            Write::Item { node: node.row, position, element, value }
        });
    }

    pub(super) fn commit(&self, id: NodeIndex, output: &Value, took: Duration) -> Result<()> {
        let node = self.node(id);
        let (recipe, fan) = {
            let mut slot = node.slot();
            (slot.recipe.clone(), slot.fan.take())
        };
        let Some(recipe) = recipe else { return Ok(()) };
        let is_whole_duration = fan.as_ref().is_none_or(|fan| fan.reused == 0);

        let (mut kept, mut value) = match (node.nature.storage, &fan) {
            _ if let Some(flaw) = self.hidden_use(id) => (Kept::Flawed(flaw), None),
            (Err(_), _) => (Kept::Nothing, None),
            (Ok(_), Some(fan)) if fan.reused + fan.saved < fan.elements.len() => {
                let flaw =
                    if fan.has_unencodable { Flaw::ItemsUnencodable } else { Flaw::ItemsFailed };
                (Kept::Flawed(flaw), None)
            }
            (Ok(_), Some(fan)) => {
                (Kept::Items(fan.elements.len()), node.nature.cache.then(|| fan.elements.concat()))
            }
            (Ok(codec), None) => match values::encode(codec, &**output) {
                Ok(bytes) => (Kept::Value, Some(bytes)),
                Err(error) => {
                    tracing::warn!(node = self.plan.graph.name(id), %error, "the output is not stored");
                    (Kept::Flawed(Flaw::Unencodable(error.to_string())), None)
                }
            },
        };
        let content = match (&kept, &value) {
            (Kept::Value, Some(bytes)) => codec::content_hash(bytes).ok(),
            _ => self.content(id, output),
        };
        let stamp = Stamp::fresh();
        if let Some(value) = value.take_if(|_| node.nature.cache) {
            let key = recipe.key(Extent::Node);
            self.writer.queue(Write::Cache { key, op: node.nature.op, stamp, value });
            kept = Kept::Cache;
        }
        let micros = is_whole_duration.then(|| took.as_micros().try_into().unwrap_or(i64::MAX));
        self.record(node, recipe, StoredResult::new(stamp, content, kept), value, micros)
    }

    pub(super) fn record(
        &self,
        node: &Node,
        recipe: Recipe,
        made: StoredResult,
        value: Option<Vec<u8>>,
        micros: Option<i64>,
    ) -> Result<()> {
        let (node_row, recipe_bytes) = (node.row, bytes_of(&recipe));
        self.writer.queue(Write::Succeeded {
            node: node_row,
            recipe: recipe_bytes,
            made: bytes_of(&made),
            value,
            micros,
        });
        self.writer.flush()?;
        let mut slot = node.slot();
        (slot.recipe, slot.made) = (Some(recipe), Some(made));
        Ok(())
    }
}

/// A provided node never runs, so it counts as the same execution wherever it has the same value.
fn provided(nature: &Nature, value: &Value) -> StoredResult {
    let content = values::content(nature.output, &**value);
    let from_content = content.and_then(|hash| Some(i64::from_le_bytes(*hash.first_chunk()?)));
    StoredResult::new(from_content.map_or_else(Stamp::fresh, Stamp), content, Kept::Nothing)
}
