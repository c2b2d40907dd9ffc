//! Shows what a child does to those who watch its parent.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use super::shared::Shared;
use crate::engine::{Happened, Try};
use crate::model::event::{Attempt, Event, EventKind};
use crate::observe::{Observer, RunInfo, Watcher};
use crate::op::{Context, Span, SpanSink};

#[derive(Clone)]
pub(super) struct ChildObserver {
    /// The parent's run, attempt and context.
    pub(super) run: Arc<Shared>,
    pub(super) parent: Try,
    pub(super) context: Context,
    pub(super) key: Arc<str>,
}

struct ChildWatcher {
    observer: Arc<ChildObserver>,
    /// Each running attempt of the child is a span of its parent's.
    spans: HashMap<Attempt, Span>,
}

impl ChildObserver {
    fn span(&self, attempt: &Attempt, rest: impl Display) -> Span {
        let item = attempt.item.map(|item| format!("[{item}]")).unwrap_or_default();
        self.context.span(format_args!("{}/{}{item}{rest}", self.key, attempt.node))
    }
}

impl Observer for ChildObserver {
    fn watch(&self, _: &RunInfo<'_>) -> Box<dyn Watcher> {
        Box::new(ChildWatcher { observer: Arc::new(self.clone()), spans: HashMap::new() })
    }

    fn is_listening(&self) -> bool {
        self.run.observers.iter().any(|observer| observer.is_listening())
    }
}

impl SpanSink for ChildObserver {
    fn enter(
        self: Arc<Self>,
        attempt: &Attempt,
        name: &dyn Display,
    ) -> Option<Box<dyn Send + Sync>> {
        Some(Box::new(self.span(attempt, format_args!("/{name}"))))
    }
}

impl Watcher for ChildWatcher {
    fn event(&mut self, event: &Event) {
        let ChildObserver { run, parent, key, .. } = &*self.observer;
        match &event.kind {
            EventKind::AttemptStarted { attempt, .. } => {
                drop(self.spans.insert(attempt.clone(), self.observer.span(attempt, "")))
            }
            EventKind::AttemptEnded { attempt, .. } => drop(self.spans.remove(attempt)),
            _ => {}
        }
        let happened = Happened::InChild(*parent, Arc::clone(key), Box::new(event.kind.clone()));
        run.step(|step| step.core.engine.events().push((step.now, happened)));
    }

    fn spans(&self) -> Option<Arc<dyn SpanSink>> {
        Some(Arc::clone(&self.observer) as _)
    }
}
