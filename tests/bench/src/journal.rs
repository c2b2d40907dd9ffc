//! What the journal costs: a fan-out against bare inserts, and a resume against a smaller one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use opweave::{FaultPlan, Workflow, op};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::harness::{Target, heading, medians, ratio, runtime, timed};

const ITEMS: u32 = 100_000;

/// Rows in each transaction of the bare inserts.
const BATCH: u32 = 1_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Size {
    items: u32,
    bytes: usize,
}

fn value(number: u32, bytes: usize) -> String {
    let mut value = number.to_string();
    value.push_str(&" ".repeat(bytes - value.len()));
    value
}

#[op]
async fn numbers(#[params] size: &Size) -> Vec<u32> {
    (0..size.items).collect()
}

#[op(deps = [numbers], each = numbers)]
async fn values(numbers: u32, #[params] size: &Size) -> String {
    value(numbers, size.bytes)
}

#[op(deps = [values])]
async fn count(values: &[String]) -> usize {
    values.len()
}

fn journalled<T: opweave::Targets>(size: Size, path: &Path) -> Workflow {
    Workflow::of::<T>().params::<numbers>(size).params::<values>(size).journal(path)
}

/// The time to fill a new file, which must have a row for each item afterwards.
fn filling(size: Size, fill: impl FnOnce(&Path)) -> Duration {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("bench.db");
    let took = timed(|| fill(&path));
    let sql = Connection::open(path).unwrap();
    let rows: u32 = sql.query_row("SELECT count(*) FROM items", [], |row| row.get(0)).unwrap();
    assert_eq!(rows, size.items);
    took
}

/// With the journal's own settings, so that both are equally safe.
pub fn bare_inserts(items: u32, bytes: usize, path: &Path) {
    let size = Size { items, bytes };
    let mut sql = Connection::open(path).unwrap();
    sql.pragma_update(None, "journal_mode", "wal").unwrap();
    sql.pragma_update(None, "synchronous", "normal").unwrap();
    sql.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, value BLOB)", []).unwrap();
    for first in (0..size.items).step_by(BATCH as usize) {
        let transaction = sql.transaction().unwrap();
        let mut insert = transaction.prepare_cached("INSERT INTO items VALUES (?, ?)").unwrap();
        for number in first..size.items.min(first + BATCH) {
            insert.execute((number, value(number, size.bytes).as_bytes())).unwrap();
        }
        drop(insert);
        transaction.commit().unwrap();
    }
}

/// The time to resume a run that failed just after its fan-out.
fn resuming(runtime: &Runtime, items: u32) -> Duration {
    let folder = TempDir::new().unwrap();
    let workflow = journalled::<count>(Size { items, bytes: 100 }, &folder.path().join("bench.db"));
    runtime.block_on(workflow.clone().faults(FaultPlan::new().fail("count", 1)).run()).unwrap_err();
    timed(|| {
        let run = runtime.block_on(workflow.resume_latest().run()).unwrap();
        assert_eq!(*run.output::<count>().unwrap(), items as usize);
        assert_eq!(run.report().node("values").unwrap().attempts(), 0);
    })
}

#[op]
fn files(#[params] folder: &PathBuf) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect()
}

#[op(deps = [files], each = files)]
fn lengths(files: &Path) -> usize {
    fs::read(files).unwrap().len()
}

/// What this process has read so far, where the system tells.
fn bytes_read() -> Option<f64> {
    fs::read_to_string("/proc/self/io").ok()?.split_whitespace().nth(1)?.parse().ok()
}

/// The bytes that a resume reads, journal included, and those in the files that it follows.
fn reading(runtime: &Runtime) -> Option<(f64, f64)> {
    const FILES: usize = 10_000;
    const BYTES: usize = 32 << 10;
    let (home, folder) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    for file in 0..FILES {
        fs::write(folder.path().join(file.to_string()), [b'x'; BYTES]).unwrap();
    }
    let workflow = Workflow::of::<lengths>().params::<files>(folder.path().to_owned());
    let workflow = workflow.journal(home.path().join("bench.db"));
    let id = runtime.block_on(workflow.run()).unwrap().id().to_owned();
    let before = bytes_read()?;
    let run = runtime.block_on(workflow.resume(id).run()).unwrap();
    assert_eq!(run.report().node("lengths").unwrap().attempts(), 0);
    Some((bytes_read()? - before, (FILES * BYTES) as f64))
}

/// The time that this program takes for `show --item`, among each of these numbers of items.
fn showing(runtime: &Runtime, counts: [u32; 2]) -> [f64; 2] {
    let folder = TempDir::new().unwrap();
    let [mut large, mut small] = counts.map(|items| {
        let path = folder.path().join(format!("{items}.db"));
        runtime.block_on(journalled::<values>(Size { items, bytes: 10 }, &path).run()).unwrap();
        let (mut show, item) =
            (Command::new(std::env::current_exe().unwrap()), (items / 2).to_string());
        show.args(["show", "values", "--item", &item, "--journal"]).arg(path);
        move || {
            timed(|| {
                assert!(String::from_utf8_lossy(&show.output().unwrap().stdout).contains(&item))
            })
        }
    });
    medians(21, [&mut large, &mut small])
}

pub fn run() {
    heading("The journal");
    let runtime = runtime();
    for bytes in [100, 1_000] {
        let size = Size { items: ITEMS, bytes };
        let fan_out = |path: &Path| {
            runtime.block_on(journalled::<values>(size, path).run()).unwrap();
        };
        let [ours, bare] = medians(
            7,
            [&mut || filling(size, fan_out), &mut || {
                filling(size, |path| bare_inserts(ITEMS, bytes, path))
            }],
        );
        let rate = |seconds: f64| f64::from(ITEMS) / seconds / 1e3;
        let measure = format!("journalled fan-out / bare batched inserts, values of {bytes} bytes");
        ratio(&measure, rate(ours), rate(bare), "thousand a second", Target::AtLeast(0.5));
    }
    let [large, small] =
        medians(7, [&mut || resuming(&runtime, ITEMS), &mut || resuming(&runtime, ITEMS / 10)]);
    ratio("resuming 100,000 items / 10,000", large * 1e3, small * 1e3, "ms", Target::AtMost(12.0));
    let [large, small] = showing(&runtime, [1_000_000, 1_000]);
    ratio(
        "`show --item` among 1,000,000 items / 1,000",
        large * 1e3,
        small * 1e3,
        "ms",
        Target::AtMost(2.0),
    );
    if let Some((read, held)) = reading(&runtime) {
        let measure = "read by a resume / held by its 10,000 unchanged files";
        ratio(measure, read / 1e6, held / 1e6, "MB", Target::AtMost(0.05));
    }
}
