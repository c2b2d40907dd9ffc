//! The Chrome trace format, written as it comes.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde_json::json;

use super::lanes::Micros;
use super::whole_file::WholeFile;

const BUFFER: usize = 64 << 10;

/// A row of the trace, which viewers take for a thread.
#[derive(Clone, Copy)]
pub(super) enum Row {
    Running(u32),
    /// For spans that overlap others of their attempt without nesting.
    Spans(u32),
    Queued(u32),
}

impl Row {
    fn tid(self) -> u64 {
        match self {
            Row::Running(lane) => 1 + u64::from(lane),
            Row::Spans(lane) => 100_000_001 + u64::from(lane),
            Row::Queued(lane) => 200_000_001 + u64::from(lane),
        }
    }

    fn name(self) -> String {
        match self {
            Row::Running(lane) => format!("running {}", lane + 1),
            Row::Spans(lane) => format!("concurrent spans {}", lane + 1),
            Row::Queued(lane) => format!("queued {}", lane + 1),
        }
    }
}

pub(super) struct Slice<'a> {
    pub(super) name: &'a str,
    pub(super) category: &'static str,
    pub(super) row: Row,
    pub(super) start: Micros,
    pub(super) end: Micros,
}

enum Sink {
    Plain(WholeFile),
    Gzip(Box<GzEncoder<WholeFile>>),
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Sink::Plain(file) => file.write(bytes),
            Sink::Gzip(encoder) => encoder.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A trace that is being written.
pub(super) struct TraceFile {
    out: BufWriter<Sink>,
    pid: u32,
    /// The id of the last arrow.
    arrows: u64,
}

impl TraceFile {
    pub(super) fn new(file: WholeFile, gzip: bool, stage: &str) -> io::Result<Self> {
        let sink = match gzip {
            true => Sink::Gzip(Box::new(GzEncoder::new(file, Compression::fast()))),
            false => Sink::Plain(file),
        };
        let (mut out, pid) = (BufWriter::with_capacity(BUFFER, sink), std::process::id());
        let process = json!({ "ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": { "name": stage } });
        write!(out, "{{\"traceEvents\":[\n{process}")?;
        // A viewer joins arrows by their ids alone, across the traces of all processes. The ids stay
        // within what a float holds.
        Ok(Self { out, pid, arrows: crate::model::random::fresh() >> 12 })
    }

    pub(super) fn slice(&mut self, slice: &Slice<'_>, args: &impl Serialize) -> io::Result<()> {
        #[derive(Serialize)]
        struct Complete<'a, A> {
            ph: &'static str,
            name: &'a str,
            cat: &'static str,
            pid: u32,
            tid: u64,
            ts: Micros,
            dur: Micros,
            args: A,
        }
        let &Slice { name, category: cat, row, start: ts, end } = slice;
        self.event(&Complete {
            ph: "X",
            name,
            cat,
            pid: self.pid,
            tid: row.tid(),
            ts,
            dur: end - ts,
            args,
        })
    }

    /// An arrow between the slices that are on these rows at these times.
    pub(super) fn arrow(&mut self, from: (Row, Micros), to: (Row, Micros)) -> io::Result<()> {
        self.arrows += 1;
        let (pid, id) = (self.pid, self.arrows);
        for (phase, (row, ts)) in [(r#""s""#, from), (r#""f","bp":"e""#, to)] {
            let tid = row.tid();
            write!(
                self.out,
                ",\n{{\"ph\":{phase},\"name\":\"dep\",\"cat\":\"dep\",\"id\":{id},\"pid\":{pid},\"tid\":{tid},\"ts\":{ts}}}"
            )?;
        }
        Ok(())
    }

    /// Names the rows, and closes the file.
    pub(super) fn finish(
        mut self,
        rows: impl Iterator<Item = Row>,
        about: &serde_json::Value,
    ) -> io::Result<()> {
        for row in rows {
            let (pid, tid) = (self.pid, row.tid());
            let args = json!({ "name": row.name() });
            self.event(
                &json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": args }),
            )?;
        }
        writeln!(self.out, "\n],\"displayTimeUnit\":\"ms\",\"otherData\":{about}}}")?;
        match self.out.into_inner().map_err(io::IntoInnerError::into_error)? {
            Sink::Plain(file) => file.finish(),
            Sink::Gzip(encoder) => encoder.finish()?.finish(),
        }
    }

    fn event(&mut self, event: &impl Serialize) -> io::Result<()> {
        self.out.write_all(b",\n")?;
        Ok(serde_json::to_writer(&mut self.out, event)?)
    }
}
