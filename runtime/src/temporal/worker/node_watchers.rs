//! Shows a worker's attempts to its own observers, such as the profiler.
//!
//! A worker never sees a whole run, so to them each node is a run of its own, under the real id.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::graph::Draft;
use crate::model::event::{Attempt, Event, EventKind, Wait};
use crate::model::failure::Failure;
use crate::model::name::NodeId;
use crate::observe::RunInfo;
use crate::op::{OpDef, SpanSink};
use crate::temporal::watchers::Watchers;
use crate::workflow::Workflow;

pub(super) struct NodeWatchers {
    node: NodeId,
    began: Instant,
    watchers: Arc<Watchers>,
}

impl NodeWatchers {
    pub(super) fn new(workflow: &Workflow, run_id: &str, name: &str, op: &Arc<OpDef>) -> Self {
        let mut draft = Draft::default();
        let node = draft.add_op(name, Arc::clone(op), None);
        let graph = Arc::new(draft.finish(0));
        let run = RunInfo { run_id, graph: &graph, started: SystemTime::now() };
        let watchers = Watchers::new(&workflow.observers, &run);
        Self { node: graph.public_id(node), began: Instant::now(), watchers }
    }

    pub(super) fn spans(&self) -> impl Iterator<Item = Arc<dyn SpanSink>> {
        self.watchers.spans()
    }

    pub(super) fn node(&self) -> NodeId {
        self.node.clone()
    }

    pub(super) fn started(&self, attempt: &Attempt) {
        let (attempt, queued) = (attempt.clone(), Duration::ZERO);
        self.emit(EventKind::AttemptStarted {
            items: attempt.item.iter().len(),
            attempt,
            queued,
            waited_for: Wait::Worker,
        });
    }

    pub(super) fn ended(&self, attempt: Attempt, took: Duration, failure: Option<Failure>) {
        self.emit(EventKind::AttemptEnded { attempt, elapsed: took, failure, retry_in: None });
    }

    fn emit(&self, kind: EventKind) {
        self.watchers.show(&Event { at: self.began.elapsed(), kind });
    }
}
