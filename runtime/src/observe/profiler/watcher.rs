//! Feeds the events and spans of runs into the profiler's queue.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use tokio::time::Instant;

use super::queue::{Moment, Queue, Record, RunTag, SpanTag, What};
use crate::model::duration::since_1970;
use crate::model::event::{Attempt, Event};
use crate::model::sync::lock;
use crate::observe::{LiveRun, RunInfo, Watcher};
use crate::op::SpanSink;

/// What a profiler shares with the runs that it watches.
#[derive(Default)]
pub(super) struct Feed {
    pub(super) queue: Queue,
    next_key: AtomicU64,
    live: Mutex<BTreeMap<u64, Live>>,
}

#[derive(Clone)]
struct Live {
    run: Weak<dyn LiveRun>,
    tap: Weak<Tap>,
}

impl Feed {
    pub(super) fn watch(self: &Arc<Self>, run: &RunInfo<'_>) -> Box<dyn Watcher> {
        let key = self.next_key.fetch_add(1, Ordering::Relaxed);
        let tag = RunTag { key, id: run.run_id.to_owned(), deps: Arc::clone(&run.graph.deps) };
        Box::new(RunWatcher(Arc::new(Tap {
            feed: Arc::clone(self),
            tag: Arc::new(tag),
            started: since_1970(run.started),
            clock: Mutex::new(Instant::now()),
            next_span: AtomicU64::new(0),
        })))
    }

    /// Queues the attempts that started while nobody listened.
    pub(super) fn catch_up(&self) {
        // A copy, since a run takes this lock while it holds its own.
        let live: Vec<Live> = lock(&self.live).values().cloned().collect();
        for (run, tap) in live.iter().filter_map(|live| live.run.upgrade().zip(live.tap.upgrade()))
        {
            run.running(&mut |attempt, at| tap.push(at, What::Running(attempt)));
        }
    }
}

/// One run's way into the queue.
struct Tap {
    feed: Arc<Feed>,
    tag: Arc<RunTag>,
    started: Moment,
    /// `started` on the clock of the run's events, so that spans line up with them.
    clock: Mutex<Instant>,
    next_span: AtomicU64,
}

impl Tap {
    fn push(&self, since_start: std::time::Duration, what: What) {
        let at = self.started.saturating_add(since_start);
        self.feed.queue.push(Record { run: Arc::clone(&self.tag), at, what });
    }

    fn push_now(&self, what: What) {
        let started = *lock(&self.clock);
        self.push(started.elapsed(), what);
    }
}

impl SpanSink for Tap {
    fn enter(
        self: Arc<Self>,
        attempt: &Attempt,
        name: &dyn Display,
    ) -> Option<Box<dyn Send + Sync>> {
        if !self.feed.queue.is_open() {
            return None;
        }
        let id = self.next_span.fetch_add(1, Ordering::Relaxed);
        let tag = SpanTag { attempt: attempt.clone(), id, name: name.to_string().into() };
        self.push_now(What::SpanStarted(tag.clone()));
        Some(Box::new(OpenSpan { tap: self, tag }))
    }
}

struct OpenSpan {
    tap: Arc<Tap>,
    tag: SpanTag,
}

impl Drop for OpenSpan {
    fn drop(&mut self) {
        self.tap.push_now(What::SpanEnded(self.tag.clone()));
    }
}

struct RunWatcher(Arc<Tap>);

impl Watcher for RunWatcher {
    fn event(&mut self, event: &Event) {
        if self.0.feed.queue.is_open() {
            self.0.push(event.at, What::Event(event.kind.clone()));
        }
    }

    fn spans(&self) -> Option<Arc<dyn SpanSink>> {
        Some(self.0.clone())
    }

    fn attach(&mut self, run: Weak<dyn LiveRun>, started: Instant) {
        *lock(&self.0.clock) = started;
        lock(&self.0.feed.live).insert(self.0.tag.key, Live { run, tap: Arc::downgrade(&self.0) });
    }
}

impl Drop for RunWatcher {
    fn drop(&mut self) {
        lock(&self.0.feed.live).remove(&self.0.tag.key);
        if self.0.feed.queue.is_open() {
            self.0.push_now(What::Unwatched);
        }
    }
}
