//! The changes that a run makes to the file, and their SQL.

use rusqlite::{ToSql, params};

use super::error::Result;
use super::file::{self, Database};
use super::recipe::{Hash, Stamp};
use super::rows::{self, item_id, item_ids};
use super::status::RunStatus;

/// `node` is the row of a node.
pub(super) enum Write {
    /// The node is about to run, and what it gave before is void.
    Started {
        node: i64,
        recipe: Vec<u8>,
    },
    Succeeded {
        node: i64,
        recipe: Vec<u8>,
        made: Vec<u8>,
        value: Option<Vec<u8>>,
        micros: Option<i64>,
    },
    State {
        node: i64,
        state: &'static str,
    },
    Item {
        node: i64,
        position: usize,
        element: Hash,
        value: Vec<u8>,
    },
    DropItem {
        node: i64,
        position: usize,
    },
    DropItems {
        node: i64,
    },
    Cache {
        key: Hash,
        op: &'static str,
        stamp: Stamp,
        value: Vec<u8>,
    },
    CacheUsed(Hash),
    CachedItems {
        node: i64,
        count: usize,
    },
    Released {
        node: i64,
        made: Vec<u8>,
    },
    Restarted,
    /// A success counts as partial if it left out nodes that had not succeeded.
    Ended(RunStatus),
}

/// Makes all of `writes` or none.
pub(super) fn commit(database: &Database, run: i64, writes: &[Write]) -> Result<()> {
    const STARTED: &str = "UPDATE nodes
        SET state = 'started', recipe = ?, result = NULL, value = NULL, cached = 0 WHERE id = ?";
    const SUCCEEDED: &str = "UPDATE nodes
        SET state = 'succeeded', recipe = ?, result = ?, value = ?, micros = coalesce(?, micros)
        WHERE id = ?";
    const CACHE: &str =
        "INSERT OR REPLACE INTO cache (key, op, used, stamp, value) VALUES (?, ?, ?, ?, ?)";
    const ENDED: &str = "UPDATE runs SET outcome = iif(
            ?1 = 'succeeded' AND EXISTS (SELECT 1 FROM nodes WHERE run = ?2 AND state = 'left_undone'),
            'partial', ?1)
        WHERE id = ?2";

    let (sql, now) = (&database.sql, file::now());
    let transaction = database.write()?;
    let execute = |text, values: &[&dyn ToSql]| sql.prepare_cached(text)?.execute(values);
    let mut add_item =
        sql.prepare_cached("INSERT OR REPLACE INTO items (id, input, value) VALUES (?, ?, ?)")?;
    for write in writes {
        match write {
            Write::Item { node, position, element, value } => {
                add_item.execute(params![item_id(*node, *position), element, value])
            }
            Write::Started { node, recipe } => execute(STARTED, params![recipe, node]),
            Write::Succeeded { node, recipe, made, value, micros } => {
                execute(SUCCEEDED, params![recipe, made, value, micros, node])
            }
            Write::State { node, state } => execute(
                "UPDATE nodes SET state = ?1 WHERE id = ?2 AND state != ?1",
                params![state, node],
            ),
            Write::DropItem { node, position } => {
                execute("DELETE FROM items WHERE id = ?", params![item_id(*node, *position)])
            }
            Write::DropItems { node } => {
                let [first, last] = item_ids(*node);
                execute("DELETE FROM items WHERE id BETWEEN ? AND ?", params![first, last])
            }
            Write::Cache { key, op, stamp, value } => {
                execute(CACHE, params![key, op, now, stamp.0, value])
            }
            Write::CacheUsed(key) => {
                execute("UPDATE cache SET used = ? WHERE key = ?", params![now, key])
            }
            Write::CachedItems { node, count } => {
                execute("UPDATE nodes SET cached = ? WHERE id = ?", params![*count as i64, node])
            }
            Write::Released { node, made } => {
                execute("UPDATE nodes SET result = ? WHERE id = ?", params![made, node])
            }
            Write::Restarted => rows::reopen(sql, run),
            Write::Ended(status) => execute(ENDED, params![status.as_str(), run]),
        }?;
    }
    execute("UPDATE runs SET updated = ? WHERE id = ?", params![now, run])?;
    Ok(transaction.commit()?)
}
