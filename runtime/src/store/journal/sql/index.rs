//! Finding items by what they read, and telling equal elements apart.

use std::collections::HashMap;

use rusqlite::{Connection, params};

use super::items::{ItemRow, id_of, ids_of, read_item};
use super::row::{all, blob, execute, first};
use crate::store::journal::error::Result;

/// So many items are indexed in one transaction.
const INDEX_STEP: i64 = 16_384;

/// The place of an item whose input says which of the equal elements it had.
pub(crate) const NO_PLACE: i64 = -1;

/// So many entries are read at once in a search among equal elements.
pub(crate) const EQUALS_AT_ONCE: usize = 16;

/// An entry of the index. They are in the order of these fields.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Indexed {
    pub(crate) input: u128,
    pub(crate) place: i64,
    pub(crate) item: i64,
}

/// The indexed items of a family that read `input` at `place`, the newest first.
pub(crate) fn exactly(
    sql: &Connection,
    family: i64,
    input: u128,
    place: i64,
) -> Result<Vec<ItemRow>> {
    let text = "SELECT id, value, seen, pinned, made FROM item_keys k CROSS JOIN items ON id = item
        WHERE family = ? AND k.input = ? AND k.place = ? ORDER BY item DESC";
    all(sql, text, params![family, input.to_be_bytes(), place], read_item)
}

/// The next few entries after `after`, of the items whose element has this hash.
pub(crate) fn equals(
    sql: &Connection,
    family: i64,
    element: u128,
    after: Option<Indexed>,
) -> Result<Vec<Indexed>> {
    let text = "SELECT input, place, item FROM item_keys
        WHERE family = ? AND (input, place, item) > (?, ?, ?) AND input <= ?
        ORDER BY input, place, item LIMIT ?";
    let Indexed { input, place, item } =
        after.unwrap_or(Indexed { input: element, place: NO_PLACE, item: 0 });
    let last = element.saturating_add(u32::MAX.into()).to_be_bytes();
    all(
        sql,
        text,
        params![family, input.to_be_bytes(), place, item, last, EQUALS_AT_ONCE as i64],
        |row| {
            Ok(Indexed {
                input: u128::from_be_bytes(row.get(0)?),
                place: row.get(1)?,
                item: row.get(2)?,
            })
        },
    )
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
        let text =
            "SELECT id, input, place FROM items WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?";
        let mut keys = all(sql, text, [self.next, ids_of(self.pass)[1], INDEX_STEP], |row| {
            let input = blob(row, 1);
            let mut key = input.first_chunk().map_or(0, |half| u128::from_be_bytes(*half));
            if input.len() > 16 {
                key =
                    key.wrapping_add(*self.equals.entry(key).and_modify(|k| *k += 1).or_default());
            }
            Ok((key, row.get::<_, Option<i64>>(2)?.unwrap_or(NO_PLACE), row.get::<_, i64>(0)?))
        })?;
        self.next = keys.last().map_or(self.next, |(.., id)| id + 1);
        keys.sort_unstable();
        let mut insert =
            sql.prepare_cached("INSERT OR IGNORE INTO item_keys VALUES (?, ?, ?, ?)")?;
        for (input, place, item) in &keys {
            insert.execute(params![self.family, input.to_be_bytes(), place, item])?;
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
