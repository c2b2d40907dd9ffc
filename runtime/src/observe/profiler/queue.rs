//! The bounded queue between running workflows and the thread that writes a recording.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::model::edges::Edges;
use crate::model::event::{Attempt, EventKind};
use crate::model::sync::lock;

const CAPACITY: usize = 8192;
/// The writer is woken for so many records, and otherwise looks by itself every [`LULL`]: waking
/// it for each would cost more than many an op.
const BATCH: usize = 1024;
const LULL: Duration = Duration::from_millis(100);
/// How long a full queue holds up a run. A writer that is merely slower than the ops loses
/// nothing, and a disk that hangs stops no run.
const PATIENCE: Duration = Duration::from_secs(2);

/// Wall-clock time since 1970.
pub(super) type Moment = Duration;

/// What the records of one run share.
pub(super) struct RunTag {
    /// Unlike the id, this differs between the restarts of a run.
    pub(super) key: u64,
    pub(super) id: String,
    pub(super) deps: Arc<Edges>,
}

pub(super) struct Record {
    pub(super) run: Arc<RunTag>,
    pub(super) at: Moment,
    pub(super) what: What,
}

pub(super) enum What {
    Event(EventKind),
    /// An attempt that was found running when the recording began. It started at [`Record::at`].
    Running(Attempt),
    SpanStarted(SpanTag),
    SpanEnded(SpanTag),
    /// Nothing more will come from this run. On a remote worker no `RunEnded` says so.
    Unwatched,
}

#[derive(Clone)]
pub(super) struct SpanTag {
    pub(super) attempt: Attempt,
    /// Unique in its run.
    pub(super) id: u64,
    pub(super) name: Arc<str>,
}

#[derive(Default)]
pub(super) struct Queue {
    /// Written under the lock. Reading it is all that an idle profiler does.
    open: AtomicBool,
    state: Mutex<State>,
    filled: Condvar,
    drained: Condvar,
}

#[derive(Default)]
struct State {
    records: Vec<Record>,
    /// The writer has outlasted [`PATIENCE`], and has not been back since.
    stalled: bool,
    lost: u64,
}

impl Queue {
    pub(super) fn is_open(&self) -> bool {
        self.open.load(Ordering::Relaxed)
    }

    pub(super) fn set_open(&self, open: bool) {
        let _state = lock(&self.state);
        self.open.store(open, Ordering::Relaxed);
        self.filled.notify_all();
        self.drained.notify_all();
    }

    pub(super) fn push(&self, record: Record) {
        let is_full = |state: &mut State| self.is_open() && state.records.len() >= CAPACITY;
        let mut state = lock(&self.state);
        if is_full(&mut state) && !state.stalled {
            let waited = self.drained.wait_timeout_while(state, PATIENCE, is_full);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        if is_full(&mut state) {
            state.stalled = true;
            state.lost += 1;
        } else if self.is_open() {
            state.records.push(record);
            if state.records.len() == BATCH {
                self.filled.notify_one();
            }
        }
    }

    /// Waits a little, and replaces `batch` with what has come. With the last batch of a
    /// recording, gives the number of records that it lost.
    pub(super) fn take(&self, batch: &mut Vec<Record>) -> Option<u64> {
        batch.clear();
        let is_quiet = |state: &mut State| self.is_open() && state.records.len() < BATCH;
        let waited = self.filled.wait_timeout_while(lock(&self.state), LULL, is_quiet);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        std::mem::swap(batch, &mut state.records);
        state.stalled = false;
        self.drained.notify_all();
        (!self.is_open()).then(|| std::mem::take(&mut state.lost))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_writer_that_hangs_costs_records_and_not_the_run() {
        let run = Arc::new(RunTag { key: 0, id: String::new(), deps: Arc::default() });
        let what = || What::Event(EventKind::RunEnded { ok: true });
        let (queue, mut batch) = (Queue::default(), Vec::new());
        queue.set_open(true);
        for _ in 0..CAPACITY + 5000 {
            queue.push(Record { run: Arc::clone(&run), at: Moment::ZERO, what: what() });
        }
        queue.set_open(false);
        assert_eq!((queue.take(&mut batch), batch.len()), (Some(5000), CAPACITY));
    }
}
