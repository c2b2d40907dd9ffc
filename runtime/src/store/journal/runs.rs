//! Listing and pruning the runs of a journal.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, Row};

use super::claim::{self, Claim};
use super::error::{JournalError, Result};
use super::file::{self, Access, Database};
use super::rows::{find, item_ids};
use super::status::{NodeStatus, RunStatus};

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
/// The methods block, and are safe to call while runs use the file.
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
    /// How many of them have succeeded or were skipped.
    pub done_count: usize,
}

/// A node of a run, as its journal knows it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournalNode {
    /// The node's id.
    pub id: String,
    /// Where it stands.
    pub status: NodeStatus,
    /// How long it took, if it has succeeded.
    pub elapsed: Option<Duration>,
    /// The items stored for it, in the run or in the cache.
    pub stored_items: usize,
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
        journal.with(Access::Read, |_| Ok(()))?;
        Ok(journal)
    }

    /// All runs, the oldest first.
    pub fn runs(&self) -> Public<Vec<JournalRun>> {
        self.with(Access::Read, |database| {
            let mut query = database.sql.prepare(&format!("{RUNS} ORDER BY id"))?;
            let runs = query.query_map([], |row| read_run(database, row))?;
            Ok(runs.collect::<rusqlite::Result<_>>()?)
        })
    }

    /// The run of that id. An unknown id is an error.
    pub fn run(&self, id: &str) -> Public<JournalRun> {
        self.with(Access::Read, |database| {
            let (query, run) = (format!("{RUNS} WHERE id = ?"), find(&database.sql, id)?);
            Ok(database.sql.query_row(&query, [run], |row| read_run(database, row))?)
        })
    }

    /// The nodes of the run of that id.
    pub fn nodes(&self, id: &str) -> Public<Vec<JournalNode>> {
        self.with(Access::Read, |Database { sql, .. }| {
            let mut count = sql.prepare("SELECT count(*) FROM items WHERE id BETWEEN ? AND ?")?;
            let mut query = sql.prepare(
                "SELECT id, name, state, iif(state = 'succeeded', micros, NULL), cached FROM nodes
                 WHERE run = ? AND state != 'left_out' ORDER BY id",
            )?;
            let nodes = query.query_map([find(sql, id)?], |row| {
                let stored: u32 = count.query_row(item_ids(row.get(0)?), |row| row.get(0))?;
                let micros: Option<i64> = row.get(3)?;
                Ok(JournalNode {
                    id: row.get(1)?,
                    status: NodeStatus::of_state(&row.get::<_, String>(2)?),
                    elapsed: micros.map(|micros| Duration::from_micros(micros.unsigned_abs())),
                    stored_items: stored.max(row.get(4)?) as usize,
                })
            })?;
            Ok(nodes.collect::<rusqlite::Result<_>>()?)
        })
    }

    /// Removes the runs and the cached results that have not been used for `age`, and shrinks the
    /// file. Running runs stay. So does every cached result that was used since the start of a
    /// run that stays and has not succeeded.
    pub fn prune(&self, age: Duration) -> Public<Pruned> {
        self.with(Access::Write, |database| {
            let limit = file::now().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX));
            let (mut pruned, mut cache_limit) = (Pruned::default(), limit);
            // Runs are claimed under this lock too, so none can begin while we look.
            let transaction = database.write()?;
            let runs: Vec<(i64, i64, i64, bool)> = transaction
                .prepare("SELECT id, started, updated, outcome IS 'succeeded' FROM runs")?
                .query_map([], |row| row.try_into())?
                .collect::<rusqlite::Result<_>>()?;
            for (run, started, updated, has_succeeded) in runs {
                let is_running = claim::is_claimed(&database.real_path, run);
                if updated <= limit && !is_running {
                    delete(&transaction, run)?;
                    // Removes the lock file that a killed process left.
                    drop(Claim::take(&database.real_path, run)?);
                    pruned.runs += 1;
                } else if is_running || !has_succeeded {
                    // The finished work of its `cache` ops is nowhere else.
                    cache_limit = cache_limit.min(started.saturating_sub(1));
                }
            }
            pruned.cached =
                transaction.execute("DELETE FROM cache WHERE used <= ?", [cache_limit])?;
            transaction.commit()?;
            // The pragma frees one page for each row that is read.
            database.sql.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
            Ok(pruned)
        })
    }

    fn with<T>(&self, access: Access, work: impl FnOnce(&Database) -> Result<T>) -> Public<T> {
        let database = Database::open(&self.path, access);
        database.and_then(|database| work(&database)).map_err(|cause| cause.at(&self.path))
    }
}

const RUNS: &str = "
    SELECT id, name, outcome, started, updated, sittings,
        (SELECT count(*) FROM nodes WHERE run = runs.id AND state != 'left_out'),
        (SELECT count(*) FROM nodes WHERE run = runs.id AND state IN ('succeeded', 'skipped'))
    FROM runs";

fn read_run(database: &Database, row: &Row<'_>) -> rusqlite::Result<JournalRun> {
    let time = |column: usize| -> rusqlite::Result<SystemTime> { row.get(column).map(file::time) };
    let outcome: Option<String> = row.get(2)?;
    // Between two attempts of a controller, a run has an outcome and is claimed.
    let status = match claim::is_claimed(&database.real_path, row.get(0)?) {
        true => RunStatus::Running,
        false => RunStatus::of_outcome(outcome.as_deref()),
    };
    Ok(JournalRun {
        id: row.get(1)?,
        status,
        started_at: time(3)?,
        updated_at: time(4)?,
        resumes: row.get::<_, u32>(5)?.saturating_sub(1),
        node_count: row.get::<_, u32>(6)? as usize,
        done_count: row.get::<_, u32>(7)? as usize,
    })
}

fn delete(sql: &Connection, run: i64) -> Result<()> {
    let mut nodes = sql.prepare_cached("SELECT id FROM nodes WHERE run = ?")?;
    let mut items = sql.prepare_cached("DELETE FROM items WHERE id BETWEEN ? AND ?")?;
    for node in nodes.query_map([run], |row| row.get(0))? {
        items.execute(item_ids(node?))?;
    }
    sql.execute("DELETE FROM nodes WHERE run = ?", [run])?;
    sql.execute("DELETE FROM runs WHERE id = ?", [run])?;
    Ok(())
}
