//! The rows of a run and of its nodes.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, Row, params};

use super::claim::{self, Fate};
use super::row::{all, execute, first, now, record};
use crate::model::name::Names;
use crate::model::text::{Printable, suggest};
use crate::store::journal::error::{Cause, Result};
use crate::store::journal::recipe::Recipe;
use crate::store::journal::status::RunStatus;

/// How many runs back durations and earlier recipes are looked for.
const RUNS_REMEMBERED: i64 = 20;

/// Which run to go on with.
#[derive(Debug, Clone)]
pub(crate) enum Resume {
    Id(String),
    LatestUnfinished,
}

/// This process, as a claimant.
pub(crate) struct Claims<'a> {
    pub(super) journal: &'a Path,
    pub(super) holder: i64,
    /// The runs that it is working on.
    pub(super) claimed: &'a BTreeSet<i64>,
}

/// A run that has been claimed again.
pub(crate) struct Resumed {
    pub(crate) row: i64,
    pub(crate) id: String,
    pub(crate) started: i64,
    /// Its process went on after the journal had failed it, so cleanups may have run unrecorded.
    pub(crate) ended_unrecorded: bool,
}

/// What a node's row says of its latest start or reuse.
#[derive(Clone, Default)]
pub(crate) struct NodeRow {
    pub(crate) id: i64,
    pub(crate) recipe: Option<Recipe>,
    pub(crate) result: Option<i64>,
    pub(crate) pass: Option<i64>,
    pub(crate) items: usize,
    pub(crate) releases: u32,
}

pub(crate) fn begin(sql: &Connection, claims: &Claims<'_>, id: &str) -> Result<i64> {
    let text =
        "INSERT INTO runs (name, started, updated, sittings, holder) VALUES (?1, ?2, ?2, 1, ?3)";
    execute(sql, text, params![id, now(), claims.holder])?;
    Ok(sql.last_insert_rowid())
}

pub(crate) fn resume(
    sql: &Connection,
    claims: &Claims<'_>,
    which: &Resume,
    names: &Names,
) -> Result<Resumed> {
    let id = match which {
        Resume::Id(id) => id.clone(),
        Resume::LatestUnfinished => latest_unfinished(sql, names)?,
    };
    let row = find(sql, &id)?;
    let (started, holder): (i64, Option<i64>) =
        sql.query_row("SELECT started, holder FROM runs WHERE id = ?", [row], |row| {
            row.try_into()
        })?;
    let fate = holder.map(|holder| match holder == claims.holder {
        true if claims.claimed.contains(&row) => Fate::Alive,
        true => Fate::Left,
        false => claim::fate(claims.journal, holder),
    });
    if fate == Some(Fate::Alive) || claims.claimed.contains(&row) {
        return Err(Cause::Claimed(id));
    }
    if let Resume::LatestUnfinished = which
        && let Some(by) = overtaker(sql, row, names)?
    {
        return Err(Cause::Overtaken { run: id, by });
    }
    execute(sql, "UPDATE runs SET holder = ? WHERE id = ?", [claims.holder, row])?;
    reopen(sql, row)?;
    if let (Some(holder), Some(Fate::Died)) = (holder, fate) {
        forget_holder(sql, claims.journal, holder)?;
    }
    Ok(Resumed { row, id, started, ended_unrecorded: fate == Some(Fate::Left) })
}

/// Removes the lock file of a dead process, once no run needs it to tell how it ended.
pub(super) fn forget_holder(sql: &Connection, journal: &Path, holder: i64) -> Result<()> {
    if first(sql, "SELECT 1 FROM runs WHERE holder = ?", [holder], |_| Ok(()))?.is_none() {
        _ = fs::remove_file(claim::lock_path(journal, holder));
    }
    Ok(())
}

/// The row of the run of that id.
pub(crate) fn find(sql: &Connection, id: &str) -> Result<i64> {
    if let Some(run) = first(sql, "SELECT id FROM runs WHERE name = ?", [id], |row| row.get(0))? {
        return Ok(run);
    }
    let known: Vec<String> =
        all(sql, "SELECT name FROM runs ORDER BY id DESC", [], |row| row.get(0))?;
    let hint = match known.is_empty() {
        true => "; it has no runs at all".to_owned(),
        false => Printable(suggest(id, known.iter().map(String::as_str))).to_string(),
    };
    Err(Cause::UnknownRun { id: id.to_owned(), hint })
}

/// The id of the run that a resume without one means: the latest unfinished one that began with
/// just these nodes or last had them, else the latest that has one of them.
fn latest_unfinished(sql: &Connection, names: &Names) -> Result<String> {
    let text = "SELECT id, name FROM runs WHERE outcome IS NOT 'succeeded' ORDER BY id DESC";
    let mut related = None;
    for (row, id) in all::<(i64, String)>(sql, text, [], |row| row.try_into())? {
        let text = "SELECT name, NOT added, state NOT LIKE 'left%' FROM nodes WHERE run = ?";
        let nodes: Vec<(String, bool, bool)> = all(sql, text, [row], |node| node.try_into())?;
        let is_ours = |(name, ..): &(String, _, _)| names.find(name).is_some();
        let is_same = |counts: fn(&&(String, bool, bool)) -> bool| {
            let mut counted = nodes.iter().filter(counts);
            counted.clone().count() == names.len() && counted.all(is_ours)
        };
        if is_same(|(_, at_first, _)| *at_first) || is_same(|(_, _, at_last)| *at_last) {
            return Ok(id);
        }
        // A run of format 1 that was killed at its very start has no nodes.
        if related.is_none() && (nodes.is_empty() || nodes.iter().any(is_ours)) {
            related = Some(id);
        }
    }
    related.ok_or(Cause::NothingToResume)
}

/// A later successful run that has done something that `run` would now do with its older data. If it
/// has nothing left to do, any node in common counts.
fn overtaker(sql: &Connection, run: i64, names: &Names) -> Result<Option<String>> {
    let text =
        "SELECT name FROM nodes WHERE run = ? AND state IN ('succeeded', 'skipped', 'stopped')";
    let done = BTreeSet::from_iter(all::<String>(sql, text, [run], |row| row.get(0))?);
    let is_whole = names.iter().all(|name| done.contains(name));
    let text = "SELECT runs.name FROM runs CROSS JOIN nodes ON nodes.run = runs.id
        WHERE runs.id > ? AND outcome = 'succeeded' AND nodes.name = ? AND state = 'succeeded'
        ORDER BY runs.id DESC";
    let left = names.iter().filter(|name| is_whole || !done.contains(*name));
    left.map(|name| first(sql, text, params![run, name], |row| row.get(0)))
        .find_map(Result::transpose)
        .transpose()
}

pub(crate) fn reopen(sql: &Connection, run: i64) -> Result<()> {
    let text = "UPDATE nodes SET state = 'pending'
        WHERE run = ? AND state NOT IN ('succeeded', 'skipped', 'stopped', 'left_out', 'left_undone')";
    execute(sql, text, [run])?;
    execute(sql, "UPDATE runs SET outcome = NULL, sittings = sittings + 1 WHERE id = ?", [run])
        .map(drop)
}

pub(super) fn note_write(sql: &Connection, run: i64) -> Result<()> {
    execute(sql, "UPDATE runs SET updated = ? WHERE id = ?", [now(), run]).map(drop)
}

/// A success counts as partial if it left out nodes that had not succeeded.
pub(crate) fn end(sql: &Connection, run: i64, status: RunStatus) -> Result<()> {
    let text = "UPDATE runs SET outcome = iif(
            ?1 = 'succeeded' AND EXISTS (SELECT 1 FROM nodes WHERE run = ?2 AND state = 'left_undone'),
            'partial', ?1)
        WHERE id = ?2";
    execute(sql, text, params![status.as_str(), run]).map(drop)
}

pub(super) fn give_up_claim(sql: &Connection, run: i64) -> Result<()> {
    execute(sql, "UPDATE runs SET holder = NULL WHERE id = ?", [run]).map(drop)
}

const NODE: &str = "SELECT id, recipe, result, pass, items, releases FROM nodes";

fn read_node(row: &Row<'_>) -> rusqlite::Result<NodeRow> {
    let (id, result, pass, releases) = (row.get(0)?, row.get(2)?, row.get(3)?, row.get(5)?);
    Ok(NodeRow {
        id,
        recipe: record(row, 1),
        result,
        pass,
        items: row.get::<_, u32>(4)? as usize,
        releases,
    })
}

/// How the nodes of a workflow differ from those that a run had.
#[derive(Default)]
pub(crate) struct Differences {
    pub(crate) added: Vec<String>,
    pub(crate) left_out: Vec<String>,
}

/// The rows of these nodes, made where they are missing. The run's other nodes are marked as left
/// out. Their results stay, for a resume that has them.
pub(crate) fn nodes(
    sql: &Connection,
    run: i64,
    names: &Names,
) -> Result<(Vec<NodeRow>, Differences)> {
    let mut left_out: Vec<String> =
        all(sql, "SELECT name FROM nodes WHERE run = ? ORDER BY name", [run], |row| row.get(0))?;
    let is_resumed = !left_out.is_empty();
    left_out.retain(|name| names.find(name).is_none());
    for name in &left_out {
        let text = "UPDATE nodes
            SET state = iif(added OR state IN ('succeeded', 'skipped', 'stopped', 'left_out'), 'left_out', 'left_undone')
            WHERE run = ? AND name = ?";
        execute(sql, text, params![run, name])?;
    }
    let (find, mut added) = (format!("{NODE} WHERE run = ? AND name = ?"), Vec::new());
    let rows = names.iter().map(|name| {
        if is_resumed && let Some(found) = first(sql, &find, params![run, name], read_node)? {
            execute(
                sql,
                "UPDATE nodes SET state = 'pending' WHERE id = ? AND state LIKE 'left%'",
                [found.id],
            )?;
            return Ok(found);
        }
        let text = "INSERT INTO nodes (run, name, state, added) VALUES (?, ?, 'pending', ?)";
        execute(sql, text, params![run, name, is_resumed])?;
        added.extend(is_resumed.then(|| name.to_owned()));
        Ok(NodeRow { id: sql.last_insert_rowid(), ..NodeRow::default() })
    });
    Ok((rows.collect::<Result<_>>()?, Differences { added, left_out }))
}

/// The latest row of a node of that name in the runs before `run`.
pub(crate) fn precedent(sql: &Connection, run: i64, name: &str) -> Result<Option<NodeRow>> {
    let text = format!(
        "{NODE} WHERE run IN (SELECT id FROM runs WHERE id < ? ORDER BY id DESC LIMIT ?)
             AND name = ? AND recipe NOT NULL
         ORDER BY run DESC LIMIT 1"
    );
    first(sql, &text, params![run, RUNS_REMEMBERED, name], read_node)
}

/// How long each node took when it last ran.
pub(crate) fn durations(sql: &Connection) -> Result<HashMap<String, Duration>> {
    let text = "SELECT name, micros FROM nodes
        WHERE run IN (SELECT id FROM runs ORDER BY id DESC LIMIT ?) AND micros NOT NULL ORDER BY run";
    let read = |row: &Row<'_>| {
        Ok((row.get(0)?, Duration::from_micros(row.get::<_, i64>(1)?.unsigned_abs())))
    };
    Ok(all(sql, text, [RUNS_REMEMBERED], read)?.into_iter().collect())
}

/// The node is about to run.
pub(crate) fn start_node(sql: &Connection, node: i64, recipe: &[u8]) -> Result<()> {
    let text =
        "UPDATE nodes SET state = 'started', recipe = ?, result = NULL, items = 0 WHERE id = ?";
    execute(sql, text, params![recipe, node]).map(drop)
}

/// The node has succeeded or is reused, with the result of that row.
pub(crate) fn finish_node(
    sql: &Connection,
    node: i64,
    recipe: &[u8],
    result: i64,
    items: Option<usize>,
    took: Option<Duration>,
) -> Result<()> {
    let text = "UPDATE nodes SET state = 'succeeded', recipe = ?1, result = ?2, items = coalesce(?3, items),
            pass = (SELECT pass FROM results WHERE id = ?2), micros = coalesce(?4, micros)
        WHERE id = ?5";
    let micros = took.map(|took| took.as_micros().try_into().unwrap_or(i64::MAX));
    execute(sql, text, params![recipe, result, items.map(|items| items as i64), micros, node])
        .map(drop)
}

pub(crate) fn set_state(sql: &Connection, node: i64, state: &str) -> Result<()> {
    execute(sql, "UPDATE nodes SET state = ?1 WHERE id = ?2 AND state != ?1", params![state, node])
        .map(drop)
}

pub(crate) fn set_releases(sql: &Connection, node: i64, releases: u32) -> Result<()> {
    execute(sql, "UPDATE nodes SET releases = ? WHERE id = ?", params![releases, node]).map(drop)
}
