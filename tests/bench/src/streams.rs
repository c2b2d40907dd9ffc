//! A source, three stages and a reader.

use std::hint::black_box;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::StreamExt;
use opweave::{Failure, Reader, Workflow, op};
use pumps::{Concurrency, Pipeline};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::harness::{Target, heading, medians, ratio, runtime, timed};
use crate::journal::bare_inserts;
use crate::usage::Usage;

/// When the reader got its first item.
type First = Arc<OnceLock<Instant>>;

/// Declares the job, with stages that do `$work` before they add one.
macro_rules! job {
    ($name:ident, $($kind:ident)?, |$n:ident, $stage:ident| $work:expr) => {
        mod $name {
            use super::*;

            #[op(stream)]
            pub async fn source(#[params] count: &u64) -> impl Iterator<Item = u64> {
                0..*count
            }

            #[op(deps = [source], each = source, concurrency = 64)]
            $($kind)? fn one(source: u64) -> u64 {
                let ($n, $stage) = (source, 1);
                $work;
                $n + 1
            }

            #[op(deps = [one], each = one, concurrency = 64)]
            $($kind)? fn two(one: u64) -> u64 {
                let ($n, $stage) = (one, 2);
                $work;
                $n + 1
            }

            #[op(deps = [two], each = two, concurrency = 64)]
            $($kind)? fn three(two: u64) -> u64 {
                let ($n, $stage) = (two, 3);
                $work;
                $n + 1
            }

            #[op(deps = [three])]
            pub async fn total(mut three: Reader<u64>, #[params] fails: &bool, #[resource] first: &First) -> Result<u64, Failure> {
                let mut total = 0;
                while let Some(n) = three.next().await? {
                    first.get_or_init(Instant::now);
                    total += *n;
                }
                if *fails { Err(Failure::new("it was told to fail")) } else { Ok(total) }
            }

            pub fn workflow(count: u64) -> Workflow {
                Workflow::of::<total>().params::<source>(count).resource(First::default())
            }

            pub fn finish(runtime: &Runtime, workflow: Workflow, count: u64) {
                let run = runtime.block_on(workflow.run()).expect("the run succeeds");
                assert_eq!(*run.output::<total>().expect("it is the target"), expected(count));
            }
        }
    };
}

job!(trivial, async, |n, stage| black_box(stage));
job!(sleepy, async, |n, stage| tokio::time::sleep(nap(n, stage)).await);
job!(busy, , |n, stage| churn(n + stage));

fn expected(count: u64) -> u64 {
    (3..count + 3).sum()
}

/// From 1 to 100 ms.
fn nap(n: u64, stage: u64) -> Duration {
    let mixed = (n * 4 + stage).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    Duration::from_millis(1 + (mixed.wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) % 100)
}

/// About 100 µs.
fn churn(seed: u64) -> u64 {
    (0..70_000)
        .fold(seed, |state: u64, round| black_box(state.rotate_left(5) ^ round).wrapping_mul(31))
}

async fn buffered(count: u64) -> u64 {
    let stage = |n: u64| async move { tokio::spawn(async move { n + 1 }).await.expect("no panic") };
    let one = futures::stream::iter(0..count).map(stage).buffered(64);
    let three = one.map(stage).buffered(64).map(stage).buffered(64);
    three.fold(0, async |total, n| total + n).await
}

async fn pumped(count: u64) -> u64 {
    let stage = |pipeline: Pipeline<u64>| {
        pipeline.map(|n| async move { n + 1 }, Concurrency::concurrent_ordered(64))
    };
    let (mut results, _) = stage(stage(stage(Pipeline::from_iter(0..count)))).build();
    let mut total = 0;
    while let Some(n) = results.recv().await {
        total += n;
    }
    total
}

/// The job with a journal, which a run whose reader failed may have filled before.
fn journalled(count: u64, path: &Path) -> Workflow {
    let workflow = trivial::workflow(count).journal(path);
    if path.exists() { workflow.resume_latest() } else { workflow }
}

/// For a process of its own.
pub fn alone(items: &str, journal: &[&str]) -> Usage {
    let count = items.parse().expect("a number of items");
    let workflow = journal
        .first()
        .map_or_else(|| trivial::workflow(count), |path| journalled(count, path.as_ref()));
    Usage::of(|| trivial::finish(&runtime(), workflow, count))
}

fn memory(runtime: &Runtime) {
    let compare = |measure: &str, sizes: [u64; 2], peak: &dyn Fn(u64) -> Usage| {
        let [large, small] = sizes.map(|count| peak(count).peak_mib);
        ratio(measure, large, small, "MiB at the peak", Target::AtMost(1.2));
    };
    compare("10,000,000 items / 100,000", [10_000_000, 100_000], &|count| {
        Usage::apart(&["--stream", &count.to_string()])
    });
    for (how, resumes) in [("with a journal", false), ("resumed", true)] {
        compare(&format!("{how}: 1,000,000 items / 100,000"), [1_000_000, 100_000], &|count| {
            let folder = TempDir::new().expect("a folder");
            let path = folder.path().join("bench.db");
            if resumes {
                let failing = journalled(count, &path).params::<trivial::total>(true);
                runtime.block_on(failing.run()).expect_err("its reader fails at the end");
            }
            Usage::apart(&["--stream", &count.to_string(), path.to_str().expect("a plain path")])
        });
    }
}

fn first_result(runtime: &Runtime, count: u64) -> Duration {
    let (first, began) = (First::default(), Instant::now());
    runtime.block_on(async {
        let run = trivial::workflow(count).resource(Arc::clone(&first)).start();
        while first.get().is_none() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        run.cancel();
        _ = run.await;
    });
    *first.wait() - began
}

pub fn run() {
    let runtime = &runtime();
    heading("Streams");
    let [large, small] = medians(
        101,
        [&mut || first_result(runtime, 10_000_000), &mut || first_result(runtime, 1_000)],
    );
    ratio(
        "the first result: 10,000,000 items / 1,000",
        large * 1e6,
        small * 1e6,
        "µs",
        Target::AtMost(2.0),
    );

    let count = 300_000;
    let [own, buffered, pumped] = medians(
        5,
        [
            &mut || timed(|| trivial::finish(runtime, trivial::workflow(count), count)),
            &mut || timed(|| assert_eq!(runtime.block_on(buffered(count)), expected(count))),
            &mut || timed(|| assert_eq!(runtime.block_on(pumped(count)), expected(count))),
        ],
    )
    .map(|seconds| count as f64 / seconds / 1e3);
    for (peer, rate) in [("chained `buffered(64)` over spawned tasks", buffered), ("pumps", pumped)]
    {
        ratio(
            &format!("trivial stages: opweave / {peer}"),
            own,
            rate,
            "thousand a second",
            Target::AtLeast(1.5),
        );
    }

    let count = 10_000;
    let took = timed(|| sleepy::finish(runtime, sleepy::workflow(count), count));
    let naps = |stage: u64| (0..count).map(|n| nap(n + stage - 1, stage)).sum::<Duration>() / 64;
    let allowed = (1..=3).map(naps).max().expect("three stages");
    let measure = "stages that sleep 1 to 100 ms / what the slowest allows";
    ratio(measure, took.as_secs_f64(), allowed.as_secs_f64(), "s", Target::AtMost(1.1));

    let count = 3_000;
    let [serial, own] = medians(
        3,
        [&mut || timed(|| (0..3 * count).for_each(|n| _ = black_box(churn(n)))), &mut || {
            timed(|| busy::finish(runtime, busy::workflow(count), count))
        }],
    )
    .map(|seconds| seconds * 1e6 / (3 * count) as f64);
    ratio(
        "plain stages that compute: serial / opweave",
        serial,
        own,
        "µs a call",
        Target::AtLeast(1.8),
    );

    let count = 100_000;
    let in_new_file = |fill: &dyn Fn(&Path)| {
        let folder = TempDir::new().expect("a folder");
        timed(|| fill(&folder.path().join("bench.db")))
    };
    let [own, bare] = medians(
        5,
        [
            &mut || in_new_file(&|path| trivial::finish(runtime, journalled(count, path), count)),
            &mut || in_new_file(&|path| bare_inserts(3 * count as u32, 8, path)),
        ],
    )
    .map(|seconds| (3 * count) as f64 / seconds / 1e3);
    ratio(
        "journalled results / bare batched inserts",
        own,
        bare,
        "thousand a second",
        Target::AtLeast(0.5),
    );
    memory(runtime);
}
