//! What the profiler costs while it is idle, and while it records.

use std::time::{Duration, Instant};

use opweave::Workflow;
use opweave::builder::Node;
use opweave::profiler::{Profiler, ProfilerStart, ProfilerStop};

use crate::harness::{Target, heading, medians, ratio, runtime, timed};

/// `width` chains side by side, in which each node spins for `work` and adds one.
fn chains(width: u64, length: u64, work: Duration) -> (Workflow, Vec<Node<u64>>) {
    let step = move |count: u64| async move {
        if !work.is_zero() {
            let began = Instant::now();
            while began.elapsed() < work {}
        }
        Ok(count + 1)
    };
    let mut graph = Workflow::builder();
    let mut ends = Vec::new();
    for chain in 0..width {
        let mut last = graph.node(format_args!("c{chain}n0"), (), move |()| step(0)).handle();
        for link in 1..length {
            last = graph
                .node(format_args!("c{chain}n{link}"), last, move |count| step(*count))
                .handle();
        }
        ends.push(last);
    }
    (graph.build(), ends)
}

pub fn run() {
    let runtime = runtime();
    let folder = tempfile::tempdir().expect("a folder");
    let profiler = Profiler::new("bench", &folder);
    let _listener = profiler.listen("tcp://127.0.0.1:0").expect("a port");
    let finish = |workflow: &Workflow, ends: &[Node<u64>], length: u64| {
        let run = runtime.block_on(workflow.run()).expect("a run");
        assert!(ends.iter().all(|&end| run.node_output(end).is_ok_and(|&count| count == length)));
    };
    heading("The profiler");

    let (plain, ends) = chains(1, 10_000, Duration::ZERO);
    let watched = plain.clone().profiler(&profiler);
    let [idle, none] = medians(
        201,
        [&mut || timed(|| finish(&watched, &ends, 10_000)), &mut || {
            timed(|| finish(&plain, &ends, 10_000))
        }],
    )
    .map(|seconds| seconds * 1e9 / 10_000.0);
    ratio("trivial chain: idle profiler / none", idle, none, "ns per node", Target::AtMost(1.05));

    // With two chains, the writer has no core of its own on a machine that has two.
    for (name, width) in [("a chain", 1), ("two chains", 2)] {
        const LENGTH: u64 = 2_000;
        let (plain, ends) = chains(width, LENGTH, Duration::from_micros(100));
        let watched = plain.clone().profiler(&profiler);
        let recorded = |start: ProfilerStart| {
            let mut files = Vec::new();
            let took = timed(|| {
                profiler.start(&start).expect("a recording");
                finish(&watched, &ends, LENGTH);
                files = profiler.stop(&ProfilerStop::any()).expect("whole files");
            });
            assert_eq!(files.len(), 1 + usize::from(start.event_dir.is_some()));
            for file in files {
                assert!(file.metadata().expect("a file").len() > 10 * LENGTH);
                std::fs::remove_file(file).expect("a file");
            }
            took
        };
        let [trace, both, none] = medians(
            15,
            [
                &mut || recorded(ProfilerStart::new("trace")),
                &mut || recorded(ProfilerStart::new("both").event_dir("events")),
                &mut || timed(|| finish(&plain, &ends, LENGTH)),
            ],
        )
        .map(|seconds| seconds * 1e3);
        ratio(
            &format!("{name} of 100 µs ops: trace / none"),
            trace,
            none,
            "ms",
            Target::AtMost(1.05),
        );
        ratio(
            &format!("{name} of 100 µs ops: trace and event log / none"),
            both,
            none,
            "ms",
            Target::AtMost(1.05),
        );
    }
}
