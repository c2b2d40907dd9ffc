//! Watching runs.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::graph::Graph;
use crate::model::event::{Attempt, Event};
use crate::model::name::NodeIndex;
use crate::model::usage::Load;
use crate::op::SpanSink;
use crate::report::{Report, Usage};

/// Belongs to a workflow, and makes a watcher for each of its runs.
pub(crate) trait Observer: Send + Sync {
    fn watch(&self, run: &RunInfo<'_>) -> Box<dyn Watcher>;

    /// While no observer listens, no event is even made. Its watchers may get some all the same.
    fn is_listening(&self) -> bool {
        true
    }
}

/// A run that is about to start.
pub(crate) struct RunInfo<'a> {
    pub(crate) run_id: &'a str,
    /// The selected nodes. [`NodeId::position`](crate::NodeId) in an event is an id in this graph.
    pub(crate) graph: &'a Arc<Graph>,
    /// The moment that [`Event::at`] counts from.
    pub(crate) started: SystemTime,
}

/// Sees the events of one run, in order.
///
/// It is never called while the run is locked. One that takes long holds up a runner, and in the end the run.
pub(crate) trait Watcher: Send {
    fn event(&mut self, event: &Event);

    /// Several that have come together. They are taken out of `events`, if at all, by the last watcher.
    fn events(&mut self, events: &mut Vec<Event>, _is_last: bool) {
        events.iter().for_each(|event| self.event(event));
    }

    /// Where the spans that ops mark should go. Asked once, before the run starts.
    fn spans(&self) -> Option<Arc<dyn SpanSink>> {
        None
    }

    /// Called before the first event, with the moment that [`Event::at`] counts from.
    fn attach(&mut self, _run: Weak<dyn LiveRun>, _started: Instant) {}

    /// Called after the last event, before the caller gets the result.
    fn finish(self: Box<Self>, _report: &Report) {}
}

/// Lets a watcher that starts to listen in mid-run catch up.
pub(crate) trait LiveRun: Send + Sync {
    /// Visits each running attempt, with the [`Event::at`] of its start. No event is delivered
    /// meanwhile, so no end of one is announced before its visit.
    fn running(&self, visit: &mut dyn FnMut(Attempt, Duration));

    /// It locks the run for a moment. A run that is elsewhere has only its events.
    fn standing(&self) -> Standing {
        Standing::default()
    }
}

/// What events do not tell of a run under way.
#[derive(Default)]
pub(crate) struct Standing {
    pub(crate) usage: Usage,
    pub(crate) loads: BTreeMap<NodeIndex, Load>,
}
