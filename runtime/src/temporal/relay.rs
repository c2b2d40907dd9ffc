//! Shows a run's log to the client's observers, as the events of a local run.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::dispatcher::Note;
use super::driver::{self, LogLine, Logged};
use super::watchers::Watchers;
use crate::graph::{Graph, Plan};
use crate::model::duration::Rounded;
use crate::model::event::{Event, EventKind};
use crate::model::name::NodeIndex;
use crate::model::text::Printable;
use crate::observe::{Observer, RunInfo, Standing};
use crate::report::{Report, Usage};

pub(super) struct Relay {
    graph: Arc<Graph>,
    watchers: Arc<Watchers>,
    next: u64,
}

impl Relay {
    pub(super) fn new(
        observers: &[Arc<dyn Observer>],
        run_id: &str,
        graph: &Arc<Graph>,
        started: SystemTime,
    ) -> Self {
        let watchers = Watchers::new(observers, &RunInfo { run_id, graph, started });
        Self { graph: Arc::clone(graph), watchers, next: 0 }
    }

    /// The number of the first entry that has not been shown.
    pub(super) fn next(&self) -> u64 {
        self.next
    }

    pub(super) fn show(&mut self, entries: Vec<LogLine>) {
        for LogLine(number, at, logged) in entries {
            let Some(count) = number.checked_sub(self.next) else { continue };
            if count > 0 {
                self.emit(at, EventKind::Missed { count });
            }
            self.next = number + 1;
            match logged {
                Logged::Happened(happened) => {
                    self.emit(at, happened.public(|node| self.graph.public_id(node)))
                }
                Logged::Note(note) => self.log(note),
            }
        }
    }

    pub(super) fn stand(&self, plan: &Plan, standing: driver::Standing) {
        let driver::Standing { now, loads, spent, budgets, waits } = standing;
        let usage = Usage::new(plan, (&spent, &budgets, &waits), now);
        self.watchers.set_standing(Standing { usage, loads });
    }

    fn log(&self, note: Note) {
        match note {
            Note::Routed { node, item, worker, losses } => {
                let node = Printable(self.graph.name(NodeIndex(node)));
                let item = item.map(|item| format!("[{item}]")).unwrap_or_default();
                let verb = if losses == 0 { "goes" } else { "is rerouted" };
                tracing::info!(target: "opweave::route", "`{node}{item}` {verb} to the worker `{worker}`");
            }
            Note::Unlisted { cause } => {
                tracing::warn!(target: "opweave::route", "cannot list the workers: {}", Printable(cause));
            }
            Note::Silent { worker, cause, ban } => {
                let ban = ban
                    .map(|ban| format!("; it is banned for {}", Rounded(ban)))
                    .unwrap_or_default();
                let cause = Printable(cause);
                tracing::warn!(target: "opweave::route", "the worker `{worker}` did not answer ({cause}){ban}");
            }
        }
    }

    fn emit(&self, at: Duration, kind: EventKind) {
        self.watchers.show(&Event { at, kind });
    }

    pub(super) fn finish(self, report: &Report) {
        self.emit(report.elapsed(), EventKind::RunEnded { ok: report.is_ok() });
        self.watchers.finish(report);
    }
}
