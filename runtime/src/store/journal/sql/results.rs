//! The rows of nodes' results, and of passes.

use rusqlite::{Connection, Row, params};

use super::row::{all, blob, execute, first, now, record};
use crate::store::journal::basis::Basis;
use crate::store::journal::error::Result;
use crate::store::journal::recipe::{Hash, Outcome, Stamp, bytes_of, hash_of, short};

/// Where the results of a node are looked for.
#[derive(Clone, Copy)]
pub(crate) struct Owners {
    pub(crate) node: i64,
    /// The cache, or the node again.
    pub(crate) other: i64,
    /// The row that the node had last, which is in the cache if its op has lost `cache` since.
    pub(crate) latest: Option<i64>,
}

#[derive(Clone)]
pub(crate) struct ResultRow {
    pub(crate) id: i64,
    pub(crate) key: Hash,
    pub(crate) basis: Basis,
    pub(crate) outcome: Outcome,
    pub(crate) pass: Option<i64>,
    /// For a fan-out, when its oldest item was.
    pub(crate) made: i64,
}

pub(crate) struct PassRow {
    pub(crate) id: i64,
    /// What its items are indexed under.
    pub(crate) family: i64,
    pub(crate) basis: Basis,
    pub(crate) stored: i64,
    pub(crate) is_indexed: bool,
}

/// The node's latest first, and then the newest.
pub(crate) fn results(sql: &Connection, owners: Owners, key: Hash) -> Result<Vec<ResultRow>> {
    let text = format!(
        "{RESULT} WHERE owner IN (?1, ?2) AND key = ?4 OR id = ?3 AND key = ?4 ORDER BY id IS ?3 DESC, id DESC"
    );
    let rows =
        all(sql, &text, params![owners.node, owners.other, owners.latest, key], read_result)?;
    Ok(rows.into_iter().flatten().collect())
}

pub(crate) fn by_id(sql: &Connection, result: i64) -> Result<Option<ResultRow>> {
    Ok(first(sql, &format!("{RESULT} WHERE id = ?"), [result], read_result)?.flatten())
}

const RESULT: &str = "SELECT id, basis, outcome, pass, key, made FROM results";

fn read_result(row: &Row<'_>) -> rusqlite::Result<Option<ResultRow>> {
    let (id, pass, key, made) = (row.get(0)?, row.get(3)?, row.get(4)?, row.get(5)?);
    Ok(record(row, 1).zip(record(row, 2)).map(|(basis, outcome)| ResultRow {
        id,
        key,
        basis,
        outcome,
        pass,
        made,
    }))
}

/// Those of all the results, and of the passes with items, that a node has of its own.
pub(crate) fn bases_of(sql: &Connection, node: i64) -> Result<Vec<Basis>> {
    let text = "SELECT basis FROM results WHERE owner = ?1 UNION ALL SELECT basis FROM passes WHERE owner = ?1 AND stored > 0";
    Ok(all(sql, text, [node], |row| Ok(record(row, 0)))?.into_iter().flatten().collect())
}

pub(crate) fn set_length(sql: &Connection, pass: Option<i64>, items: usize) -> Result<()> {
    let Some(pass) = pass else { return Ok(()) };
    execute(sql, "UPDATE passes SET length = ? WHERE id = ?", [items as i64, pass]).map(drop)
}

pub(crate) fn length(sql: &Connection, pass: i64) -> Result<Option<u32>> {
    Ok(first(sql, "SELECT length FROM passes WHERE id = ?", [pass], |row| row.get(0))?.flatten())
}

pub(crate) fn value(sql: &Connection, result: i64) -> Result<Option<Vec<u8>>> {
    first(sql, "SELECT value FROM results WHERE id = ?", [result], |row| Ok(blob(row, 0).to_vec()))
}

/// Gives the new row's id, and ignores the one in `row`.
pub(crate) fn add(
    sql: &Connection,
    owner: i64,
    row: &ResultRow,
    value: Option<&[u8]>,
) -> Result<i64> {
    let text = "INSERT INTO results (owner, key, basis, outcome, pass, made, used, value)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)";
    let (basis, outcome) = (bytes_of(&row.basis), bytes_of(&row.outcome));
    execute(sql, text, params![owner, row.key, basis, outcome, row.pass, row.made, now(), value])?;
    let id = sql.last_insert_rowid();
    note_use_of_pass(sql, row.pass).map(|()| id)
}

pub(crate) fn update(sql: &Connection, row: &ResultRow) -> Result<()> {
    let values = params![row.key, bytes_of(&row.basis), bytes_of(&row.outcome), row.id];
    execute(sql, "UPDATE results SET key = ?, basis = ?, outcome = ? WHERE id = ?", values)
        .map(drop)
}

/// Keeps a result from being pruned, with all its items.
pub(crate) fn note_use(sql: &Connection, row: &ResultRow) -> Result<()> {
    execute(sql, "UPDATE results SET used = ? WHERE id = ?", [now(), row.id])?;
    note_use_of_pass(sql, row.pass)
}

fn note_use_of_pass(sql: &Connection, pass: Option<i64>) -> Result<()> {
    execute(sql, "UPDATE passes SET used = ? WHERE id = ?", params![now(), pass]).map(drop)
}

pub(crate) fn remove(sql: &Connection, result: i64) -> Result<()> {
    execute(sql, "DELETE FROM results WHERE id = ?", [result]).map(drop)
}

/// Removes the results of the same key that have this stamp.
pub(crate) fn remove_execution(
    sql: &Connection,
    owners: Owners,
    key: Hash,
    stamp: Stamp,
) -> Result<()> {
    let rows = results(sql, owners, key)?;
    rows.iter().filter(|row| row.outcome.stamp == stamp).try_for_each(|row| remove(sql, row.id))
}

pub(crate) fn remove_all_of(sql: &Connection, node: i64) -> Result<()> {
    execute(sql, "DELETE FROM results WHERE owner = ?", [node]).map(drop)
}

pub(super) fn family(owner: i64, key: &[u8]) -> i64 {
    short(&hash_of(&(owner, key))) as i64
}

/// The passes that have stored items, the newest first. With the latest come all of its owner's.
pub(crate) fn passes(sql: &Connection, owners: Owners, key: Hash) -> Result<Vec<PassRow>> {
    let text = "SELECT id, owner, basis, stored, indexed = stored FROM passes
        WHERE owner IN (?, ?, (SELECT owner FROM passes WHERE id = ?)) AND key = ? AND stored > 0
        ORDER BY id DESC";
    let rows = all(sql, text, params![owners.node, owners.other, owners.latest, key], |row| {
        let (id, family) = (row.get(0)?, family(row.get(1)?, &key));
        let (stored, is_indexed) = (row.get(3)?, row.get(4)?);
        Ok(record(row, 2).map(|basis| PassRow { id, family, basis, stored, is_indexed }))
    })?;
    Ok(rows.into_iter().flatten().collect())
}

/// Begins a pass of `node`, and gives its id.
pub(crate) fn add_pass(
    sql: &Connection,
    node: i64,
    owner: i64,
    key: Hash,
    basis: &Basis,
) -> Result<i64> {
    let text = "INSERT INTO passes (owner, key, basis, used) VALUES (?, ?, ?, ?)";
    execute(sql, text, params![owner, key, bytes_of(basis), now()])?;
    let pass = sql.last_insert_rowid();
    execute(sql, "UPDATE nodes SET pass = ? WHERE id = ?", [pass, node])?;
    Ok(pass)
}

pub(crate) fn update_pass(sql: &Connection, pass: i64, basis: &[u8]) -> Result<()> {
    execute(sql, "UPDATE passes SET basis = ? WHERE id = ?", params![basis, pass]).map(drop)
}
