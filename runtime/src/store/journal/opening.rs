//! Opening a session: claiming its run, and what is known of its nodes from the start.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use rusqlite::Connection;

use super::basis::Judging;
use super::error::{Cause, Result};
use super::node_plan::NodePlan;
use super::notice;
use super::recipe::{Kept, Outcome, Stamp};
use super::sql::choice::{Flags, Resume};
use super::sql::file::Access;
use super::sql::format1;
use super::sql::row::ago;
use super::sql::runs::{self, Claims, Differences, NodeRow, Resumed};
use super::sql::wait::Wait;
use super::sql::writer::{self, Writer};
use crate::graph::{Plan, Settings};
use crate::model::name::NodeIndex;
use crate::model::policy::Caching;
use crate::model::value::Value;
use crate::op::SharedMap;
use crate::store::files::Files;

use super::session::{Progress, Session, SessionNode};

/// A run whose future was just dropped takes a moment to give up its claim.
const CLAIM_TRIES: u32 = 50;
const CLAIM_PAUSE: Duration = Duration::from_millis(5);

/// What a session is opened with.
pub(crate) struct Opening {
    pub(crate) path: PathBuf,
    pub(crate) resume: Option<Resume>,
    /// The nodes whose results are accepted in spite of changed code or files.
    pub(crate) reuse: Vec<String>,
    /// The nodes whose stored results are ignored.
    pub(crate) rerun: Vec<String>,
    /// To be recorded, if the run is from the command line.
    pub(crate) flags: Option<Flags>,
    /// It works on a copy of the file, which is then forgotten.
    pub(crate) is_dry_run: bool,
    /// Its ops run on other machines.
    pub(crate) is_remote: bool,
    /// For a child: the session and the node of its parent.
    pub(crate) parent: Option<(Arc<Session>, NodeIndex)>,
    /// For a new run.
    pub(crate) run_id: String,
    pub(crate) plan: Arc<Plan>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) map: Arc<SharedMap>,
    pub(crate) wants_ranks: bool,
}

/// What claiming a run has found.
struct Entered {
    row: i64,
    resumed: Option<Resumed>,
    rows: Vec<(NodeRow, bool)>,
    differences: Differences,
}

impl Opening {
    /// A cleanup that has released its lease is not run again for an edit.
    fn judging(&self, node: NodeIndex, plan: &NodePlan) -> Judging {
        let is_named = self.reuse.iter().any(|name| name == self.plan.graph.name(node));
        let of_parent = self.parent().map_or(Judging::Strictly, |parent| parent.judging);
        if is_named || plan.is_releasing { Judging::Leniently } else { of_parent }
    }

    fn made_after(&self, node: NodeIndex) -> i64 {
        let own = match self.plan.graph.node(node).options().policy.cache {
            _ if self.rerun.iter().any(|name| name == self.plan.graph.name(node)) => i64::MAX,
            Caching::For(age) => ago(age),
            _ => 0,
        };
        own.max(self.parent().map_or(0, |parent| parent.made_after))
    }

    fn parent(&self) -> Option<&SessionNode> {
        self.parent.as_ref().map(|(session, node)| session.node(*node))
    }

    fn enter(&self, sql: &Connection, claims: &Claims<'_>, plans: &[NodePlan]) -> Result<Entered> {
        let graph = &self.plan.graph;
        let root = self.parent.as_ref().map(|(parent, _)| parent.root);
        let which = match root {
            Some(_) => runs::row_of(sql, &self.run_id)?.map(|_| Resume::Id(self.run_id.clone())),
            None => self.resume.clone(),
        };
        let resumed = which
            .map(|which| runs::resume(sql, claims, &which, &graph.names))
            .transpose()?
            .flatten();
        let row = match &resumed {
            Some(run) => run.row,
            None => runs::begin(sql, claims, &self.run_id, root)?,
        };
        self.flags.iter().try_for_each(|flags| runs::set_flags(sql, row, flags))?;
        runs::set_remote(sql, row, self.is_remote)?;
        let (rows, differences) = runs::nodes(sql, row, &graph.names)?;
        let is_migrated = format1::is_migrated(sql)?;
        let ended_unrecorded = resumed.as_ref().is_some_and(|run| run.ended_unrecorded);
        let leases = self.plan.topology.leases();
        let rows = graph.ids().zip(plans).zip(rows).map(|((node, plan), mut row)| {
            if let (true, Some(recipe)) = (ended_unrecorded && leases[node.index()], &row.recipe) {
                row.releases = recipe.taking + 1;
                runs::set_releases(sql, row.id, row.releases)?;
            }
            let takes_format1 = is_migrated
                && !plan.always_runs()
                && format1::take_on(
                    sql,
                    &plan.recipe.method,
                    plan.reach(),
                    self.judging(node, plan),
                )?;
            Ok((row, takes_format1))
        });
        Ok(Entered { row, rows: rows.collect::<Result<_>>()?, resumed, differences })
    }

    pub(super) fn open(&self, wait: &Wait) -> Result<Session> {
        let plan = &self.plan;
        let plans =
            Vec::from_iter(plan.graph.ids().map(|node| NodePlan::of(plan, &self.settings, node)));
        let access = if self.resume.as_ref().is_some_and(Resume::needs_a_run) {
            Access::Write
        } else {
            Access::Create
        };
        let mut tries = 1..CLAIM_TRIES;
        let (writer, entered) = loop {
            let enter = |sql: &Connection, claims: &Claims<'_>| {
                self.enter(sql, claims, &plans).map(|entered| (entered.row, entered))
            };
            let entered = match self.is_dry_run {
                true => Writer::enter_copy(&self.path, access, enter),
                false => Writer::enter(&self.path, access, wait, enter),
            };
            match entered {
                Err(Cause::Claimed(_)) if tries.next().is_some() => thread::sleep(CLAIM_PAUSE),
                entered => break entered?,
            }
        };
        if let Some(resumed) = &entered.resumed {
            let changes = plans.iter().zip(&entered.rows).zip(plan.graph.names.iter());
            let changes = changes.filter_map(|((plan, (row, _)), name)| {
                Some((name, plan.recipe.method_change_from(row.recipe.as_ref()?)?))
            });
            let unaccepted =
                changes.filter(|(name, _)| !self.reuse.iter().any(|reused| reused == name));
            notice::resuming(resumed, &entered.differences, unaccepted);
        }
        let leases = plan.topology.leases();
        let nodes = plan.graph.ids().zip(plans).zip(entered.rows);
        let nodes = nodes.map(|((node, plan), (latest, takes_format1))| SessionNode {
            row: latest.id,
            judging: self.judging(node, &plan),
            made_after: self.made_after(node),
            is_lease: leases[node.index()],
            takes_format1: takes_format1 && self.made_after(node) == 0,
            progress: Mutex::new(Progress { latest, ..Progress::default() }),
            pass: Mutex::default(),
            plan,
        });
        let (parent, is_resumed) =
            (self.parent.as_ref().map(|(parent, _)| parent), entered.resumed.is_some());
        let mut session = Session {
            path: self.path.clone(),
            run_id: entered.resumed.map_or_else(|| self.run_id.clone(), |run| run.id),
            run: entered.row,
            root: parent.map_or(entered.row, |parent| parent.root),
            plan: Arc::clone(plan),
            map: Arc::clone(&self.map),
            writer,
            gate: writer::gate(&self.path),
            subscriber: tracing::dispatcher::get_default(Clone::clone),
            files: parent.map_or_else(
                || Arc::new(Files::new(self.is_remote)),
                |parent| Arc::clone(&parent.files),
            ),
            ranks: None,
            resources: OnceLock::new(),
            lacks_forecast: Mutex::new(is_resumed),
            has_leases: leases.contains(&true),
            is_hurried: Arc::default(),
            nodes: nodes.collect(),
        };
        plan.provided.iter().for_each(|(&node, value)| session.note_provided(node, value));
        session.ranks = self.wants_ranks.then(|| session.recorded_ranks(wait)).flatten();
        Ok(session)
    }
}

impl Session {
    /// A provided node never runs, so it counts as the same execution wherever it has the same value.
    fn note_provided(&self, id: NodeIndex, value: &Value) {
        let content = self.inspect(id, value).comparable();
        let from_content =
            content.and_then(|content| Some(i64::from_le_bytes(*content.hash.first_chunk()?)));
        let outcome =
            Outcome::new(from_content.map_or_else(Stamp::fresh, Stamp), content, Kept::Nothing);
        self.node(id).progress().outcome = Some(outcome);
    }

    /// A node that has no recorded duration counts as average, and one that has a result as done.
    fn recorded_ranks(&self, wait: &Wait) -> Option<Arc<[u64]>> {
        let recorded = self.writer.read(wait, runs::durations).ok()?;
        let graph = &self.plan.graph;
        let known = graph.names.iter().filter_map(|name| recorded.get(name));
        let total = known.clone().fold(Duration::ZERO, |sum, took| sum.saturating_add(*took));
        let average = total.checked_div(known.count().try_into().ok()?)?;
        Some(self.plan.topology.ranks(|id| {
            let node = self.node(id);
            let is_done = node.progress().latest.result.is_some() && node.plan.storage.is_ok();
            if is_done {
                Duration::ZERO
            } else {
                recorded.get(graph.name(id)).copied().unwrap_or(average)
            }
        }))
    }
}
