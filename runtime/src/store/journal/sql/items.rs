//! The rows of items: saving them, and finding them by their number.

use std::sync::LazyLock;

use rusqlite::{Connection, Row, params};

use super::row::{all, blob, execute, first, now, record};
use crate::store::journal::basis::Seen;
use crate::store::journal::error::Result;

/// The most items that one link stands for, which bounds the search for the links to an item.
pub(super) const LINK_SPAN: i64 = 256;

/// So many items go in with one statement, which is quicker than a statement for each.
const BULK: usize = 64;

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
    /// Its lineage, if `input` does not say which of the equal elements it had.
    pub(crate) place: Option<i64>,
}

#[derive(Clone)]
pub(crate) struct ItemRow {
    pub(crate) id: i64,
    pub(crate) value: Vec<u8>,
    /// `Err` if it is damaged.
    pub(crate) seen: Option<std::result::Result<Seen, ()>>,
    pub(crate) pinned: Option<u32>,
    /// Format 1 did not record it.
    pub(crate) made: Option<i64>,
}

pub(crate) struct FailureRow {
    pub(crate) number: u32,
    pub(crate) position: Option<usize>,
    pub(crate) attempts: u32,
    pub(crate) error: String,
    pub(crate) element: Option<Vec<u8>>,
}

/// How rows go in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Insert {
    One,
    Many,
    /// Their ids go on from the table's last. Left to SQLite, they cost no search.
    Next,
}

impl Insert {
    fn text(self) -> &'static str {
        static TEXTS: LazyLock<[String; 3]> =
            LazyLock::new(|| [Insert::One, Insert::Many, Insert::Next].map(Insert::write));
        &TEXTS[self as usize]
    }

    fn write(self) -> String {
        let (or, id, its) =
            if self == Insert::Next { ("FAIL", "", "") } else { ("REPLACE", ", id", ", ?") };
        let count = if self == Insert::One { 1 } else { BULK };
        let rows = vec![format!("(?1, ?, ?, ?, ?, ?{its})"); count].join(", ");
        let columns = "made, input, value, seen, pinned, place";
        format!("INSERT OR {or} INTO items ({columns}{id}) VALUES {rows}")
    }

    fn run(self, sql: &Connection, pass: i64, items: &[NewItem]) -> Result<()> {
        let mut insert = sql.prepare_cached(self.text())?;
        insert.raw_bind_parameter(1, now())?;
        for (at, item) in (2..).step_by(if self == Insert::Next { 5 } else { 6 }).zip(items) {
            insert.raw_bind_parameter(at, item.input.to_be_bytes())?;
            insert.raw_bind_parameter(at + 1, &item.value)?;
            // A parameter that is not bound is null.
            if item.seen.is_some() || item.pinned.is_some() {
                insert.raw_bind_parameter(at + 2, &item.seen)?;
                insert.raw_bind_parameter(at + 3, item.pinned)?;
            }
            if let Some(place) = item.place {
                insert.raw_bind_parameter(at + 4, place)?;
            }
            if self != Insert::Next {
                insert.raw_bind_parameter(at + 5, id_of(pass, item.number))?;
            }
        }
        Ok(insert.raw_execute().map(drop)?)
    }
}

pub(crate) fn add(sql: &Connection, pass: i64, items: &[NewItem]) -> Result<()> {
    let (bulks, rest) = items.as_chunks::<BULK>();
    let mut last = None;
    if !bulks.is_empty() {
        last = first(sql, "SELECT id FROM items ORDER BY id DESC LIMIT 1", [], |row| {
            row.get::<_, i64>(0)
        })?;
    }
    for bulk in bulks {
        let ids = || bulk.iter().map(|item| id_of(pass, item.number));
        let goes_on = last.is_some_and(|last| ids().eq((last + 1..).take(BULK)));
        if goes_on { Insert::Next } else { Insert::Many }.run(sql, pass, bulk)?;
        last = last.max(ids().max());
    }
    rest.chunks(1).try_for_each(|item| Insert::One.run(sql, pass, item))?;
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

/// An item that was looked up under `number`, before its position was known.
pub(crate) struct Placing {
    pub(crate) position: u32,
    pub(crate) number: u32,
    pub(crate) reused: Option<i64>,
}

impl Placing {
    pub(crate) fn link(&self, pass: i64) -> (u32, i64) {
        (self.position, self.reused.unwrap_or(id_of(pass, self.number)))
    }
}

pub(crate) fn place(sql: &Connection, pass: i64, mut items: Vec<Placing>) -> Result<()> {
    items.sort_unstable_by_key(|item| item.position);
    for item in items.iter().filter(|item| item.reused.is_none()) {
        let values = params![item.position, id_of(pass, item.number)];
        execute(sql, "UPDATE failures SET position = ? WHERE id = ?", values)?;
    }
    link(sql, pass, &Vec::from_iter(items.iter().map(|item| item.link(pass))))
}

pub(crate) fn count_for(sql: &Connection, node: i64, more: usize) -> Result<()> {
    execute(sql, "UPDATE nodes SET items = items + ? WHERE id = ?", [more as i64, node]).map(drop)
}

pub(crate) fn add_failure(sql: &Connection, pass: i64, item: &FailureRow) -> Result<()> {
    let text =
        "REPLACE INTO failures (id, position, attempts, error, element) VALUES (?, ?, ?, ?, ?)";
    let (id, position) = (id_of(pass, item.number), item.position.map(|position| position as i64));
    execute(sql, text, params![id, position, item.attempts, item.error, item.element]).map(drop)
}

/// Up to `count` of the failures of a pass, from the number `from` on.
pub(crate) fn failures(
    sql: &Connection,
    pass: i64,
    from: u32,
    count: usize,
) -> Result<Vec<FailureRow>> {
    let text = "SELECT id, position, attempts, error, element FROM failures WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?";
    all(sql, text, [id_of(pass, from), ids_of(pass)[1], count as i64], |row| {
        let (number, position) =
            (row.get::<_, i64>(0)? as u32, row.get::<_, Option<i64>>(1)?.map(|at| at as usize));
        Ok(FailureRow {
            number,
            position,
            attempts: row.get(2)?,
            error: row.get(3)?,
            element: row.get(4)?,
        })
    })
}

pub(crate) fn set_seen(sql: &Connection, item: i64, seen: &[u8]) -> Result<()> {
    execute(sql, "UPDATE items SET seen = ? WHERE id = ?", params![seen, item]).map(drop)
}

pub(crate) fn remove(sql: &Connection, item: i64) -> Result<()> {
    execute(sql, "DELETE FROM items WHERE id = ?", [item]).map(drop)
}

pub(super) fn read_item(row: &Row<'_>) -> rusqlite::Result<ItemRow> {
    let seen = (!blob(row, 2).is_empty()).then(|| record(row, 2).ok_or(()));
    Ok(ItemRow {
        id: row.get(0)?,
        value: blob(row, 1).to_vec(),
        seen,
        pinned: row.get(3)?,
        made: row.get(4)?,
    })
}

/// `None` if it has been pruned.
pub(crate) fn by_id(sql: &Connection, item: i64) -> Result<Option<ItemRow>> {
    first(sql, "SELECT id, value, seen, pinned, made FROM items WHERE id = ?", [item], read_item)
}

/// The items that a pass made or reused, from the number `from` on and in order, each with its number.
/// It gives a few hundred at most, and none only if there are no more.
pub(crate) fn page(sql: &Connection, pass: i64, from: u32) -> Result<Vec<(u32, ItemRow)>> {
    let (from, [start, end]) = (id_of(pass, from), ids_of(pass));
    let text = "SELECT id, value, seen, pinned, made, id FROM items WHERE id BETWEEN ?1 AND ?2
        UNION ALL
        SELECT * FROM (
            SELECT i.id, value, seen, pinned, made, l.id + i.id - target AS at
            FROM links l CROSS JOIN items i ON i.id BETWEEN max(target, target + ?1 - l.id) AND target + count - 1
            WHERE l.id BETWEEN ?3 AND ?2 ORDER BY l.id, i.id LIMIT ?4)
        ORDER BY 6 LIMIT ?4";
    let values = [from, end, start.max(from - LINK_SPAN), LINK_SPAN];
    all(sql, text, values, |row| Ok((row.get::<_, i64>(5)? as u32, read_item(row)?)))
}

/// The id of the result that a pass has made or reused at this position.
pub(super) fn result_at(sql: &Connection, pass: i64, position: u32) -> Result<Option<i64>> {
    let text = "SELECT id FROM items WHERE length(value) > 0 AND id IN (
        SELECT ?1 UNION ALL SELECT target + ?1 - id FROM links WHERE id BETWEEN ?2 AND ?1 AND id + count > ?1)";
    let id = id_of(pass, position);
    first(sql, text, [id, id_of(pass, 0).max(id - LINK_SPAN)], |row| row.get(0))
}
