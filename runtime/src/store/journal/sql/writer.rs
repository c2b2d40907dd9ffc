//! The one connection that all the runs of a process have to a journal, and their queue of writes.
//!
//! Writes are committed in groups. Whoever needs one to be safe commits the queue up to it, and a
//! thread does so for the writes that nobody waits for.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tokio::sync::Semaphore;

use super::claim::Holder;
use super::file::{self, Access};
use super::runs::{self, Claims};
use super::wait::Wait;
use crate::model::sync::lock;
use crate::store::files::Spared;
use crate::store::journal::error::{Cause, Result};

/// How many of the runs' blocking calls may take a thread at once.
const THREADS: usize = 16;

/// A transaction takes no more writes after this long, so that other processes get their turn.
const TURN: Duration = Duration::from_millis(50);

/// The thread lets a group gather for so long, and ends when it has had nothing to do for `IDLE`.
const REST: Duration = Duration::from_millis(2);
const IDLE: Duration = Duration::from_millis(500);

/// So many writes may wait for the thread.
const BACKLOG: usize = 64;

type Write = Box<dyn FnOnce(&Connection) -> Result<()> + Send>;

/// By the path as it was given, before anything blocks; and by where that leads.
static GATES: Mutex<BTreeMap<PathBuf, Weak<Semaphore>>> = Mutex::new(BTreeMap::new());
static JOURNALS: Mutex<BTreeMap<PathBuf, Weak<Shared>>> = Mutex::new(BTreeMap::new());

fn share<T>(
    known: &mut BTreeMap<PathBuf, Weak<T>>,
    path: &Path,
    make: impl FnOnce() -> T,
) -> Arc<T> {
    known.retain(|_, shared| shared.strong_count() > 0);
    known.get(path).and_then(Weak::upgrade).unwrap_or_else(|| {
        let made = Arc::new(make());
        known.insert(path.to_owned(), Arc::downgrade(&made));
        made
    })
}

/// What bounds the threads that the runs on a journal take. Does not block.
pub(crate) fn gate(path: &Path) -> Arc<Semaphore> {
    share(&mut lock(&GATES), path, || Semaphore::new(THREADS))
}

/// One run's way to the file. Dropping it commits what is queued, in the background, and then gives
/// up the claim. Its methods block, unless they say otherwise.
pub(crate) struct Writer {
    shared: Arc<Shared>,
    run: Arc<RunWrites>,
}

struct RunWrites {
    row: i64,
    /// After one failed commit all later ones fail, or the file could hold a result without the
    /// ones that it was made from.
    failure: OnceLock<Cause>,
    /// The ticket of its last write.
    last: OnceLock<u64>,
}

struct Shared {
    path: PathBuf,
    /// `None` while no run has a claim. It is never held while the file is waited for.
    open: Mutex<Option<Open>>,
    queue: Mutex<Queue>,
    queued: Condvar,
    /// How many writes have been committed or have failed.
    done: AtomicU64,
}

/// The file is closed before the holder lets go.
struct Open {
    sql: Connection,
    /// A copy has none.
    holder: Option<Holder>,
    claimed: BTreeSet<i64>,
    _spared: Spared,
}

#[derive(Default)]
struct Queue {
    /// Without a write, the entry ends its run.
    entries: VecDeque<(Arc<RunWrites>, Option<Write>)>,
    tickets: u64,
    has_thread: bool,
}

impl Writer {
    /// Opens the file if it is not open, and lets `enter` claim a run, in a transaction.
    pub(crate) fn enter<T>(
        path: &Path,
        access: Access,
        wait: &Wait,
        enter: impl FnMut(&Connection, &Claims<'_>) -> Result<(i64, T)>,
    ) -> Result<(Writer, T)> {
        // Under the lock, so that no connection is opened while a new file's descriptor is.
        let mut journals = lock(&JOURNALS);
        let path = file::locate(path, access)?;
        let shared = share(&mut journals, &path, || Shared::new(path.clone(), None));
        drop(journals);
        Writer::claim(shared, access, wait, enter)
    }

    /// The same on a copy, so that the file stays as it is.
    pub(crate) fn enter_copy<T>(
        path: &Path,
        access: Access,
        enter: impl FnMut(&Connection, &Claims<'_>) -> Result<(i64, T)>,
    ) -> Result<(Writer, T)> {
        let located = match file::locate(path, Access::Read) {
            Err(Cause::Missing) if access == Access::Create => None,
            located => Some(located?),
        };
        let (sql, path) =
            (file::copy(located.as_deref())?, located.unwrap_or_else(|| path.to_owned()));
        let open =
            Open { sql, holder: None, claimed: BTreeSet::new(), _spared: Spared::new(&path) };
        Writer::claim(Arc::new(Shared::new(path, Some(open))), access, &Wait::default(), enter)
    }

    fn claim<T>(
        shared: Arc<Shared>,
        access: Access,
        wait: &Wait,
        mut enter: impl FnMut(&Connection, &Claims<'_>) -> Result<(i64, T)>,
    ) -> Result<(Writer, T)> {
        let path = &shared.path;
        let (row, entered) = wait.retry(path, || {
            let mut open = lock(&shared.open);
            let Open { sql, holder, claimed, .. } = match &mut *open {
                Some(open) => open,
                closed => closed.insert(Open::new(path, access)?),
            };
            let claims =
                Claims { journal: path, holder: holder.as_ref().map(|holder| holder.id), claimed };
            let entered = file::transact(sql, || enter(sql, &claims));
            claimed.extend(entered.iter().map(|(row, _)| row));
            open.take_if(|open| open.claimed.is_empty());
            entered
        })?;
        let run = Arc::new(RunWrites { row, failure: OnceLock::new(), last: OnceLock::new() });
        Ok((Writer { shared, run }, entered))
    }

    /// Does not block. Writes are committed in the order in which they were queued.
    pub(crate) fn queue(&self, write: impl FnOnce(&Connection) -> Result<()> + Send + 'static) {
        if self.run.last.get().is_none() {
            self.shared.push(&self.run, Some(Box::new(write)));
        }
    }

    /// Returns when all that is queued is committed.
    pub(crate) fn flush(&self, wait: &Wait) -> Result<()> {
        self.check()?;
        let ticket = lock(&self.shared.queue).tickets;
        self.note_failure(self.shared.commit_up_to(ticket, wait))?;
        self.check()
    }

    /// For one who queues writes without end: waits for them if many have gathered.
    pub(crate) fn keep_up(&self, wait: &Wait) -> Result<()> {
        let is_behind = lock(&self.shared.queue).entries.len() > BACKLOG;
        if is_behind { self.flush(wait) } else { Ok(()) }
    }

    /// Commits a write that has an answer, after all that is queued.
    pub(crate) fn transact<T>(
        &self,
        wait: &Wait,
        mut work: impl FnMut(&Connection) -> Result<T>,
    ) -> Result<T> {
        self.flush(wait)?;
        self.note_failure(self.read(wait, |sql| file::transact(sql, || work(sql))))
    }

    /// The query sees what is committed.
    pub(crate) fn read<T>(
        &self,
        wait: &Wait,
        mut query: impl FnMut(&Connection) -> Result<T>,
    ) -> Result<T> {
        wait.retry(&self.shared.path, || {
            query(&lock(&self.shared.open).as_ref().ok_or_else(ended)?.sql)
        })
    }

    /// Does not block.
    pub(crate) fn check(&self) -> Result<()> {
        let ended = self.run.last.get().map(|_| ended());
        self.run.failure.get().cloned().or(ended).map_or(Ok(()), Err)
    }

    /// Returns when the claim is free, or the wait is over. The rest then goes on in the background.
    pub(crate) fn close(&self, wait: &Wait) {
        _ = self.shared.commit_up_to(self.end(), wait);
    }

    fn end(&self) -> u64 {
        *self.run.last.get_or_init(|| self.shared.push(&self.run, None))
    }

    fn note_failure<T>(&self, done: Result<T>) -> Result<T> {
        done.map_err(|cause| match cause {
            Cause::GaveUp => cause,
            _ => self.run.failure.get_or_init(|| cause).clone(),
        })
    }
}

fn ended() -> Cause {
    Cause::Io("its run has ended".to_owned())
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.end();
    }
}

impl Open {
    fn new(path: &Path, access: Access) -> Result<Open> {
        let _spared = Spared::new(path);
        let sql = file::open(path, access)?;
        Ok(Open { sql, holder: Some(Holder::new(path)?), claimed: BTreeSet::new(), _spared })
    }
}

impl Shared {
    fn new(path: PathBuf, open: Option<Open>) -> Shared {
        let (queue, queued, done) = Default::default();
        Shared { path, open: Mutex::new(open), queue, queued, done }
    }

    /// Gives the entry's ticket.
    fn push(self: &Arc<Self>, run: &Arc<RunWrites>, write: Option<Write>) -> u64 {
        let mut queue = lock(&self.queue);
        queue.entries.push_back((Arc::clone(run), write));
        queue.tickets += 1;
        if !queue.has_thread {
            // Without a thread the writes wait for the next flush.
            let (shared, thread) = (Arc::clone(self), thread::Builder::new());
            queue.has_thread =
                thread.name("opweave-journal".to_owned()).spawn(move || shared.serve()).is_ok();
        } else if queue.entries.len() == 1 {
            self.queued.notify_one();
        }
        queue.tickets
    }

    fn serve(&self) {
        loop {
            let waited = self
                .queued
                .wait_timeout_while(lock(&self.queue), IDLE, |queue| queue.entries.is_empty());
            let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if queue.entries.is_empty() {
                queue.has_thread = false;
                return;
            }
            let ticket = queue.tickets;
            drop(queue);
            thread::sleep(REST);
            if let Err(cause) = self.commit_up_to(ticket, &Wait::default()) {
                // The runs hear of it with their next write.
                let mut open = lock(&self.open);
                let entries = std::mem::take(&mut lock(&self.queue).entries);
                let taken = entries.into_iter().map(|(run, write)| (run, write.is_none()));
                self.conclude(&mut open, taken.collect(), Err(cause));
            }
        }
    }

    /// It fails only for a locked file. What else goes wrong is noted for the runs that it strikes.
    fn commit_up_to(&self, ticket: u64, wait: &Wait) -> Result<()> {
        while self.done.load(Ordering::Acquire) < ticket {
            wait.retry(&self.path, || self.commit_group(ticket))?;
        }
        Ok(())
    }

    fn commit_group(&self, ticket: u64) -> Result<()> {
        let mut open = lock(&self.open);
        if self.done.load(Ordering::Acquire) >= ticket {
            return Ok(());
        }
        let (began, mut taken) = (Instant::now(), Vec::new());
        let next = || lock(&self.queue).entries.pop_front();
        let committed = open.as_ref().ok_or_else(ended).and_then(|Open { sql, .. }| {
            file::transact(sql, || {
                while let Some((run, write)) =
                    (taken.is_empty() || began.elapsed() < TURN).then(next).flatten()
                {
                    let (row, has_failed) = (run.row, run.failure.get().is_some());
                    let is_new = taken.last().is_none_or(|(last, _)| !Arc::ptr_eq(last, &run));
                    taken.push((run, write.is_none()));
                    match write {
                        _ if has_failed => continue,
                        Some(write) => write(sql)?,
                        None => runs::give_up_claim(sql, row)?,
                    }
                    if is_new {
                        runs::note_write(sql, row)?;
                    }
                }
                Ok(())
            })
        });
        if taken.is_empty() {
            if matches!(committed, Err(Cause::Locked)) {
                return committed;
            }
            taken.extend(next().map(|(run, write)| (run, write.is_none())));
        }
        self.conclude(&mut open, taken, committed);
        Ok(())
    }

    /// `taken` are the entries of a group, each with whether it ends its run.
    fn conclude(
        &self,
        open: &mut Option<Open>,
        taken: Vec<(Arc<RunWrites>, bool)>,
        committed: Result<()>,
    ) {
        for (run, is_end) in &taken {
            if let Err(cause) = &committed {
                run.failure.get_or_init(|| cause.clone());
            }
            if let (true, Some(open)) = (is_end, &mut *open) {
                open.claimed.remove(&run.row);
            }
        }
        open.take_if(|open| open.claimed.is_empty());
        self.done.fetch_add(taken.len() as u64, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::journal::JournalErrorKind;

    #[test]
    fn after_a_full_disk_nothing_more_of_that_run_is_written() {
        let (folder, wait) = (tempfile::TempDir::new().unwrap(), Wait::default());
        let path = folder.path().join("full.db");
        let enter = |id: &str| {
            let begin = |sql: &Connection, claims: &Claims<'_>| {
                Ok((runs::begin(sql, claims, id, None)?, ()))
            };
            Writer::enter(&path, Access::Create, &wait, begin).unwrap().0
        };
        let (struck, other) = (enter("struck"), enter("other"));
        let prepare = "PRAGMA max_page_count = 64; CREATE TABLE filler (bytes)";
        struck.read(&wait, |sql| Ok(sql.execute_batch(prepare)?)).unwrap();
        let fill = |writer: &Writer, bytes: i32| {
            writer.queue(move |sql| {
                Ok(sql.execute("INSERT INTO filler VALUES (zeroblob(?))", [bytes]).map(drop)?)
            });
            writer.flush(&wait).map_err(|cause| cause.at(&path).kind())
        };
        let full = Err(JournalErrorKind::DiskFull);
        let filled = [fill(&struck, 1), fill(&struck, 1 << 20), fill(&struck, 2), fill(&other, 4)];
        assert_eq!(filled, [Ok(()), full, full, Ok(())]);
        let total = |sql: &Connection| {
            Ok(sql.query_row("SELECT sum(length(bytes)) FROM filler", [], |row| {
                row.get::<_, i64>(0)
            })?)
        };
        assert_eq!(other.read(&wait, total).unwrap(), 5);
    }
}
