//! One recording: the thread that empties the queue into the trace and the event log.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::SystemTime;

use serde_json::json;
use tracing::warn;

use super::event_log::EventLog;
use super::lanes::Micros;
use super::queue::{Record, What};
use super::timeline::Timeline;
use super::trace::TraceFile;
use super::watcher::Feed;
use super::{ProfilerError, thread};
use crate::model::duration::{micros, since_1970};
use crate::model::event::EventKind;

/// The version of what a trace's slices and `args` mean.
const TRACE_FORMAT: u32 = 1;

/// What a recording writes.
pub(super) struct Outputs {
    pub(super) id: String,
    pub(super) stage: String,
    pub(super) trace: Option<(PathBuf, TraceFile)>,
    pub(super) events: Option<(PathBuf, EventLog)>,
    /// With none, all.
    pub(super) nodes: BTreeSet<String>,
}

type Written = Result<Vec<PathBuf>, ProfilerError>;

/// Dropping it finishes its files. A feed has one at a time.
pub(super) struct Recording {
    pub(super) id: String,
    feed: Arc<Feed>,
    writer: Option<JoinHandle<Written>>,
}

impl Recording {
    pub(super) fn begin(feed: &Arc<Feed>, outputs: Outputs) -> io::Result<Self> {
        let mut recording = Self { id: outputs.id.clone(), feed: Arc::clone(feed), writer: None };
        let (began, source) = (now(), Arc::clone(feed));
        feed.queue.set_open(true);
        recording.writer =
            Some(thread::spawn("opweave-profile", move || write(&source, outputs, began))?);
        feed.catch_up();
        Ok(recording)
    }

    /// Waits until the files are whole, and gives their paths.
    pub(super) fn finish(&mut self) -> Written {
        self.feed.queue.set_open(false);
        let Some(writer) = self.writer.take() else { return Ok(Vec::new()) };
        writer.join().unwrap_or_else(|_| {
            let cause = io::Error::other("its writer panicked");
            Err(ProfilerError::Write { path: self.id.clone().into(), cause })
        })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        // Errors were logged when they happened.
        let _ = self.finish();
    }
}

fn now() -> Micros {
    micros(since_1970(SystemTime::now()))
}

/// A file that is given up at its first error, which is logged then and never again.
struct Output<W>(Option<Result<(PathBuf, W), ProfilerError>>);

impl<W> Output<W> {
    fn with(&mut self, write: impl FnOnce(&mut W) -> io::Result<()>) {
        if let Some(Ok((path, writer))) = &mut self.0
            && let Err(cause) = write(writer)
        {
            self.0 = Some(Err(give_up(path.clone(), cause)));
        }
    }

    fn finish(
        self,
        close: impl FnOnce(W) -> io::Result<()>,
    ) -> Option<Result<PathBuf, ProfilerError>> {
        Some(self.0?.and_then(|(path, writer)| match close(writer) {
            Ok(()) => Ok(path),
            Err(cause) => Err(give_up(path, cause)),
        }))
    }
}

fn give_up(path: PathBuf, cause: io::Error) -> ProfilerError {
    let error = ProfilerError::Write { path, cause };
    warn!("profiler: {error}; the run goes on without it");
    error
}

fn write(feed: &Feed, outputs: Outputs, began: Micros) -> Written {
    let Outputs { id, stage, trace, events, nodes } = outputs;
    let mut trace = Output(trace.map(|(path, file)| Ok((path, Timeline::new(file, began)))));
    let mut events = Output(events.map(Ok));
    let is_wanted = |record: &&Record| {
        nodes.is_empty() || node_of(record).is_none_or(|node| nodes.contains(node))
    };
    let mut batch = Vec::new();
    let (lost, ended) = loop {
        let last = feed.queue.take(&mut batch).map(|lost| (lost, now()));
        for record in batch.iter().filter(is_wanted) {
            trace.with(|timeline| timeline.record(record));
            events.with(|log| log.record(record));
        }
        events.with(EventLog::flush);
        if let Some(last) = last {
            break last;
        }
    };
    if lost > 0 {
        warn!("profiler: {lost} events were lost while the disk did not answer");
    }
    let about =
        json!({ "opweave_trace": TRACE_FORMAT, "run_id": id, "stage": stage, "lost_events": lost });
    let files =
        [trace.finish(|timeline| timeline.finish(ended, &about)), events.finish(|_| Ok(()))];
    files.into_iter().flatten().collect()
}

fn node_of(record: &Record) -> Option<&str> {
    match &record.what {
        What::SpanStarted(span) | What::SpanEnded(span) => Some(&span.attempt.node),
        What::Running(attempt)
        | What::Event(
            EventKind::AttemptStarted { attempt, .. }
            | EventKind::AttemptEnded { attempt, .. }
            | EventKind::InChild { parent: attempt, .. },
        ) => Some(&attempt.node),
        What::Event(
            EventKind::NodeReady { node }
            | EventKind::FannedOut { node, .. }
            | EventKind::ItemsCounted { node, .. }
            | EventKind::NodeSettled { node, .. },
        ) => Some(node),
        What::Event(EventKind::RunEnded { .. } | EventKind::Missed { .. }) | What::Unwatched => {
            None
        }
    }
}
