//! Writes, queued and committed in groups.
//!
//! Whoever needs a write to be safe commits the whole queue. A thread of the writer's own does so
//! for the writes that nobody waits for: the items of a fan-out.

use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use rusqlite::Connection;

use super::claim::Claim;
use super::error::{Cause, Result};
use super::file::Database;
use super::writes::{Write, commit};
use crate::model::sync::lock;

/// The thread's rest between commits, in which the next group gathers.
const REST: Duration = Duration::from_millis(1);

/// Dropping it commits what is queued, in the background, and then gives up the claim.
pub(super) struct Writer(Arc<Shared>);

struct Shared {
    run: i64,
    /// `None` once closed. The file is closed before the claim is given up.
    open: Mutex<Option<(Database, Claim)>>,
    queue: Mutex<Queue>,
    queued: Condvar,
    /// After one failed commit all later ones fail, or the file could hold a result without the
    /// ones that it was made from.
    failure: OnceLock<Cause>,
}

#[derive(Default)]
struct Queue {
    writes: Vec<Write>,
    thread_waits: bool,
    dropped: bool,
}

impl Writer {
    pub(super) fn start(database: Database, run: i64, claim: Claim) -> Result<Writer> {
        let shared = Arc::new(Shared {
            run,
            open: Mutex::new(Some((database, claim))),
            queue: Mutex::default(),
            queued: Condvar::new(),
            failure: OnceLock::new(),
        });
        let writer = Writer(Arc::clone(&shared));
        thread::Builder::new().name("opweave-journal".to_owned()).spawn(move || shared.serve())?;
        Ok(writer)
    }

    /// Does not block. Writes are committed in the order in which they were queued.
    pub(super) fn queue(&self, write: Write) {
        let mut queue = lock(&self.0.queue);
        queue.writes.push(write);
        if std::mem::take(&mut queue.thread_waits) {
            self.0.queued.notify_one();
        }
    }

    /// Blocks until all that is queued is committed.
    pub(super) fn flush(&self) -> Result<()> {
        self.read(|_| Ok(()))
    }

    /// Blocks. The query sees all that was queued before.
    pub(super) fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.0.flush_then(query)
    }

    pub(super) fn check(&self) -> Result<()> {
        self.0.check()
    }

    /// Blocks until the file is closed and the claim is free.
    pub(super) fn close(&self) {
        self.0.close();
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        lock(&self.0.queue).dropped = true;
        self.0.queued.notify_one();
    }
}

impl Shared {
    fn serve(&self) {
        loop {
            let waited = self.queued.wait_while(lock(&self.queue), |queue| {
                queue.thread_waits = queue.writes.is_empty() && !queue.dropped;
                queue.thread_waits
            });
            if waited.unwrap_or_else(PoisonError::into_inner).dropped {
                return self.close();
            }
            // A failure is kept, and reaches the run with its next item or commit.
            _ = self.flush_then(|_| Ok(()));
            thread::sleep(REST);
        }
    }

    fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    fn flush_then<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let open = lock(&self.open);
        let writes = std::mem::take(&mut lock(&self.queue).writes);
        self.check()?;
        let closed = || Cause::Io("its run has ended".to_owned());
        let (database, _) = open.as_ref().ok_or_else(closed)?;
        if !writes.is_empty() {
            let committed = commit(database, self.run, &writes);
            committed.map_err(|cause| self.failure.get_or_init(|| cause).clone())?;
        }
        query(&database.sql)
    }

    fn close(&self) {
        _ = self.flush_then(|_| Ok(()));
        // Under the lock, so that a second caller returns only once the claim is free.
        *lock(&self.open) = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::journal::JournalErrorKind;
    use crate::store::journal::file::Access;
    use crate::store::journal::recipe::Stamp;
    use crate::store::journal::rows;

    #[test]
    fn after_a_full_disk_nothing_more_is_written() {
        let path = std::env::temp_dir().join(format!("opweave-full-{}.db", Stamp::fresh().0));
        let database = Database::open(&path, Access::Create).unwrap();
        database.sql.pragma_update(None, "max_page_count", 32).unwrap();
        let run = rows::begin_run(&database, "full".to_owned()).unwrap();
        let writer = Writer::start(database, run.row, run.claim).unwrap();
        let save = |position, bytes| {
            writer.queue(Write::Item {
                node: 1,
                position,
                element: [0; 32],
                value: vec![0; bytes],
            });
            writer.flush().map_err(|cause| cause.at(&path).kind())
        };
        let full = Err(JournalErrorKind::DiskFull);
        assert_eq!([save(0, 10), save(1, 1 << 20), save(2, 10)], [Ok(()), full, full]);
        writer.close();
        let kept = rows::items(&Database::open(&path, Access::Read).unwrap().sql, 1).unwrap();
        assert_eq!(kept.len(), 1);
        std::fs::remove_file(path).unwrap();
    }
}
