//! Listing and pruning the runs of a journal.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rusqlite::Connection;

use super::error::{JournalError, Result};
use super::show::{JournalFailure, StoredNode};
use super::sql::choice::{Flags, Resume, flags_of};
use super::sql::claim::{self, Fate};
use super::sql::file::{self, Access, Readable};
use super::sql::row::{ago, all, record, time};
use super::sql::runs::{self, ITEMS, PASS};
use super::sql::{items, prune};
use super::status::{NodeStatus, RunStatus};
use crate::model::name::Names;
use crate::model::record::Stop;
use crate::model::value::wired;
use crate::op::Op;

/// A journal file, for looking at its runs and pruning them.
///
/// ```no_run
/// use opweave::journal::{Journal, RunStatus};
///
/// let journal = Journal::open("runs.db")?;
/// for run in journal.runs()?.iter().filter(|run| run.status == RunStatus::Failed) {
///     println!("{}: {} of {} nodes are done", run.id, run.done_count, run.node_count);
/// }
/// # Ok::<(), opweave::journal::JournalError>(())
/// ```
///
/// The methods block, and are safe to call while runs use the file. All but
/// [`prune`](Journal::prune) change nothing, and need no permission to write.
#[derive(Debug, Clone)]
pub struct Journal {
    path: PathBuf,
}

/// A run, as its journal knows it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournalRun {
    /// The id to resume it by.
    pub id: String,
    /// Where it stands.
    pub status: RunStatus,
    /// When it first started.
    pub started_at: SystemTime,
    /// When it last wrote to the journal.
    pub updated_at: SystemTime,
    /// How often it was resumed or restarted.
    pub resumes: u32,
    /// The number of its nodes.
    pub node_count: usize,
    /// How many of them have succeeded, were skipped, or were stopped since nothing needed their rest.
    pub done_count: usize,
    /// How many items have failed for good, be they tolerated or not.
    pub failed_count: usize,
    /// Of a run that has failed.
    pub(crate) stopped_by: Option<Stop>,
}

/// A node of a run, as its journal knows it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournalNode {
    /// The node's id.
    pub id: String,
    /// Where it stands.
    pub status: NodeStatus,
    /// If it has succeeded, how long it took when it last did all of its work.
    pub elapsed: Option<Duration>,
    /// The items stored for it, in the run or in the cache.
    pub stored_items: usize,
    /// How many of its items have failed for good.
    pub failed_count: usize,
    /// The first three of those.
    pub failed_items: Vec<JournalFailure>,
}

/// What [`Journal::prune`] removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pruned {
    /// Runs, each with its nodes and items.
    pub runs: usize,
    /// Results of `cache` ops and of their items.
    pub cached: usize,
}

type Public<T> = std::result::Result<T, JournalError>;

impl Journal {
    /// Opens a journal that exists.
    ///
    /// # Errors
    ///
    /// If the file is missing, is not a journal, or has a newer format.
    pub fn open(path: impl AsRef<Path>) -> Public<Self> {
        let journal = Self { path: path.as_ref().to_owned() };
        journal.look(|_| Ok(()))?;
        Ok(journal)
    }

    /// All runs but children, the oldest first.
    pub fn runs(&self) -> Public<Vec<JournalRun>> {
        self.look(|view| view.runs(None))
    }

    /// The run of that id. An unknown id is an error.
    pub fn run(&self, id: &str) -> Public<JournalRun> {
        self.look(|view| {
            let run = runs::find(view.sql, id)?;
            Ok(view.runs(Some(run))?.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)?)
        })
    }

    /// The nodes of the run of that id.
    pub fn nodes(&self, id: &str) -> Public<Vec<JournalNode>> {
        self.look(|view| view.nodes(runs::find(view.sql, id)?))
    }

    /// The stored output of an op in the run of that id, whose node has the op's name. Failed items
    /// come back with the text of their errors.
    ///
    /// # Errors
    ///
    /// If the run has no such node, or that has not succeeded, was not stored or has another type now.
    pub fn output<O: Op>(&self, run_id: &str) -> Public<O::Output> {
        let op = (O::link().describe)();
        let output = StoredNode::open(&self.path, Some(run_id), op.link.name)
            .and_then(|node| node.output(&op));
        Ok(wired(
            output.map_err(|cause| cause.at(&self.path))?.downcast().ok().and_then(Arc::into_inner),
        ))
    }

    /// What the run of that id and its resumes have spent in each pool, or reserved when they were killed.
    #[cfg(feature = "cli")]
    pub(crate) fn spent(&self, id: &str) -> Public<Vec<(String, crate::model::pool::Costs)>> {
        self.look(|view| match view.is_format1 {
            true => Ok(Vec::new()),
            false => super::sql::charges::totals(view.sql, runs::find(view.sql, id)?),
        })
    }

    /// The id of the run that a resume would go on with, and its flags. See [`Resume::choose`].
    pub(crate) fn choose(
        path: &Path,
        which: &Resume,
        names: &Names,
        program: Option<u64>,
    ) -> Public<Option<(String, Option<Flags>)>> {
        let chosen = Readable::open(path).and_then(|file| {
            file.ask(|sql| {
                which
                    .choose(sql, names, program)?
                    .map(|id| Ok((id.clone(), flags_of(sql, runs::find(sql, &id)?)?)))
                    .transpose()
            })
        });
        chosen.map_err(|cause| cause.at(path))
    }

    /// Removes the runs and the cached results that have not been used for `age`, and shrinks the
    /// file. Running runs stay. So does every cached result that was used since the start of a
    /// run that stays and has not succeeded.
    ///
    /// It works in small steps, so it holds up no run and needs little free space.
    pub fn prune(&self, age: Duration) -> Public<Pruned> {
        let limit = ago(age);
        let pruned =
            file::locate(&self.path, Access::Write).and_then(|path| prune::prune(&path, limit));
        pruned.map(|(runs, cached)| Pruned { runs, cached }).map_err(|cause| cause.at(&self.path))
    }

    fn look<T>(&self, query: impl Fn(View<'_>) -> Result<T>) -> Public<T> {
        let answer = file::locate(&self.path, Access::Read).and_then(|path| {
            file::look(&path, |sql, version| {
                query(View { sql, path: &path, is_format1: version == 1 })
            })
        });
        answer.map_err(|cause| cause.at(&self.path))
    }
}

/// One state of the file. Looking does not migrate it.
struct View<'a> {
    sql: &'a Connection,
    path: &'a Path,
    is_format1: bool,
}

impl View<'_> {
    fn runs(&self, only: Option<i64>) -> Result<Vec<JournalRun>> {
        let (holder, fate): (_, fn(&Path, i64) -> Fate) =
            if self.is_format1 { ("id", claim::format1_fate) } else { ("holder", claim::fate) };
        let (failed, is_root) =
            (self.failed_count(), if self.is_format1 { "1" } else { "root IS NULL" });
        let stopped_by = if self.is_format1 { "NULL" } else { "stopped_by" };
        let text = format!(
"SELECT {holder}, name, outcome, started, updated, sittings,
                (SELECT count(*) FROM nodes WHERE run = runs.id AND state != 'left_out'),
                (SELECT count(*) FROM nodes WHERE run = runs.id AND state IN ('succeeded', 'skipped', 'stopped')),
                (SELECT coalesce(sum({failed}), 0) FROM nodes WHERE run = runs.id), {stopped_by}
             FROM runs WHERE id = ?1 OR ?1 IS NULL AND {is_root} ORDER BY id"
        );
        all(self.sql, &text, [only], |row| {
            let outcome: Option<String> = row.get(2)?;
            // Between two attempts of a controller, a run has an outcome and is claimed.
            let status = match row.get::<_, Option<i64>>(0)?.map(|holder| fate(self.path, holder)) {
                Some(Fate::Alive) => RunStatus::Running,
                _ => RunStatus::of_outcome(outcome.as_deref()),
            };
            Ok(JournalRun {
                id: row.get(1)?,
                status,
                started_at: time(row.get(3)?),
                updated_at: time(row.get(4)?),
                resumes: row.get::<_, u32>(5)?.saturating_sub(1),
                node_count: row.get::<_, u32>(6)? as usize,
                done_count: row.get::<_, u32>(7)? as usize,
                failed_count: row.get::<_, u32>(8)? as usize,
                stopped_by: record(row, 9).filter(|_| status == RunStatus::Failed),
            })
        })
    }

    /// Of a row of `nodes`.
    fn failed_count(&self) -> String {
        if self.is_format1 {
            return "0".to_owned();
        }
        format!(
            "(SELECT count(*) FROM failures WHERE id >= {PASS} << 32 AND id < ({PASS} + 1) << 32)"
        )
    }

    fn nodes(&self, run: i64) -> Result<Vec<JournalNode>> {
        const FORMAT1_ITEMS: &str = "max(cached, (SELECT count(*) FROM items
            WHERE items.id >= nodes.id << 32 AND items.id < (nodes.id + 1) << 32))";
        let ((items, pass), failed) = (
            if self.is_format1 { (FORMAT1_ITEMS, "NULL") } else { (ITEMS, PASS) },
            self.failed_count(),
        );
        let text = format!(
            "SELECT name, state, iif(state = 'succeeded', micros, NULL), {items}, {failed}, {pass} FROM nodes
             WHERE run = ? AND state != 'left_out' ORDER BY id"
        );
        let nodes = all(self.sql, &text, [run], |row| {
            let micros: Option<i64> = row.get(2)?;
            let node = JournalNode {
                id: row.get(0)?,
                status: NodeStatus::of_state(&row.get::<_, String>(1)?),
                elapsed: micros.map(|micros| Duration::from_micros(micros.unsigned_abs())),
                stored_items: row.get::<_, u32>(3)? as usize,
                failed_count: row.get::<_, u32>(4)? as usize,
                failed_items: Vec::new(),
            };
            Ok((node, row.get::<_, Option<i64>>(5)?))
        })?;
        let with_failures = |(node, pass): (JournalNode, Option<i64>)| {
            let first = pass
                .filter(|_| node.failed_count > 0)
                .map(|pass| items::failures(self.sql, pass, 0, 3));
            Ok(JournalNode {
                failed_items: first.transpose()?.into_iter().flatten().map(Into::into).collect(),
                ..node
            })
        };
        nodes.into_iter().map(with_failures).collect()
    }
}
