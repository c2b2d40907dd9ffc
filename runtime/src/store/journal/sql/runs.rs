//! The rows of a run and of its nodes.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, Row, params};

use super::choice::{Flags, Resume, overtaker};
use super::claim::{self, Fate};
use super::items;
use super::row::{all, execute, first, now, record};
use crate::model::name::Names;
use crate::model::pool::Costs;
use crate::model::record::Stop;
use crate::model::text::{Printable, suggest};
use crate::store::journal::error::{Cause, Result};
use crate::store::journal::item::UNPLACED;
use crate::store::journal::recipe::{Recipe, bytes_of};
use crate::store::journal::status::RunStatus;

/// How many runs back durations and earlier recipes are looked for.
const RUNS_REMEMBERED: i64 = 20;

/// This process, as a claimant.
pub(crate) struct Claims<'a> {
    pub(super) journal: &'a Path,
    /// `None` on a copy of the file, which has no say in the claims on the real one.
    pub(super) holder: Option<i64>,
    /// The runs that it is working on.
    pub(super) claimed: &'a BTreeSet<i64>,
}

/// A run that has been claimed again.
pub(crate) struct Resumed {
    pub(crate) row: i64,
    pub(crate) id: String,
    pub(crate) started: i64,
    /// It went on after the journal had failed it, or on other machines without it, so cleanups may have run unrecorded.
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
    /// Of the node, or of one of its items.
    pub(crate) cost: Costs,
}

/// `root` is for a child.
pub(crate) fn begin(
    sql: &Connection,
    claims: &Claims<'_>,
    id: &str,
    root: Option<i64>,
) -> Result<i64> {
    let text = "INSERT INTO runs (name, started, updated, sittings, holder, root) VALUES (?1, ?2, ?2, 1, ?3, ?4)";
    execute(sql, text, params![id, now(), claims.holder, root])?;
    Ok(sql.last_insert_rowid())
}

pub(crate) fn set_flags(sql: &Connection, run: i64, flags: &Flags) -> Result<()> {
    execute(sql, "UPDATE runs SET flags = ? WHERE id = ?", params![bytes_of(flags), run]).map(drop)
}

pub(crate) fn set_remote(sql: &Connection, run: i64, is_remote: bool) -> Result<()> {
    execute(sql, "UPDATE runs SET remote = ? WHERE id = ?", params![is_remote, run]).map(drop)
}

/// `None` if a new run is to begin instead.
pub(crate) fn resume(
    sql: &Connection,
    claims: &Claims<'_>,
    which: &Resume,
    names: &Names,
) -> Result<Option<Resumed>> {
    let Some(id) = which.choose(sql, names, None)? else { return Ok(None) };
    let row = find(sql, &id)?;
    let text = "SELECT started, holder, remote IS 1 AND outcome IS NULL FROM runs WHERE id = ?";
    let (started, holder, went_on): (i64, Option<i64>, bool) =
        sql.query_row(text, [row], |row| row.try_into())?;
    let fate = holder.map(|holder| match Some(holder) == claims.holder {
        true if claims.claimed.contains(&row) => Fate::Alive,
        true => Fate::Left,
        false => claim::fate(claims.journal, holder),
    });
    if fate == Some(Fate::Alive) || claims.claimed.contains(&row) {
        return Err(Cause::Claimed(id));
    }
    if !matches!(which, Resume::Id(_))
        && let Some(by) = overtaker(sql, row, names)?
    {
        return Err(Cause::Overtaken { run: id, by });
    }
    execute(sql, "UPDATE runs SET holder = ? WHERE id = ?", params![claims.holder, row])?;
    reopen(sql, row)?;
    if let (Some(holder), Some(Fate::Died), Some(_)) = (holder, fate, claims.holder) {
        forget_holder(sql, claims.journal, holder)?;
    }
    Ok(Some(Resumed { row, id, started, ended_unrecorded: went_on || fate == Some(Fate::Left) }))
}

/// Removes the lock file of a dead process, once no run needs it to tell how it ended.
pub(super) fn forget_holder(sql: &Connection, journal: &Path, holder: i64) -> Result<()> {
    if first(sql, "SELECT 1 FROM runs WHERE holder = ?", [holder], |_| Ok(()))?.is_none() {
        _ = fs::remove_file(claim::lock_path(journal, holder));
    }
    Ok(())
}

pub(crate) fn row_of(sql: &Connection, id: &str) -> Result<Option<i64>> {
    first(sql, "SELECT id FROM runs WHERE name = ?", [id], |row| row.get(0))
}

/// The row of the run of that id, which has to exist.
pub(crate) fn find(sql: &Connection, id: &str) -> Result<i64> {
    if let Some(run) = row_of(sql, id)? {
        return Ok(run);
    }
    let known: Vec<String> =
        all(sql, "SELECT name FROM runs WHERE name NOT LIKE '%/%' ORDER BY id DESC", [], |row| {
            row.get(0)
        })?;
    let hint = match known.is_empty() {
        true => "; it has no runs at all".to_owned(),
        false => Printable(suggest(id, known.iter().map(String::as_str))).to_string(),
    };
    Err(Cause::UnknownRun { id: id.to_owned(), hint })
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
pub(crate) fn end(
    sql: &Connection,
    run: i64,
    status: RunStatus,
    stopped_by: Option<Stop>,
) -> Result<()> {
    let text = "UPDATE runs SET stopped_by = ?3, outcome = iif(
            ?1 = 'succeeded' AND EXISTS (SELECT 1 FROM nodes WHERE run = ?2 AND state = 'left_undone'),
            'partial', ?1)
        WHERE id = ?2";
    execute(sql, text, params![status.as_str(), run, stopped_by.as_ref().map(bytes_of)]).map(drop)
}

pub(super) fn give_up_claim(sql: &Connection, run: i64) -> Result<()> {
    execute(sql, "UPDATE runs SET holder = NULL WHERE id = ?", [run]).map(drop)
}

/// The pass that stands for a row of `nodes`, and how many items it has. A resume goes through the stored
/// items again, and must not hide those that it has not reached.
pub(crate) const PASS: &str = "iif(earlier_items > items, earlier_pass, pass)";
pub(crate) const ITEMS: &str = "max(earlier_items, items)";

fn select_nodes(condition: &str) -> String {
    format!(
        "SELECT id, recipe, result, {PASS}, {ITEMS}, releases, cost FROM nodes WHERE {condition}"
    )
}

fn read_node(row: &Row<'_>) -> rusqlite::Result<NodeRow> {
    let (id, result, pass, releases) = (row.get(0)?, row.get(2)?, row.get(3)?, row.get(5)?);
    Ok(NodeRow {
        id,
        recipe: record(row, 1),
        result,
        pass,
        items: row.get::<_, u32>(4)? as usize,
        releases,
        cost: record(row, 6).unwrap_or_default(),
    })
}

pub(crate) fn node(sql: &Connection, run: i64, name: &str) -> Result<Option<NodeRow>> {
    first(sql, &select_nodes("run = ? AND name = ?"), params![run, name], read_node)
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
    let mut added = Vec::new();
    let rows = names.iter().map(|name| {
        if is_resumed && let Some(found) = node(sql, run, name)? {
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
    let text = select_nodes(
        "run IN (SELECT id FROM runs WHERE root IS NULL AND id < ? ORDER BY id DESC LIMIT ?)
             AND name = ? AND recipe NOT NULL
         ORDER BY run DESC LIMIT 1",
    );
    first(sql, &text, params![run, RUNS_REMEMBERED, name], read_node)
}

/// How long each node took when it last ran.
pub(crate) fn durations(sql: &Connection) -> Result<HashMap<String, Duration>> {
    let text = "SELECT name, micros FROM nodes
        WHERE run IN (SELECT id FROM runs WHERE root IS NULL ORDER BY id DESC LIMIT ?) AND micros NOT NULL ORDER BY run";
    let read = |row: &Row<'_>| {
        Ok((row.get(0)?, Duration::from_micros(row.get::<_, i64>(1)?.unsigned_abs())))
    };
    Ok(all(sql, text, [RUNS_REMEMBERED], read)?.into_iter().collect())
}

/// The node is about to run.
pub(crate) fn start_node(sql: &Connection, node: i64, recipe: &[u8]) -> Result<()> {
    let text = format!(
        "UPDATE nodes SET state = 'started', recipe = ?, result = NULL, items = 0,
            earlier_pass = {PASS}, earlier_items = {ITEMS}
         WHERE id = ?"
    );
    execute(sql, &text, params![recipe, node]).map(drop)
}

/// The node's pass is no repeat of the one before, which stands for it no longer.
pub(crate) fn forget_earlier_pass(sql: &Connection, node: i64) -> Result<()> {
    execute(sql, "UPDATE nodes SET earlier_items = 0 WHERE id = ?", [node]).map(drop)
}

/// The node has these items, by number and id. Its pass is no repeat if the one before has others in their
/// places. Of a page of reused items one is enough, since an edit that moves one moves all after it.
pub(crate) fn compare_with_earlier_pass(
    sql: &Connection,
    node: i64,
    own: impl IntoIterator<Item = (u32, i64)>,
) -> Result<()> {
    let text = "SELECT earlier_pass FROM nodes WHERE id = ? AND earlier_items > items";
    let Some(earlier) = first(sql, text, [node], |row| row.get(0))?.flatten() else {
        return Ok(());
    };
    for (position, item) in own.into_iter().filter(|&(number, _)| number < UNPLACED) {
        if items::result_at(sql, earlier, position)?.is_some_and(|other| other != item) {
            return forget_earlier_pass(sql, node);
        }
    }
    Ok(())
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
            pass = (SELECT pass FROM results WHERE id = ?2), micros = coalesce(?4, micros), earlier_items = 0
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

pub(crate) fn set_cost(sql: &Connection, node: i64, cost: &Costs) -> Result<()> {
    execute(sql, "UPDATE nodes SET cost = ? WHERE id = ?", params![bytes_of(cost), node]).map(drop)
}
