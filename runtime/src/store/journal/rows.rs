//! The SQL of a run: entering it, and reading what is stored for it.

use std::collections::HashMap;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, params};

use super::claim::Claim;
use super::error::{Cause, Result};
use super::file::{self, Database};
use super::recipe::{Hash, Recipe, Stamp, StoredResult};
use crate::encoding::codec;
use crate::model::name::Names;
use crate::model::text::{Printable, suggest};

/// How many runs back durations and earlier recipes are looked for.
const RUNS_REMEMBERED: i64 = 20;

/// Which run to go on with.
#[derive(Debug, Clone)]
pub(crate) enum Resume {
    Id(String),
    LatestUnfinished,
}

/// A run that this process has claimed.
pub(super) struct RunRow {
    pub(super) row: i64,
    pub(super) id: String,
    pub(super) claim: Claim,
}

/// A node's row. A recipe or a result that does not decode counts as none.
#[derive(Default)]
pub(super) struct NodeRow {
    pub(super) row: i64,
    pub(super) recipe: Option<Recipe>,
    pub(super) made: Option<StoredResult>,
}

pub(super) struct ItemRow {
    pub(super) position: usize,
    pub(super) element: Vec<u8>,
    pub(super) value: Vec<u8>,
}

/// The most items that a node can store.
pub(super) const MAX_ITEMS: usize = u32::MAX as usize;

/// Items are keyed by one number, so that a fan-out only ever appends to the table.
pub(super) fn item_id(node: i64, position: usize) -> i64 {
    (node << 32) | position as i64
}

/// The first and the last id that an item of the node can have.
pub(super) fn item_ids(node: i64) -> [i64; 2] {
    [item_id(node, 0), item_id(node, MAX_ITEMS)]
}

fn claim(database: &Database, row: i64, id: String) -> Result<RunRow> {
    match Claim::take(&database.real_path, row)? {
        Some(claim) => Ok(RunRow { row, id, claim }),
        None => Err(Cause::Claimed(id)),
    }
}

pub(super) fn begin_run(database: &Database, id: String) -> Result<RunRow> {
    let transaction = database.write()?;
    transaction.execute(
        "INSERT INTO runs (name, started, updated, sittings) VALUES (?1, ?2, ?2, 1)",
        params![id, file::now()],
    )?;
    // Before the commit, so that nobody sees the run unclaimed.
    let run = claim(database, transaction.last_insert_rowid(), id)?;
    transaction.commit()?;
    Ok(run)
}

pub(super) fn resume_run(database: &Database, which: Resume, names: &Names) -> Result<RunRow> {
    let sql = &database.sql;
    let id = match which {
        Resume::Id(id) => id,
        Resume::LatestUnfinished => latest_unfinished(sql, names)?,
    };
    let run = claim(database, find(sql, &id)?, id)?;
    let transaction = database.write()?;
    // It may have been pruned before the claim took hold.
    reopen(sql, find(sql, &run.id)?)?;
    transaction.commit()?;
    Ok(run)
}

/// The row of the run of that id.
pub(super) fn find(sql: &Connection, id: &str) -> Result<i64> {
    let found = sql.query_row("SELECT id FROM runs WHERE name = ?", [id], |row| row.get(0));
    if let Some(run) = found.optional()? {
        return Ok(run);
    }
    let known: Vec<String> = sql
        .prepare("SELECT name FROM runs ORDER BY id DESC")?
        .query_map([], |row| row.get(0))?
        .collect::<rusqlite::Result<_>>()?;
    let hint = match known.is_empty() {
        true => "; it has no runs at all".to_owned(),
        false => Printable(suggest(id, known.iter().map(String::as_str))).to_string(),
    };
    Err(Cause::UnknownRun { id: id.to_owned(), hint })
}

/// The id of the run that a resume without one means: the latest unfinished one that began with
/// just these nodes or last had them, else the latest that has one of them.
fn latest_unfinished(sql: &Connection, names: &Names) -> Result<String> {
    let runs: Vec<(i64, String)> = sql
        .prepare("SELECT id, name FROM runs WHERE outcome IS NOT 'succeeded' ORDER BY id DESC")?
        .query_map([], |row| row.try_into())?
        .collect::<rusqlite::Result<_>>()?;
    let mut query =
        sql.prepare("SELECT name, NOT added, state NOT LIKE 'left%' FROM nodes WHERE run = ?")?;
    let mut related = None;
    for (row, id) in runs {
        let nodes: Vec<(String, bool, bool)> =
            query.query_map([row], |node| node.try_into())?.collect::<rusqlite::Result<_>>()?;
        let is_ours = |(name, ..): &(String, _, _)| names.find(name).is_some();
        let is_same = |counts: fn(&&(String, bool, bool)) -> bool| {
            let mut counted = nodes.iter().filter(counts);
            counted.clone().count() == names.len() && counted.all(is_ours)
        };
        if is_same(|(_, at_first, _)| *at_first) || is_same(|(_, _, at_last)| *at_last) {
            return Ok(id);
        }
        // A run that was killed at its very start has no nodes yet.
        if related.is_none() && (nodes.is_empty() || nodes.iter().any(is_ours)) {
            related = Some(id);
        }
    }
    related.ok_or(Cause::NothingToResume)
}

pub(super) fn reopen(sql: &Connection, run: i64) -> rusqlite::Result<usize> {
    sql.execute(
        "UPDATE nodes SET state = 'pending'
         WHERE run = ? AND state NOT IN ('succeeded', 'skipped', 'left_out', 'left_undone')",
        [run],
    )?;
    sql.execute("UPDATE runs SET outcome = NULL, sittings = sittings + 1 WHERE id = ?", [run])
}

fn read_node(row: &rusqlite::Row<'_>) -> rusqlite::Result<NodeRow> {
    let bytes = |column: usize| row.get_ref(column).ok()?.as_blob().ok();
    let recipe: Option<Recipe> = bytes(1).and_then(|bytes| codec::decode(bytes).ok());
    let made = recipe.as_ref().and(bytes(2)).and_then(|bytes| codec::decode(bytes).ok());
    Ok(NodeRow { row: row.get(0)?, recipe, made })
}

/// The rows of these nodes, made where they are missing.
pub(super) fn nodes<'a>(
    database: &Database,
    run: i64,
    names: impl Iterator<Item = &'a str>,
) -> Result<Vec<NodeRow>> {
    let (sql, transaction) = (&database.sql, database.write()?);
    let mut find =
        sql.prepare("SELECT id, recipe, result FROM nodes WHERE run = ? AND name = ?")?;
    let is_resumed: bool =
        sql.query_row("SELECT EXISTS (SELECT 1 FROM nodes WHERE run = ?)", [run], |row| {
            row.get(0)
        })?;
    let mut add =
        sql.prepare("INSERT INTO nodes (run, name, state, added) VALUES (?, ?, 'pending', ?)")?;
    let mut take_in =
        sql.prepare("UPDATE nodes SET state = 'pending' WHERE id = ? AND state LIKE 'left%'")?;
    let rows =
        names.map(|name| match find.query_row(params![run, name], read_node).optional()? {
            Some(found) => Ok(take_in.execute([found.row]).map(|_| found)?),
            None => Ok(NodeRow {
                row: add.insert(params![run, name, is_resumed])?,
                ..NodeRow::default()
            }),
        });
    let rows = rows.collect::<Result<_>>()?;
    transaction.commit()?;
    Ok(rows)
}

/// The latest row of a node of that name in the runs before `run`.
pub(super) fn precedent(sql: &Connection, run: i64, name: &str) -> Result<Option<NodeRow>> {
    let mut query = sql.prepare_cached(
        "SELECT id, recipe, result FROM nodes
         WHERE run IN (SELECT id FROM runs WHERE id < ? ORDER BY id DESC LIMIT ?)
             AND name = ? AND recipe NOT NULL
         ORDER BY run DESC LIMIT 1",
    )?;
    Ok(query.query_row(params![run, RUNS_REMEMBERED, name], read_node).optional()?)
}

/// How long each node took when it last ran.
pub(super) fn durations(sql: &Connection) -> Result<HashMap<String, Duration>> {
    let mut query = sql.prepare(
        "SELECT name, micros FROM nodes
         WHERE run IN (SELECT id FROM runs ORDER BY id DESC LIMIT ?) AND micros NOT NULL
         ORDER BY run",
    )?;
    let rows = query.query_map([RUNS_REMEMBERED], |row| {
        Ok((row.get(0)?, Duration::from_micros(row.get::<_, i64>(1)?.unsigned_abs())))
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

/// Anything but a blob reads as no bytes, which then fail to decode like any other damage.
fn blob(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<Vec<u8>> {
    Ok(row.get_ref(column)?.as_blob().unwrap_or_default().to_vec())
}

pub(super) fn value(sql: &Connection, node: i64) -> Result<Vec<u8>> {
    let mut query = sql.prepare_cached("SELECT value FROM nodes WHERE id = ?")?;
    Ok(query.query_row([node], |row| blob(row, 0))?)
}

/// In the order of their positions.
pub(super) fn items(sql: &Connection, node: i64) -> Result<Vec<ItemRow>> {
    let mut query = sql.prepare_cached(
        "SELECT id - ?1, input, value FROM items WHERE id BETWEEN ?1 AND ?2 ORDER BY id",
    )?;
    let rows = query.query_map(item_ids(node), |row| {
        let position = row.get::<_, u32>(0)? as usize;
        Ok(ItemRow { position, element: blob(row, 1)?, value: blob(row, 2)? })
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

pub(super) fn cached(sql: &Connection, key: &Hash) -> Result<Option<(Stamp, Vec<u8>)>> {
    let mut query = sql.prepare_cached("SELECT stamp, value FROM cache WHERE key = ?")?;
    Ok(query.query_row([key], |row| Ok((Stamp(row.get(0)?), blob(row, 1)?))).optional()?)
}
