//! What a migrated journal keeps of format 1: its cache, whose keys cannot be translated without the
//! recipes, and the code that its results have taken on.

use rusqlite::{Connection, params};

use super::row::{blob, execute, first, now};
use crate::store::journal::basis::Judging;
use crate::store::journal::error::Result;
use crate::store::journal::recipe::{Extent, Hash, Method, Recipe, Stamp, hash_of};

pub(crate) struct Cached {
    pub(crate) key: Hash,
    pub(crate) stamp: Stamp,
    /// The pass that has taken it over, or 0 if a node's result has.
    pub(crate) taken: Option<i64>,
    /// For a fan-out, the content hashes of its elements.
    pub(crate) value: Vec<u8>,
}

pub(crate) fn is_migrated(sql: &Connection) -> Result<bool> {
    let query = "SELECT 1 FROM sqlite_master WHERE name = 'format1_cache'";
    Ok(first(sql, query, [], |_| Ok(()))?.is_some())
}

/// Whether the function's results stand for `reach`. They take it on if they have no code yet.
pub(crate) fn take_on(
    sql: &Connection,
    method: &Method,
    reach: u128,
    judging: Judging,
) -> Result<bool> {
    let values = params![hash_of(&(&method.op, &method.module, method.code)), reach.to_be_bytes()];
    let insert = match judging {
        Judging::Strictly => "INSERT OR IGNORE INTO format1_code VALUES (?, ?)",
        Judging::Leniently => "INSERT OR REPLACE INTO format1_code VALUES (?, ?)",
    };
    execute(sql, insert, values)?;
    let query = "SELECT 1 FROM format1_code WHERE function = ? AND reach = ?";
    Ok(first(sql, query, values, |_| Ok(()))?.is_some())
}

/// The key of a node's entry, and then that of its items' recipe.
pub(crate) fn cache_keys(recipe: &Recipe) -> Vec<u8> {
    [Extent::Node, Extent::Items].map(|extent| recipe.format1_key(extent)).concat()
}

pub(crate) fn entry(sql: &Connection, key: Hash) -> Result<Option<Cached>> {
    first(sql, "SELECT stamp, taken, value FROM format1_cache WHERE key = ?", [key], |row| {
        Ok(Cached {
            key,
            stamp: Stamp(row.get(0)?),
            taken: row.get(1)?,
            value: blob(row, 2).to_vec(),
        })
    })
}

/// The entry of an item. One that asked for its position was keyed by that too.
pub(crate) fn item(
    sql: &Connection,
    recipe: &Hash,
    element: &Hash,
    position: Option<usize>,
) -> Result<Option<(Cached, Option<usize>)>> {
    let mut hasher = blake3::Hasher::new();
    hasher.update(recipe).update(element);
    match (entry(sql, hasher.finalize().into())?, position) {
        (None, Some(at)) => {
            let key = hasher.update(&(at as u64).to_le_bytes()).finalize().into();
            Ok(entry(sql, key)?.map(|entry| (entry, position)))
        }
        (found, _) => Ok(found.map(|entry| (entry, None))),
    }
}

/// The entries of the items from `position` on, if all of them are there.
pub(crate) fn items(
    sql: &Connection,
    recipe: &Hash,
    position: usize,
    elements: &[Hash],
) -> Result<Option<Vec<Cached>>> {
    let entry = |(position, element)| {
        Ok(item(sql, recipe, element, Some(position))?.map(|(entry, _)| entry))
    };
    (position..).zip(elements).map(entry).collect()
}

/// From now on the entry is found through what has taken it over, which knows its files and `uses`.
pub(crate) fn take(sql: &Connection, key: &Hash, pass: i64) -> Result<()> {
    execute(sql, "UPDATE format1_cache SET taken = ? WHERE key = ?", params![pass, key]).map(drop)
}

pub(crate) fn note_use(sql: &Connection, keys: &[Hash]) -> Result<()> {
    let (text, now) = ("UPDATE format1_cache SET used = ? WHERE key = ?", now());
    keys.iter().try_for_each(|key| execute(sql, text, params![now, key]).map(drop))
}
