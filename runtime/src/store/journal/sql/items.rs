//! The rows of items: saving them, and finding them by what they read or by their number.

use std::collections::HashMap;
use std::sync::LazyLock;

use rusqlite::{Connection, Row, params};

use super::row::{all, blob, execute, first, now, record};
use crate::store::journal::basis::Seen;
use crate::store::journal::error::Result;

/// The most items that one link stands for, which bounds the search for the links to an item.
pub(super) const LINK_SPAN: i64 = 256;

/// So many items go in with one statement, which is quicker than a statement for each.
const BULK: usize = 64;

/// So many items are indexed in one transaction.
const INDEX_STEP: i64 = 16_384;

pub(crate) fn id_of(pass: i64, number: u32) -> i64 {
    (pass << 32) | i64::from(number)
}

/// The first and the last id that an item of the pass can have.
pub(crate) fn ids_of(pass: i64) -> [i64; 2] {
    [id_of(pass, 0), id_of(pass, u32::MAX)]
}

pub(crate) fn pass_of(item: i64) -> i64 {
    item >> 32
}

pub(crate) struct NewItem {
    pub(crate) number: u32,
    pub(crate) input: u128,
    pub(crate) value: Vec<u8>,
    pub(crate) seen: Option<Vec<u8>>,
    pub(crate) pinned: Option<u32>,
}

#[derive(Clone)]
pub(crate) struct ItemRow {
    pub(crate) id: i64,
    pub(crate) value: Vec<u8>,
    /// `Err` if it is damaged.
    pub(crate) seen: Option<std::result::Result<Seen, ()>>,
    pub(crate) pinned: Option<u32>,
}

pub(crate) struct FailedItem {
    pub(crate) number: u32,
    pub(crate) attempts: u32,
    pub(crate) error: String,
    pub(crate) element: Option<Vec<u8>>,
}

pub(crate) fn add(sql: &Connection, pass: i64, items: &[NewItem]) -> Result<()> {
    const ONE: &str = "INSERT OR REPLACE INTO items (made, id, input, value, seen, pinned) VALUES (?1, ?, ?, ?, ?, ?)";
    static MANY: LazyLock<String> =
        LazyLock::new(|| ONE.to_owned() + &", (?1, ?, ?, ?, ?, ?)".repeat(BULK - 1));

    let (bulk, rest) = items.split_at(items.len() / BULK * BULK);
    for (text, items, step) in [(MANY.as_str(), bulk, BULK), (ONE, rest, 1)] {
        if items.is_empty() {
            continue;
        }
        let mut insert = sql.prepare_cached(text)?;
        insert.raw_bind_parameter(1, now())?;
        for items in items.chunks(step) {
            for (at, item) in (2..).step_by(5).zip(items) {
                insert.raw_bind_parameter(at, id_of(pass, item.number))?;
                insert.raw_bind_parameter(at + 1, item.input.to_be_bytes())?;
                insert.raw_bind_parameter(at + 2, &item.value)?;
                insert.raw_bind_parameter(at + 3, &item.seen)?;
                insert.raw_bind_parameter(at + 4, item.pinned)?;
            }
            insert.raw_execute()?;
        }
    }
    let text = "UPDATE passes SET stored = stored + ?, used = ? WHERE id = ?";
    execute(sql, text, [items.len() as i64, now(), pass]).map(drop)
}

/// Records that the items of these numbers are the ones of those ids.
pub(crate) fn link(sql: &Connection, pass: i64, reused: &[(u32, i64)]) -> Result<()> {
    let follows = |a: &(u32, i64), b: &(u32, i64)| (a.0 + 1, a.1 + 1) == *b;
    for stretch in reused.chunk_by(follows).flat_map(|stretch| stretch.chunks(LINK_SPAN as usize)) {
        let (number, target) = stretch[0];
        let values = [id_of(pass, number), stretch.len() as i64, target];
        execute(sql, "INSERT OR REPLACE INTO links (id, count, target) VALUES (?, ?, ?)", values)?;
    }
    Ok(())
}

pub(crate) fn count_for(sql: &Connection, node: i64, more: usize) -> Result<()> {
    execute(sql, "UPDATE nodes SET items = items + ? WHERE id = ?", [more as i64, node]).map(drop)
}

pub(crate) fn add_failure(sql: &Connection, pass: i64, item: &FailedItem) -> Result<()> {
    let text = "INSERT OR REPLACE INTO failures (id, attempts, error, element) VALUES (?, ?, ?, ?)";
    execute(sql, text, params![id_of(pass, item.number), item.attempts, item.error, item.element])
        .map(drop)
}

pub(crate) fn set_seen(sql: &Connection, item: i64, seen: &[u8]) -> Result<()> {
    execute(sql, "UPDATE items SET seen = ? WHERE id = ?", params![seen, item]).map(drop)
}

pub(crate) fn remove(sql: &Connection, item: i64) -> Result<()> {
    execute(sql, "DELETE FROM items WHERE id = ?", [item]).map(drop)
}

fn read_item(row: &Row<'_>) -> rusqlite::Result<ItemRow> {
    let seen = (!blob(row, 2).is_empty()).then(|| record(row, 2).ok_or(()));
    Ok(ItemRow { id: row.get(0)?, value: blob(row, 1).to_vec(), seen, pinned: row.get(3)? })
}

/// The indexed items of a family that read `input`, the newest first.
pub(crate) fn by_input(sql: &Connection, family: i64, input: u128) -> Result<Vec<ItemRow>> {
    let text = "SELECT id, value, seen, pinned FROM item_keys k CROSS JOIN items ON id = item
        WHERE family = ? AND k.input = ? AND length(value) > 0 ORDER BY item DESC";
    all(sql, text, params![family, input.to_be_bytes()], read_item)
}

/// The items that a pass made or reused, from the number `from` on and in order, each with its number.
/// It gives a few hundred at most, and none only if there are no more.
pub(crate) fn page(sql: &Connection, pass: i64, from: u32) -> Result<Vec<(u32, ItemRow)>> {
    let (from, [start, end]) = (id_of(pass, from), ids_of(pass));
    let text = "SELECT id, value, seen, pinned, id FROM items WHERE id BETWEEN ?1 AND ?2
        UNION ALL
        SELECT * FROM (
            SELECT i.id, value, seen, pinned, l.id + i.id - target AS at
            FROM links l CROSS JOIN items i ON i.id BETWEEN max(target, target + ?1 - l.id) AND target + count - 1
            WHERE l.id BETWEEN ?3 AND ?2 ORDER BY l.id, i.id LIMIT ?4)
        ORDER BY 5 LIMIT ?4";
    let values = [from, end, start.max(from - LINK_SPAN), LINK_SPAN];
    all(sql, text, values, |row| Ok((row.get::<_, i64>(4)? as u32, read_item(row)?)))
}

/// Puts the items of a pass into `item_keys`, a step at a time.
pub(crate) struct Indexing {
    pass: i64,
    family: i64,
    stored: i64,
    next: i64,
    /// Format 1 recorded a whole hash, and not how many equal ones came before it.
    equals: HashMap<u128, u128>,
}

impl Indexing {
    pub(crate) fn new(pass: i64, family: i64, stored: i64) -> Indexing {
        Indexing { pass, family, stored, next: id_of(pass, 0), equals: HashMap::new() }
    }

    /// Whether more is left.
    pub(crate) fn step(&mut self, sql: &Connection) -> Result<bool> {
        let text = "SELECT id, input FROM items WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?";
        let mut keys = all(sql, text, [self.next, ids_of(self.pass)[1], INDEX_STEP], |row| {
            let input = blob(row, 1);
            let mut key = input.first_chunk().map_or(0, |half| u128::from_be_bytes(*half));
            if input.len() > 16 {
                key =
                    key.wrapping_add(*self.equals.entry(key).and_modify(|k| *k += 1).or_default());
            }
            Ok((key, row.get::<_, i64>(0)?))
        })?;
        self.next = keys.last().map_or(self.next, |(_, id)| id + 1);
        keys.sort_unstable();
        let mut insert = sql.prepare_cached("INSERT OR IGNORE INTO item_keys VALUES (?, ?, ?)")?;
        for (input, item) in &keys {
            insert.execute(params![self.family, input.to_be_bytes(), item])?;
        }
        let has_more = keys.len() as i64 == INDEX_STEP;
        if !has_more {
            execute(sql, "UPDATE passes SET indexed = ? WHERE id = ?", [self.stored, self.pass])?;
        }
        Ok(has_more)
    }
}

/// Which of the equal elements of a stream this one is: the one that it was under the same lineage,
/// else one that `pass` has not claimed, else one more. The first is apart in these statements, so
/// that an element without an equal touches no index.
pub(crate) fn claim_k(
    sql: &Connection,
    node: i64,
    pass: i64,
    content: u128,
    lineage: u128,
) -> Result<u32> {
    let (content, lineage) = (content.to_be_bytes(), lineage.to_be_bytes());
    let values = params![node, content, lineage, pass];
    if execute(sql, "INSERT OR IGNORE INTO equals VALUES (?1, ?2, 0, ?3, ?4)", values)? == 1 {
        return Ok(0);
    }
    let text = "SELECT coalesce(
        (SELECT k FROM equals WHERE node = ?1 AND content = ?2 AND k = 0 AND lineage = ?3 AND pass < ?4),
        (SELECT k FROM equals INDEXED BY equals_by_lineage
            WHERE node = ?1 AND content = ?2 AND k > 0 AND lineage = ?3 AND pass < ?4),
        (SELECT k FROM equals WHERE node = ?1 AND content = ?2 AND k = 0 AND pass < ?4),
        (SELECT k FROM equals INDEXED BY equals_by_pass
            WHERE node = ?1 AND content = ?2 AND k > 0 AND pass < ?4),
        (SELECT max(k) + 1 FROM equals WHERE node = ?1 AND content = ?2))";
    let k = first(sql, text, values, |row| row.get(0))?.unwrap_or(0);
    execute(
        sql,
        "REPLACE INTO equals VALUES (?, ?, ?, ?, ?)",
        params![node, content, k, lineage, pass],
    )?;
    Ok(k)
}
