//! The profiler, and what its tests share.

mod control;
mod recordings;
mod traces;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use flate2::read::GzDecoder;
use opweave::Workflow;
use serde_json::Value;
use tracing::subscriber::DefaultGuard;

/// A trace in which the slices of each row nest or follow each other, and arrows end in slices.
struct Trace(Value);

impl Trace {
    #[track_caller]
    fn read(path: &Path) -> Trace {
        let mut bytes = fs::read(path).unwrap();
        if path.extension().unwrap() == "gz" {
            bytes = io::read_to_string(GzDecoder::new(File::open(path).unwrap())).unwrap().into();
        }
        let trace = Trace(serde_json::from_slice(&bytes).unwrap());
        let mut rows = BTreeMap::<u64, Vec<&Value>>::new();
        for slice in trace.phase("X") {
            rows.entry(slice["tid"].as_u64().unwrap()).or_default().push(slice);
        }
        for row in rows.values_mut() {
            row.sort_by_key(|slice| (start(slice), !end(slice), slice["cat"] == "span"));
            let mut around: Vec<&Value> = Vec::new();
            for &slice in row.iter().filter(|slice| slice["dur"] != 0) {
                around.retain(|outer| end(outer) > start(slice));
                if let Some(outer) = around.last() {
                    assert!(
                        slice["cat"] == "span" && end(slice) <= end(outer),
                        "{slice} overlaps {outer}"
                    );
                }
                around.push(slice);
            }
        }
        assert_eq!(trace.arrows().len(), trace.phase("f").count());
        trace
    }

    fn phase(&self, phase: &'static str) -> impl Iterator<Item = &Value> {
        self.0["traceEvents"].as_array().unwrap().iter().filter(move |event| event["ph"] == phase)
    }

    /// In the order of their starts.
    fn slices(&self, category: &str) -> Vec<&Value> {
        let mut slices: Vec<_> = self.phase("X").filter(|slice| slice["cat"] == category).collect();
        slices.sort_by_key(|slice| (start(slice), !end(slice)));
        slices
    }

    /// A line per slice, sorted: its name, its outcome, and whether it is partial.
    fn summary(&self, category: &str) -> Vec<String> {
        let line = |slice: &Value| {
            let partial = (slice["args"]["partial"] == true).then_some("partial");
            let words = [slice["name"].as_str(), slice["args"]["outcome"].as_str(), partial];
            words.into_iter().flatten().collect::<Vec<_>>().join(" ")
        };
        let mut lines: Vec<_> = self.slices(category).into_iter().map(line).collect();
        lines.sort();
        lines
    }

    /// The names of the attempts at the two ends of each arrow, sorted.
    fn arrows(&self) -> Vec<(&str, &str)> {
        let attempts = self.slices("attempt");
        let slice_at = |point: &Value| {
            let holds = |slice: &&&Value| {
                slice["tid"] == point["tid"]
                    && (start(slice)..end(slice).max(start(slice) + 1)).contains(&start(point))
            };
            attempts.iter().find(holds).unwrap()["name"].as_str().unwrap()
        };
        let head = |tail: &Value| self.phase("f").find(|head| head["id"] == tail["id"]).unwrap();
        let mut arrows: Vec<_> =
            self.phase("s").map(|tail| (slice_at(tail), slice_at(head(tail)))).collect();
        arrows.sort_unstable();
        arrows
    }
}

fn start(event: &Value) -> u64 {
    event["ts"].as_u64().unwrap()
}

fn end(slice: &Value) -> u64 {
    start(slice) + slice["dur"].as_u64().unwrap()
}

/// `first`, then `second`.
fn two_steps() -> Workflow {
    let mut graph = Workflow::builder();
    let first = graph.node("first", (), |()| async { Ok(()) }).handle();
    graph.node("second", first, |_| async { Ok(()) }).handle();
    graph.build()
}

/// The warnings of this thread, and of the profiler's threads that it starts.
#[derive(Clone, Default)]
struct Warnings(Arc<Mutex<Vec<u8>>>);

impl Warnings {
    fn capture() -> (Warnings, DefaultGuard) {
        crate::support::allow_scoped_subscribers();
        let warnings = Warnings::default();
        let writer = warnings.clone();
        let log = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_ansi(false);
        (
            warnings,
            tracing::subscriber::set_default(log.with_writer(move || writer.clone()).finish()),
        )
    }

    fn count(&self, text: &str) -> usize {
        String::from_utf8_lossy(&self.0.lock().unwrap()).matches(text).count()
    }
}

impl Write for Warnings {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
