//! Writes, queued and committed in groups.
//!
//! Whoever needs a write to be safe commits the whole queue. A thread of the writer's own does so
//! for the writes that nobody waits for: the items of a fan-out.

use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use rusqlite::{Connection, params};

use super::claim::Claim;
use super::error::{Cause, JournalErrorKind, Result};
use super::file::{self, Database};
use super::recipe::{Hash, Stamp};
use super::rows::{self, item_id, item_ids};
use crate::data::sync::lock;

/// The thread's rest between commits, in which the next group gathers.
const REST: Duration = Duration::from_millis(1);

/// `node` is the row of a node.
pub(super) enum Write {
    /// The node is about to run, and what it gave before is void.
    Started {
        node: i64,
        recipe: Vec<u8>,
    },
    Made {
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
    Ended(&'static str),
}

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
        let closed = || JournalErrorKind::Io("its run has ended".to_owned());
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

fn commit(database: &Database, run: i64, writes: &[Write]) -> Result<()> {
    let (sql, now) = (&database.sql, file::now());
    let transaction = database.write()?;
    let execute = |text, values: &[&dyn rusqlite::ToSql]| sql.prepare_cached(text)?.execute(values);
    let mut add_item = sql.prepare_cached("INSERT OR REPLACE INTO items VALUES (?, ?, ?)")?;
    for write in writes {
        match write {
            Write::Item { node, position, element, value } => {
                add_item.execute(params![item_id(*node, *position), element, value])
            }
            Write::Started { node, recipe } => execute(
                "UPDATE nodes SET state = 'started', recipe = ?, result = NULL, value = NULL, cached = 0
                 WHERE id = ?",
                params![recipe, node],
            ),
            Write::Made { node, recipe, made, value, micros } => execute(
                "UPDATE nodes SET state = 'succeeded', recipe = ?, result = ?, value = ?,
                     micros = coalesce(?, micros)
                 WHERE id = ?",
                params![recipe, made, value, micros, node],
            ),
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
            Write::Cache { key, stamp, value } => execute(
                "INSERT OR REPLACE INTO cache VALUES (?, ?, ?, ?)",
                params![key, now, stamp.0, value],
            ),
            Write::CacheUsed(key) => {
                execute("UPDATE cache SET used = ? WHERE key = ?", params![now, key])
            }
            Write::CachedItems { node, count } => execute("UPDATE nodes SET cached = ? WHERE id = ?", params![*count as i64, node]),
Write::Released { node, made } => execute("UPDATE nodes SET result = ? WHERE id = ?", params![made, node]),
Write::Restarted => rows::reopen(sql, run),
            Write::Ended(outcome) => {
                execute("UPDATE runs SET outcome = ? WHERE id = ?", params![outcome, run])
            }
        }?;
    }
    execute("UPDATE runs SET updated = ? WHERE id = ?", params![now, run])?;
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::file::Access;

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
            writer.flush().map_err(|cause| cause.at(&path).kind().clone())
        };
        let full = Err(JournalErrorKind::DiskFull);
        assert_eq!([save(0, 10), save(1, 1 << 20), save(2, 10)], [Ok(()), full.clone(), full]);
        writer.close();
        let kept = rows::items(&Database::open(&path, Access::Read).unwrap().sql, 1).unwrap();
        assert_eq!(kept.len(), 1);
        std::fs::remove_file(path).unwrap();
    }
}
