//! What the attempts of a run have taken from its pools.

use std::time::Duration;

use rusqlite::{Connection, params};

use super::row::{all, execute, record};
use crate::model::duration::micros;
use crate::model::pool::{Charge, Costs};
use crate::store::journal::error::Result;
use crate::store::journal::recipe::bytes_of;
use crate::store::seam::PoolCharge;

fn column(date: Duration) -> i64 {
    micros(date).try_into().unwrap_or(i64::MAX)
}

pub(crate) fn add(sql: &Connection, run: i64, entry: &PoolCharge) -> Result<()> {
    let PoolCharge { pool, known_to, date, counts_for, charge } = entry;
    for (unit, amount) in charge.costs.iter() {
        let text = "INSERT INTO spending (run, pool, unit, amount) VALUES (?, ?, ?, ?)
                    ON CONFLICT DO UPDATE SET amount = amount + excluded.amount";
        execute(sql, text, params![run, pool, unit, amount])?;
    }
    if counts_for.is_zero() {
        return Ok(());
    }
    let (expires, date) = (column(date.saturating_add(*counts_for)), column(*date));
    execute(sql, "DELETE FROM charges WHERE run = ? AND expires <= ?", [run, date])?;
    let text = "INSERT INTO charges (run, pool, known_to, made, expires, charge) VALUES (?, ?, ?, ?, ?, ?)";
    execute(sql, text, params![run, pool, known_to.cast_signed(), date, expires, bytes_of(charge)])
        .map(drop)
}

pub(crate) fn total(sql: &Connection, run: i64, pool: &str) -> Result<Costs> {
    let text = "SELECT unit, amount FROM spending WHERE run = ? AND pool = ?";
    let mut total = Costs::default();
    for (unit, amount) in all::<(String, f64)>(sql, text, params![run, pool], |row| row.try_into())?
    {
        total.add(&unit.into(), amount);
    }
    Ok(total)
}

#[cfg(feature = "cli")]
pub(crate) fn totals(sql: &Connection, run: i64) -> Result<Vec<(String, Costs)>> {
    let text = "SELECT DISTINCT pool FROM spending WHERE run = ? ORDER BY pool";
    let pools: Vec<String> = all(sql, text, [run], |row| row.get(0))?;
    pools.into_iter().map(|pool| total(sql, run, &pool).map(|total| (pool, total))).collect()
}

/// The charges that the pool `taker` does not know, oldest first. From now on it does.
pub(crate) fn take(
    sql: &Connection,
    run: i64,
    pool: &str,
    taker: u64,
) -> Result<Vec<(Duration, Charge)>> {
    const UNKNOWN: &str = "run = ?1 AND pool = ?2 AND known_to != ?3";
    let values = params![run, pool, taker.cast_signed()];
    let text = format!("SELECT made, charge FROM charges WHERE {UNKNOWN} ORDER BY made, rowid");
    let charges = all(sql, &text, values, |row| {
        let date = Duration::from_micros(row.get::<_, i64>(0)?.max(0).cast_unsigned());
        Ok(record(row, 1).map(|charge| (date, charge)))
    })?;
    execute(sql, &format!("UPDATE charges SET known_to = ?3 WHERE {UNKNOWN}"), values)?;
    Ok(charges.into_iter().flatten().collect())
}

pub(super) fn remove(sql: &Connection, run: i64) -> Result<()> {
    execute(sql, "DELETE FROM spending WHERE run = ?", [run])?;
    execute(sql, "DELETE FROM charges WHERE run = ?", [run]).map(drop)
}
