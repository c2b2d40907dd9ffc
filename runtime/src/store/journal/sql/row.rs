//! Columns, as the program's own types.

use std::time::{Duration, SystemTime};

use rusqlite::{Connection, Params, Row};
use serde::Deserialize;

use crate::encoding::codec;
use crate::model::duration::since_1970;
use crate::store::journal::error::Result;

/// The `owner` of the results that all runs share.
pub(crate) const CACHE: i64 = 0;

/// The present, as the file keeps times.
pub(crate) fn now() -> i64 {
    since_1970(SystemTime::now()).as_millis().try_into().unwrap_or(i64::MAX)
}

/// The time that lies `age` back.
pub(crate) fn ago(age: Duration) -> i64 {
    now().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX))
}

/// A time of the file's, within the years that can be written with four digits.
pub(crate) fn time(millis: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH
        + Duration::from_millis(millis.clamp(0, 253_402_300_799_000).cast_unsigned())
}

/// Anything but a blob reads as no bytes, which then fail to decode like any other damage.
pub(super) fn blob<'a>(row: &'a Row<'_>, column: usize) -> &'a [u8] {
    row.get_ref(column).ok().and_then(|value| value.as_blob().ok()).unwrap_or_default()
}

/// One of the journal's own records. One that does not decode counts as none.
pub(crate) fn record<T: Deserialize<'static>>(row: &Row<'_>, column: usize) -> Option<T> {
    codec::decode(blob(row, column)).ok()
}

/// Runs a statement, and gives the number of rows that it changed.
pub(super) fn execute(sql: &Connection, text: &str, values: impl Params) -> Result<usize> {
    Ok(sql.prepare_cached(text)?.execute(values)?)
}

pub(crate) fn all<T>(
    sql: &Connection,
    text: &str,
    values: impl Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    Ok(sql.prepare_cached(text)?.query_map(values, read)?.collect::<rusqlite::Result<_>>()?)
}

pub(super) fn first<T>(
    sql: &Connection,
    text: &str,
    values: impl Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<Option<T>> {
    Ok(sql.prepare_cached(text)?.query_map(values, read)?.next().transpose()?)
}
