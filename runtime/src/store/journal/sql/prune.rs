//! Removing what has not been used, in small transactions: they hold up no run for long, and need
//! little room on a disk that is full.
//!
//! A run goes first, and then whatever has lost its owner. So the next prune finishes one that was killed.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, params};

use super::claim::{self, Fate};
use super::file::{self, Access};
use super::items::{LINK_SPAN, ids_of};
use super::results::family;
use super::row::{all, blob, execute, first};
use super::wait::Wait;
use super::{format1, runs};
use crate::store::journal::error::{Cause, Result};

/// The most rows, or pages, in one transaction.
const STEP: i64 = 256;

/// After working for so long, it takes a break.
const TURN: Duration = Duration::from_millis(25);

/// Of a result or a pass, given the time in `?1` up to which cached ones go.
const IS_DEAD: &str = "iif(owner = 0, used <= ?1, owner NOT IN (SELECT id FROM nodes))";

struct Pruning<'a> {
    sql: Connection,
    path: &'a Path,
    step: Cell<i64>,
    since_break: Cell<Instant>,
}

/// Removes what was last used up to the time `limit`. Gives the number of runs and of cached results.
pub(crate) fn prune(path: &Path, limit: i64) -> Result<(usize, usize)> {
    let sql = Wait::default().retry(path, || file::open(path, Access::Write))?;
    // A short log is written over again and again, where a long one would take room.
    sql.pragma_update(None, "wal_autocheckpoint", 32)?;
    let pruning =
        Pruning { sql, path, step: Cell::new(STEP), since_break: Cell::new(Instant::now()) };
    let (runs, cache_limit) = pruning.runs(limit)?;
    let cached = pruning.results(cache_limit)? + pruning.passes(cache_limit)?;
    let cached = cached + pruning.format1_cache(cache_limit)?;
    pruning.equals()?;
    pruning.shrink()?;
    Ok((runs, cached))
}

impl Pruning<'_> {
    /// One transaction, which is told how many rows to take on. That shrinks to what the disk has room for.
    fn transact<T>(&self, work: impl Fn(&Connection, i64) -> Result<T>) -> Result<T> {
        if self.since_break.get().elapsed() > TURN {
            Wait::default().take_a_break()?;
            self.since_break.set(Instant::now());
        }
        loop {
            let once = || file::transact(&self.sql, || work(&self.sql, self.step.get()));
            match Wait::default().retry(self.path, once) {
                Err(Cause::DiskFull | Cause::Io(_)) if self.step.get() > 1 => {
                    self.step.set(self.step.get() / 4);
                    _ = self.sql.execute_batch("PRAGMA wal_checkpoint");
                }
                done => return done,
            }
        }
    }

    /// Repeats `work` until it changes no row, and gives the number of all that it changed.
    fn repeat(&self, work: impl Fn(&Connection, i64) -> Result<usize>) -> Result<usize> {
        let mut total = 0;
        while let changed @ 1.. = self.transact(&work)? {
            total += changed;
        }
        Ok(total)
    }

    fn read<T>(&self, query: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        Wait::default().retry(self.path, || query(&self.sql))
    }

    /// Also gives the time up to which cached results may go.
    fn runs(&self, limit: i64) -> Result<(usize, i64)> {
        let (mut removed, mut cache_limit) = (0, limit);
        for run in self
            .read(|sql| all::<i64>(sql, "SELECT id FROM runs ORDER BY id", [], |row| row.get(0)))?
        {
            // Runs are claimed in a transaction too, so none is resumed while we look.
            let (rows, needed_since) = self.transact(|sql, _| {
                // A child goes when the run that it is a part of has gone.
                let text = "SELECT started, iif(root IS NULL, updated, ?2), outcome IS 'succeeded', holder, root IS NULL
                    FROM runs own WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM runs WHERE id = own.root)";
                let found = first::<(i64, i64, bool, Option<i64>, bool)>(sql, text, [run, limit], |row| row.try_into())?;
                let Some((started, updated, has_succeeded, holder, is_root)) = found else { return Ok((0, None)) };
                let is_running = holder.is_some_and(|holder| claim::fate(self.path, holder) == Fate::Alive);
                if is_running || updated > limit {
                    // The finished work of its `cache` ops is nowhere else.
                    return Ok((0, (is_running || !has_succeeded).then_some(started)));
                }
                execute(sql, "DELETE FROM nodes WHERE run = ?", [run])?;
                super::charges::remove(sql, run)?;
                execute(sql, "DELETE FROM runs WHERE id = ?", [run])?;
                holder.map_or(Ok(()), |holder| runs::forget_holder(sql, self.path, holder))?;
                Ok((usize::from(is_root), None))
            })?;
            removed += rows;
            cache_limit =
                needed_since.map_or(cache_limit, |time| cache_limit.min(time.saturating_sub(1)));
        }
        Ok((removed, cache_limit))
    }

    /// One at a time, since a value may be large.
    fn results(&self, limit: i64) -> Result<usize> {
        let find = format!("SELECT id, owner = 0 FROM results WHERE {IS_DEAD}");
        let remove = format!("DELETE FROM results WHERE id = ?2 AND {IS_DEAD}");
        let mut cached = 0;
        for (id, is_cached) in
            self.read(|sql| all::<(i64, bool)>(sql, &find, [limit], |row| row.try_into()))?
        {
            cached += self.transact(|sql, _| execute(sql, &remove, [limit, id]))?
                * usize::from(is_cached);
        }
        Ok(cached)
    }

    /// An item stays while a pass that stays links to it. Links lead to older passes, so the newest go first.
    fn passes(&self, limit: i64) -> Result<usize> {
        let find = format!("SELECT id, owner, key FROM passes WHERE {IS_DEAD} ORDER BY id DESC");
        let read = |row: &rusqlite::Row<'_>| {
            Ok((row.get(0)?, row.get(1)?, family(row.get(1)?, blob(row, 2))))
        };
        let (mut cached, mut families) = (0, Vec::new());
        for (pass, owner, family) in
            self.read(|sql| all::<(i64, i64, i64)>(sql, &find, [limit], read))?
        {
            self.sweep(pass, limit, "links", "TRUE")?;
            self.sweep(pass, limit, "failures", "TRUE")?;
            let is_unlinked = format!(
                "NOT EXISTS (SELECT 1 FROM links
                    WHERE target BETWEEN items.id - {LINK_SPAN} AND items.id AND target + count > items.id)"
            );
            let removed = self.sweep(pass, limit, "items", &is_unlinked)?;
            cached += if owner == 0 { removed } else { 0 };
            families.push(family);
            let text = format!(
                "DELETE FROM passes WHERE id = ?2 AND {IS_DEAD}
                    AND NOT EXISTS (SELECT 1 FROM items WHERE id BETWEEN ?3 AND ?4)"
            );
            let [from, to] = ids_of(pass);
            self.transact(|sql, _| execute(sql, &text, [limit, pass, from, to]))?;
        }
        families.sort_unstable();
        families.dedup();
        families.into_iter().try_for_each(|family| self.item_keys(family))?;
        Ok(cached)
    }

    /// Removes the rows of a pass that meet a condition, for as long as no run has used the pass again.
    fn sweep(&self, pass: i64, limit: i64, table: &str, condition: &str) -> Result<usize> {
        let last_of_step = format!(
            "SELECT max(id) FROM (SELECT id FROM {table} WHERE id BETWEEN ?3 AND ?4 ORDER BY id LIMIT ?5)
             WHERE EXISTS (SELECT 1 FROM passes WHERE id = ?2 AND {IS_DEAD})"
        );
        let remove = format!("DELETE FROM {table} WHERE id BETWEEN ? AND ? AND {condition}");
        let ([mut from, end], mut removed) = (ids_of(pass), 0);
        while let Some((last, rows)) = self.transact(|sql, step| {
            let last: Option<i64> =
                first(sql, &last_of_step, [limit, pass, from, end, step], |row| row.get(0))?
                    .flatten();
            last.map(|last| Ok((last, execute(sql, &remove, [from, last])?))).transpose()
        })? {
            (from, removed) = (last + 1, removed + rows);
        }
        Ok(removed)
    }

    fn item_keys(&self, family: i64) -> Result<()> {
        const LAST_OF_STEP: &str = "SELECT max(input) FROM
            (SELECT input FROM item_keys WHERE family = ? AND input > ? ORDER BY input LIMIT ?)";
        const REMOVE: &str = "DELETE FROM item_keys WHERE family = ? AND input > ? AND input <= ?
            AND NOT EXISTS (SELECT 1 FROM items WHERE id = item)";
        let mut after = Vec::<u8>::new();
        while let Some(last) = self.transact(|sql, step| {
            let last: Option<Vec<u8>> =
                first(sql, LAST_OF_STEP, params![family, after, step], |row| row.get(0))?.flatten();
            execute(sql, REMOVE, params![family, after, last]).map(|_| last)
        })? {
            after = last;
        }
        Ok(())
    }

    fn equals(&self) -> Result<()> {
        let find = "SELECT DISTINCT node FROM equals WHERE node NOT IN (SELECT id FROM nodes)";
        let remove = "DELETE FROM equals WHERE node = ?1
            AND (content, k) IN (SELECT content, k FROM equals WHERE node = ?1 LIMIT ?2)";
        for node in self.read(|sql| all::<i64>(sql, find, [], |row| row.get(0)))? {
            self.repeat(|sql, step| execute(sql, remove, [node, step]))?;
        }
        Ok(())
    }

    fn format1_cache(&self, limit: i64) -> Result<usize> {
        if !self.read(format1::is_migrated)? {
            return Ok(0);
        }
        let find =
            "SELECT rowid FROM format1_cache WHERE rowid > ? AND used <= ? ORDER BY rowid LIMIT ?";
        let (mut after, mut removed) = (0, 0);
        while let rows @ [.., last] = &self.transact(|sql, step| {
            let rows = all::<i64>(sql, find, [after, limit, step], |row| row.get(0))?;
            rows.iter().try_for_each(|row| {
                execute(sql, "DELETE FROM format1_cache WHERE rowid = ?", [row]).map(drop)
            })?;
            Ok(rows)
        })?[..]
        {
            (after, removed) = (*last, removed + rows.len());
        }
        Ok(removed)
    }

    /// The pragma frees one page for each row that is read.
    fn shrink(&self) -> Result<()> {
        let free = |sql: &Connection, step| {
            let mut vacuum = sql.prepare(&format!("PRAGMA incremental_vacuum({step})"))?;
            Ok(vacuum.query_map([], |_| Ok(()))?.collect::<rusqlite::Result<Vec<()>>>()?.len())
        };
        self.repeat(free)?;
        // The file is cut short when the log is copied into it.
        _ = self.sql.execute_batch("PRAGMA wal_checkpoint");
        Ok(())
    }
}
