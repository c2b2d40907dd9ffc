//! The JSON Lines event log, with the keys of sglang-omni's.

use std::fs::File;
use std::io::{self, Write};

use serde::Serialize;

use super::details::Details;
use super::queue::{Record, SpanTag, What};
use crate::model::event::EventKind;
use crate::model::record::Origin;

const BUFFER: usize = 64 << 10;

pub(super) struct EventLog {
    file: File,
    /// Whole lines, so that a reader who follows the file never sees half of one.
    lines: Vec<u8>,
    stage: String,
    profile_id: String,
    pid: u32,
}

#[derive(Serialize)]
struct Line<'a> {
    request_id: &'a str,
    stage: &'a str,
    event_name: &'static str,
    timestamp_ns: u64,
    run_id: &'a str,
    pid: u32,
    metadata: Details<'a>,
}

impl EventLog {
    pub(super) fn new(file: File, stage: &str, profile_id: &str) -> Self {
        let (stage, profile_id) = (stage.to_owned(), profile_id.to_owned());
        Self { file, lines: Vec::new(), stage, profile_id, pid: std::process::id() }
    }

    pub(super) fn record(&mut self, record: &Record) -> io::Result<()> {
        let Some((event_name, metadata)) = describe(&record.what) else { return Ok(()) };
        let line = Line {
            request_id: &record.run.id,
            stage: &self.stage,
            event_name,
            timestamp_ns: u64::try_from(record.at.as_nanos()).unwrap_or(u64::MAX),
            run_id: &self.profile_id,
            pid: self.pid,
            metadata,
        };
        serde_json::to_writer(&mut self.lines, &line)?;
        self.lines.push(b'\n');
        if self.lines.len() < BUFFER { Ok(()) } else { self.flush() }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.file.write_all(&self.lines)?;
        self.lines.clear();
        Ok(())
    }
}

fn describe(what: &What) -> Option<(&'static str, Details<'_>)> {
    fn of_span(span: &SpanTag) -> Details<'_> {
        Details { span: Some(&span.name), ..Details::of(&span.attempt) }
    }
    let event = match what {
        What::Event(event) => event,
        What::SpanStarted(span) => return Some(("span_started", of_span(span))),
        What::SpanEnded(span) => return Some(("span_ended", of_span(span))),
        What::Running(_) | What::Unwatched => return None,
    };
    Some(match event {
        EventKind::NodeReady { node } => ("node_ready", Details::of_node(node)),
        EventKind::FannedOut { node, items } => {
            ("fanned_out", Details { items: Some(items.total), ..Details::of_node(node) })
        }
        EventKind::AttemptStarted { attempt, queued, waited_for, items } => {
            ("attempt_started", Details::of(attempt).queued(*queued, *waited_for).batch(*items))
        }
        EventKind::AttemptEnded { attempt, elapsed: took, failure, retry_in } => {
            ("attempt_ended", Details::of(attempt).ended(*took, failure.as_ref(), *retry_in))
        }
        EventKind::NodeSettled { node, state, origin } => {
            let (outcome, reused) = (Some(state.as_str()), *origin == Some(Origin::Reused));
            ("node_settled", Details { outcome, reused, ..Details::of_node(node) })
        }
        EventKind::RunEnded { ok } => {
            let outcome = Some(if *ok { "succeeded" } else { "failed" });
            ("run_ended", Details { outcome, ..Details::default() })
        }
        EventKind::ItemsCounted { node, items } => {
            ("items_counted", Details { counts: Some(*items), ..Details::of_node(node) })
        }
        EventKind::Missed { .. } | EventKind::InChild { .. } => return None,
    })
}
