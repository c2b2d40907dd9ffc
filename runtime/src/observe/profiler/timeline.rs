//! Turns records into the slices and arrows of a trace.
//!
//! A slice is written when it ends. Memory holds the running attempts, and one entry per node of a
//! live run for the arrows: it does not grow with items, retries or finished runs.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::RandomState;

use super::details::Details;
use super::lanes::{Lanes, Micros};
use super::queue::{Record, RunTag, SpanTag, What};
use super::trace::{Row, Slice, TraceFile};
use crate::model::duration::micros;
use crate::model::event::{Attempt, EventKind, Wait};
use crate::model::failure::{Failure, FailureKind};
use crate::model::name::NodeIndex;

/// A fan-out may have a million items waiting, and no viewer can show a row for each.
const QUEUE_ROWS: u32 = 64;

type Key = (NodeIndex, Option<usize>, u32);

fn key(attempt: &Attempt) -> Key {
    (attempt.node.position(), attempt.item, attempt.number)
}

pub(super) struct Timeline {
    canvas: Canvas,
    runs: BTreeMap<u64, RunState>,
}

/// The file and its rows, which all runs share.
struct Canvas {
    file: TraceFile,
    began: Micros,
    running: Lanes,
    spans: Lanes,
    queued: Lanes,
}

struct RunState {
    tag: Arc<RunTag>,
    /// Behind a `flatten`, an item whose position is not known yet may share its key with another.
    open: BTreeMap<Key, Vec<Open>>,
    /// For each node that has had an attempt: a point in its last slice, where arrows leave.
    exits: std::collections::HashMap<NodeIndex, Option<(Row, Micros)>, RandomState>,
}

/// An attempt whose slice has begun.
struct Open {
    attempt: Attempt,
    lane: u32,
    start: Micros,
    /// The last moment that its spans have reached. Their clocks are read outside the run's lock.
    reached: Micros,
    /// `None` if it started before the recording.
    queued: Option<(Duration, Wait)>,
    items: usize,
    /// For a node's first attempt, each dep, and where its arrow leaves if it has had an attempt by then.
    arrows: Vec<(NodeIndex, Option<(Row, Micros)>)>,
    spans: Vec<(SpanTag, Micros)>,
}

struct Ending<'a> {
    took: Duration,
    failure: Option<&'a Failure>,
    retry_in: Option<Duration>,
}

impl Timeline {
    pub(super) fn new(file: TraceFile, began: Micros) -> Self {
        let (running, spans, queued) = Default::default();
        Self { canvas: Canvas { file, began, running, spans, queued }, runs: BTreeMap::new() }
    }

    pub(super) fn record(&mut self, record: &Record) -> io::Result<()> {
        let (canvas, tag) = (&mut self.canvas, &record.run);
        let at = micros(record.at).max(canvas.began);
        if let What::Event(EventKind::RunEnded { .. }) | What::Unwatched = record.what {
            return self.runs.remove(&tag.key).map_or(Ok(()), |run| run.cut_off(canvas, at));
        }
        if let What::SpanStarted(span) | What::SpanEnded(span) = &record.what {
            // Blocking code may mark spans after its attempt has timed out.
            let open = self
                .runs
                .get_mut(&tag.key)
                .and_then(|run| run.open.get_mut(&key(&span.attempt))?.first_mut());
            let Some(open) = open else { return Ok(()) };
            open.reached = open.reached.max(at);
            if let What::SpanEnded(_) = record.what {
                return open.end_span(canvas, span.id);
            }
            open.spans.push((span.clone(), open.reached));
            return Ok(());
        }

        let run = self.runs.entry(tag.key).or_insert_with(|| RunState {
            tag: Arc::clone(tag),
            open: BTreeMap::new(),
            exits: Default::default(),
        });
        match &record.what {
            What::Running(attempt) => run.catch_up(canvas, attempt, at),
            What::Event(EventKind::AttemptStarted { attempt, queued, waited_for, items }) => {
                let open = run.begin(canvas, attempt, at);
                (open.queued, open.items) = (Some((*queued, *waited_for)), *items);
                let since = micros(record.at.saturating_sub(*queued));
                canvas.wait(
                    attempt,
                    since,
                    at,
                    Details::of(attempt).queued(*queued, *waited_for),
                )?;
            }
            What::Event(EventKind::AttemptEnded { attempt, elapsed: took, failure, retry_in }) => {
                let start = micros(record.at.saturating_sub(*took)).max(canvas.began);
                // It may have ended before the profiler had caught up with it.
                run.catch_up(canvas, attempt, start);
                let ending = Ending { took: *took, failure: failure.as_ref(), retry_in: *retry_in };
                if let Some(open) = run.take(attempt, start) {
                    run.end(canvas, open, at, Some(ending))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Ends what is still running at `at`, and closes the file.
    pub(super) fn finish(self, at: Micros, about: &serde_json::Value) -> io::Result<()> {
        let mut canvas = self.canvas;
        for run in self.runs.into_values() {
            run.cut_off(&mut canvas, at)?;
        }
        let rows = (0..canvas.running.count()).map(Row::Running);
        let rows = rows.chain((0..canvas.spans.count()).map(Row::Spans));
        canvas.file.finish(rows.chain((0..canvas.queued.count()).map(Row::Queued)), about)
    }
}

impl Canvas {
    /// The slice of the time that an attempt was queued.
    fn wait(
        &mut self,
        attempt: &Attempt,
        since: Micros,
        end: Micros,
        details: Details<'_>,
    ) -> io::Result<()> {
        let visible = since.max(self.began);
        if visible >= end {
            return Ok(());
        }
        let Some((lane, start)) = self.queued.take_within(visible, QUEUE_ROWS) else {
            return Ok(());
        };
        self.queued.release(lane, end.max(start));
        if start >= end {
            return Ok(());
        }
        let name = &format!("{} (queued)", attempt.node);
        let slice = Slice { name, category: "queued", row: Row::Queued(lane), start, end };
        self.file.slice(&slice, &Details { partial: start > since, ..details })
    }
}

impl RunState {
    /// Does nothing for an attempt that has begun already.
    fn catch_up(&mut self, canvas: &mut Canvas, attempt: &Attempt, start: Micros) {
        if !self.open.contains_key(&key(attempt)) {
            self.begin(canvas, attempt, start);
        }
    }

    fn begin(&mut self, canvas: &mut Canvas, attempt: &Attempt, start: Micros) -> &mut Open {
        let node = attempt.node.position();
        let deps = if self.exits.contains_key(&node) { &[] } else { self.tag.deps.of(node) };
        let arrows = deps.iter().map(|dep| (dep.node, self.exit_of(dep.node, start))).collect();
        self.exits.entry(node).or_default();
        let (own, lane) = (self.open.entry(key(attempt)).or_default(), canvas.running.take(start));
        let (attempt, spans, place) = (attempt.clone(), Vec::new(), own.len());
        own.push(Open {
            attempt,
            lane,
            start,
            reached: start,
            queued: None,
            items: 0,
            arrows,
            spans,
        });
        &mut own[place]
    }

    /// The end of a node's last slice; or `now` in that of a source, which goes on while it is read.
    fn exit_of(&self, node: NodeIndex, now: Micros) -> Option<(Row, Micros)> {
        let running =
            self.open.range((node, None, 0)..(node, Some(0), 0)).flat_map(|(_, open)| open);
        let running = running.last().map(|open| (Row::Running(open.lane), now.max(open.start)));
        running.or(*self.exits.get(&node)?)
    }

    fn take(&mut self, attempt: &Attempt, start: Micros) -> Option<Open> {
        let own = self.open.get_mut(&key(attempt))?;
        let open = own.remove((0..own.len()).min_by_key(|&at| own[at].start.abs_diff(start))?);
        if own.is_empty() {
            self.open.remove(&key(attempt));
        }
        Some(open)
    }

    /// Writes an attempt's slice. Without an `ending`, it is still running.
    fn end(
        &mut self,
        canvas: &mut Canvas,
        open: Open,
        at: Micros,
        ending: Option<Ending<'_>>,
    ) -> io::Result<()> {
        let Open { ref attempt, lane, start, .. } = open;
        let (row, end) = (Row::Running(lane), at.max(open.reached));
        canvas.running.release(lane, end);

        let is_cancelled = |failure: &Failure| failure.kind() == FailureKind::Cancelled;
        let cut_short =
            ending.as_ref().is_none_or(|ending| ending.failure.is_some_and(is_cancelled));
        let partial = cut_short || open.queued.is_none();
        let mut details = Details { run: Some(&self.tag.id), partial, ..Details::of(attempt) };
        if let Some((queued, waited_for)) = open.queued {
            details = details.queued(queued, waited_for).batch(open.items);
        }
        if let Some(Ending { took, failure, retry_in }) = ending {
            details = details.ended(took, failure, retry_in);
        }
        canvas.file.slice(
            &Slice { name: &attempt.node, category: "attempt", row, start, end },
            &details,
        )?;
        for (span, start) in &open.spans {
            let slice = Slice { name: &span.name, category: "span", row, start: *start, end };
            canvas.file.slice(&slice, &Details { partial: true, ..Details::of(attempt) })?;
        }

        let node = attempt.node.position();
        for &(dep, at_start) in &open.arrows {
            // A reader starts before its stream has an item.
            if let Some(exit) = at_start.or_else(|| *self.exits.get(&dep)?) {
                canvas.file.arrow(exit, (row, exit.1.clamp(start, end)))?;
            }
        }
        // Just before the end, which already belongs to the next slice of the row.
        self.exits.insert(node, Some((row, end.saturating_sub(1).max(start))));
        Ok(())
    }

    fn cut_off(mut self, canvas: &mut Canvas, at: Micros) -> io::Result<()> {
        std::mem::take(&mut self.open)
            .into_values()
            .flatten()
            .try_for_each(|open| self.end(canvas, open, at, None))
    }
}

impl Open {
    /// A span that outlives those that started after it nests inside the attempt. Any other would
    /// overlap them, and moves to a row of its own.
    fn end_span(&mut self, canvas: &mut Canvas, id: u64) -> io::Result<()> {
        let Some(index) = self.spans.iter().rposition(|(span, _)| span.id == id) else {
            return Ok(());
        };
        let ((span, start), end) = (self.spans.remove(index), self.reached);
        let row = if index == self.spans.len() {
            Row::Running(self.lane)
        } else {
            let lane = canvas.spans.take(start);
            canvas.spans.release(lane, end);
            Row::Spans(lane)
        };
        let slice = Slice { name: &span.name, category: "span", row, start, end };
        canvas.file.slice(&slice, &Details::of(&self.attempt))
    }
}
