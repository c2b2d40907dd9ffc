//! The watchers of a run, or of a node on a worker, for which no local driver makes the events.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::model::event::{Attempt, Event, EventKind};
use crate::model::name::NodeIndex;
use crate::model::sync::lock;
use crate::observe::{LiveRun, Observer, RunInfo, Standing, Watcher};
use crate::op::SpanSink;
use crate::report::Report;

/// The standing has a lock of its own, since a watcher may ask for it while it is shown an event.
pub(super) struct Watchers(Mutex<State>, Mutex<Standing>);

struct State {
    watchers: Vec<Box<dyn Watcher>>,
    /// For a watcher that starts to listen late.
    running: BTreeMap<(NodeIndex, Option<usize>), (Attempt, Duration)>,
}

impl Watchers {
    pub(super) fn new(observers: &[Arc<dyn Observer>], run: &RunInfo<'_>) -> Arc<Self> {
        let watchers = observers.iter().map(|observer| observer.watch(run)).collect();
        let watchers = Arc::new(Self(
            Mutex::new(State { watchers, running: BTreeMap::new() }),
            Mutex::default(),
        ));
        let (age, now) =
            (SystemTime::now().duration_since(run.started).unwrap_or_default(), Instant::now());
        for watcher in &mut lock(&watchers.0).watchers {
            watcher.attach(Arc::<Self>::downgrade(&watchers), now.checked_sub(age).unwrap_or(now));
        }
        watchers
    }

    pub(super) fn spans(&self) -> impl Iterator<Item = Arc<dyn SpanSink>> {
        Vec::from_iter(lock(&self.0).watchers.iter().filter_map(|watcher| watcher.spans()))
            .into_iter()
    }

    pub(super) fn show(&self, event: &Event) {
        let State { watchers, running } = &mut *lock(&self.0);
        let key = |attempt: &Attempt| (attempt.node.position(), attempt.item);
        match &event.kind {
            EventKind::AttemptStarted { attempt, .. } => {
                running.insert(key(attempt), (attempt.clone(), event.at));
            }
            EventKind::AttemptEnded { attempt, .. } => drop(running.remove(&key(attempt))),
            EventKind::Missed { .. } => running.clear(),
            _ => {}
        }
        for watcher in watchers {
            watcher.event(event);
        }
    }

    pub(super) fn set_standing(&self, standing: Standing) {
        *lock(&self.1) = standing;
    }

    pub(super) fn finish(&self, report: &Report) {
        let watchers = mem::take(&mut lock(&self.0).watchers);
        watchers.into_iter().for_each(|watcher| watcher.finish(report));
    }
}

impl LiveRun for Watchers {
    fn standing(&self) -> Standing {
        let Standing { usage, loads } = &*lock(&self.1);
        Standing { usage: usage.clone(), loads: loads.clone() }
    }

    fn running(&self, visit: &mut dyn FnMut(Attempt, Duration)) {
        for (attempt, started_at) in lock(&self.0).running.values() {
            visit(attempt.clone(), *started_at);
        }
    }
}
