//! Copying the log into the file, beside the run.
//!
//! That waits for the disk twice. Left to SQLite it is done by whoever commits, and meanwhile every item
//! of a quick run would wait to be saved.

use std::path::Path;
use std::thread::{self, JoinHandle};

use rusqlite::{Connection, OpenFlags};

use super::file;
use super::row::first;
use crate::store::journal::error::Result;

/// So many pages of the log are worth copying. It is SQLite's own measure.
const PAGES: i64 = 1_000;

/// A log starts over only if nothing was added while it was copied. At this length the writer waits
/// for that, so a slow disk slows the run.
const MOST_PAGES: i64 = 8 * PAGES;

/// Before this version of SQLite, copying beside another connection's commit could damage the file.
const SAFE_SINCE: i32 = 3_051_003;

/// Dropping it waits for the copy under way.
pub(super) struct Checkpoints(Option<JoinHandle<()>>);

impl Checkpoints {
    /// `None` if they stay with SQLite.
    pub(super) fn take_over(sql: &Connection) -> Result<Option<Checkpoints>> {
        if rusqlite::version_number() < SAFE_SINCE {
            return Ok(None);
        }
        sql.pragma_update(None, "wal_autocheckpoint", 0)?;
        Ok(Some(Checkpoints(None)))
    }

    /// A copy that fails loses nothing, and a later commit tries again.
    pub(super) fn after_commit(&mut self, sql: &Connection, path: &Path) {
        let lengths =
            first(sql, "PRAGMA wal_checkpoint(NOOP)", [], |row| Ok((row.get(1)?, row.get(2)?)));
        let Ok(Some::<(i64, i64)>((logged, copied))) = lengths else { return };
        if logged >= MOST_PAGES {
            self.wait();
            copy(sql);
        } else if logged - copied >= PAGES && self.0.as_ref().is_none_or(JoinHandle::is_finished) {
            let (path, thread) = (path.to_owned(), thread::Builder::new());
            let work = move || {
                file::connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE).iter().for_each(copy)
            };
            self.0 = thread.name("opweave-journal".to_owned()).spawn(work).ok();
        }
    }

    fn wait(&mut self) {
        _ = self.0.take().map(JoinHandle::join);
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        self.wait();
    }
}

fn copy(sql: &Connection) {
    _ = sql.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
}
