//! The changes that a run makes to the file, and their SQL.

use std::sync::LazyLock;

use rusqlite::{Connection, ToSql, params};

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

const ITEM: &str = "INSERT OR REPLACE INTO items (id, input, value) VALUES (?, ?, ?)";

/// So many items go in with one statement, which is quicker than a statement for each.
const BULK: usize = 64;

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
    let mut rest = writes;
    while let Some((write, later)) = rest.split_first() {
        if let Some(later) = add_bulk(sql, rest)? {
            rest = later;
            continue;
        }
        rest = later;
        match write {
            Write::Item { node, position, element, value } => {
                execute(ITEM, params![item_id(*node, *position), element, value])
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

/// If `writes` begin with [`BULK`] items, adds those and gives the rest.
fn add_bulk<'a>(sql: &Connection, writes: &'a [Write]) -> Result<Option<&'a [Write]>> {
    static ITEMS: LazyLock<String> =
        LazyLock::new(|| ITEM.to_owned() + &", (?, ?, ?)".repeat(BULK - 1));

    let is_item = |write: &Write| matches!(write, Write::Item { .. });
    let bulk = writes.split_at_checked(BULK).filter(|(first, _)| first.iter().all(is_item));
    let Some((items, rest)) = bulk else { return Ok(None) };
    let mut insert = sql.prepare_cached(&ITEMS)?;
    for (at, write) in (1..).step_by(3).zip(items) {
        if let Write::Item { node, position, element, value } = write {
            insert.raw_bind_parameter(at, item_id(*node, *position))?;
            insert.raw_bind_parameter(at + 1, element)?;
            insert.raw_bind_parameter(at + 2, value)?;
        }
    }
    insert.raw_execute()?;
    Ok(Some(rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::journal::file::Access;

    #[test]
    fn items_in_bulk_keep_their_order_among_the_other_writes() {
        let path = std::env::temp_dir().join(format!("opweave-bulk-{}.db", Stamp::fresh().0));
        let database = Database::open(&path, Access::Create).unwrap();
        let item = |position: usize, round: u8| Write::Item {
            node: 1,
            position,
            element: [position as u8; 32],
            value: vec![position as u8, round],
        };
        let mut writes = Vec::from_iter((0..2 * BULK + 5).map(|position| item(position, 0)));
        writes.push(Write::DropItem { node: 1, position: 2 * BULK });
        // Each of these comes twice in one statement, and the later one counts.
        writes.extend((0..BULK).map(|at| item(at / 2, 1 + at as u8 % 2)));
        commit(&database, 1, &writes).unwrap();

        let stored = rows::items(&database.sql, 1).unwrap();
        let stored = stored.into_iter().map(|row| (row.position, row.element, row.value));
        let expected = (0..2 * BULK + 5)
            .filter(|&at| at != 2 * BULK)
            .map(|at| (at, vec![at as u8; 32], vec![at as u8, if at < BULK / 2 { 2 } else { 0 }]));
        assert_eq!(Vec::from_iter(stored), Vec::from_iter(expected));
        drop(database);
        std::fs::remove_file(path).unwrap();
    }
}
