//! From format 1 to format 2. Items and the cache stay where they are, so it takes little time or room.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, params};
use serde::Deserialize;

use super::claim::{self, Fate};
use super::format1::cache_keys;
use super::items::ids_of;
use super::row::{all, execute, record};
use crate::store::journal::basis::{Basis, Code};
use crate::store::journal::error::{Cause, Result};
use crate::store::journal::recipe::{Extent, Hash, Kept, Order, Outcome, Recipe, Stamp, bytes_of};

const SET_ASIDE: &str = "
    ALTER TABLE runs RENAME TO old_runs;
    ALTER TABLE nodes RENAME TO old_nodes;
    ALTER TABLE items RENAME TO old_items;
    ALTER TABLE cache RENAME TO format1_cache;";

const MOVE_IN: &str = "
    INSERT INTO runs (id, name, started, updated, sittings, outcome)
        SELECT id, name, started, updated, sittings, outcome FROM old_runs;
    INSERT INTO nodes (id, run, name, state, added, recipe, items, micros)
        SELECT id, run, name, state, added, recipe, cached, micros FROM old_nodes;

    DROP TABLE items;
    ALTER TABLE old_items RENAME TO items;
    ALTER TABLE items ADD COLUMN made INTEGER;
    ALTER TABLE items ADD COLUMN seen BLOB;
    ALTER TABLE items ADD COLUMN pinned INTEGER;
    ALTER TABLE items ADD COLUMN place INTEGER;
    -- No new pass may get the number of a node whose items are left behind.
    INSERT INTO sqlite_sequence (name, seq) SELECT 'passes', coalesce(max(id), 0) FROM old_nodes;

    -- The pass that has taken the entry over, or 0 for a node's result.
    ALTER TABLE format1_cache ADD COLUMN taken INTEGER;
    -- The code that the results of a function have taken on.
    CREATE TABLE format1_code (function BLOB PRIMARY KEY, reach BLOB NOT NULL) WITHOUT ROWID;";

#[derive(Deserialize)]
struct OldResult {
    stamp: Stamp,
    content: Option<Hash>,
    kept: Kept,
    is_released: bool,
}

/// Inside a transaction. It gives the lock files that killed runs have left.
pub(super) fn from_format1(sql: &Connection, path: &Path, schema: &str) -> Result<Vec<PathBuf>> {
    let mut stale_locks = Vec::new();
    for (run, id) in all(sql, "SELECT id, name FROM runs", [], |row| row.try_into())? {
        match claim::format1_fate(path, run) {
            Fate::Alive => return Err(Cause::Claimed(id)),
            Fate::Died => stale_locks.push(claim::format1_lock_path(path, run)),
            Fate::Left => {}
        }
    }
    [SET_ASIDE, schema, MOVE_IN].into_iter().try_for_each(|batch| sql.execute_batch(batch))?;
    {
        let mut query = sql.prepare(
            "SELECT n.id, recipe, result, updated FROM old_nodes n JOIN old_runs r ON r.id = run",
        )?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            move_node(sql, row.get(0)?, record(row, 1), record(row, 2), row.get(3)?)?;
        }
    }
    sql.execute_batch("DROP TABLE old_nodes; DROP TABLE old_runs")?;
    Ok(stale_locks)
}

/// The items of a node become a pass of the same id.
fn move_node(
    sql: &Connection,
    node: i64,
    recipe: Option<Recipe>,
    result: Option<OldResult>,
    time: i64,
) -> Result<()> {
    let Some(recipe) = recipe else {
        return execute(sql, "DELETE FROM items WHERE id BETWEEN ? AND ?", ids_of(node)).map(drop);
    };
    let basis = bytes_of(&Basis::of_code(Code::Format1(recipe.method.code)));
    let mut count = sql.prepare_cached("SELECT count(*) FROM items WHERE id BETWEEN ? AND ?")?;
    let stored: i64 = count.query_row(ids_of(node), |row| row.get(0))?;
    if stored > 0 {
        execute(
            sql,
            "INSERT INTO passes (id, owner, key, basis, stored, used) VALUES (?1, ?1, ?2, ?3, ?4, ?5)",
            params![node, recipe.key(Extent::Items), basis, stored, time],
        )?;
        execute(sql, "UPDATE nodes SET pass = id, items = ? WHERE id = ?", [stored, node])?;
    }
    let Some(OldResult { stamp, content, kept, is_released }) = result else { return Ok(()) };
    let keys = (kept == Kept::Cache).then(|| cache_keys(&recipe));
    let outcome = bytes_of(&Outcome { stamp, content, order: Order::Unknown, shape: None, kept });
    execute(
        sql,
        "INSERT INTO results (owner, key, basis, outcome, pass, made, used, value)
         SELECT id, ?2, ?3, ?4, iif(?5, id, NULL), ?6, ?6, coalesce(?7, value) FROM old_nodes WHERE id = ?1",
        params![node, recipe.key(Extent::Node), basis, outcome, stored > 0, time, keys],
    )?;
    let values = params![sql.last_insert_rowid(), is_released, node];
    execute(sql, "UPDATE nodes SET result = ?, releases = ? WHERE id = ?", values).map(drop)
}
