//! A million nodes, and a million items.

use futures::StreamExt;
use opweave::Workflow;

use crate::engines;
use crate::graphs::contestant;
use crate::harness::{Target, heading, medians, ratio, runtime, timed};
use crate::shape::Shape;
use crate::usage::Usage;

pub fn run() {
    let runtime = &runtime();
    heading("Scale");
    let (small, large) = (Shape::chain(10_000), Shape::chain(1_000_000));
    let [small, large] = medians(
        5,
        [
            &mut contestant(runtime, &small, crate::workflow::run),
            &mut contestant(runtime, &large, crate::workflow::run),
        ],
    );
    ratio(
        "chain: 1,000,000 nodes / 10,000",
        large * 1e3,
        small * 1e5,
        "ns per node",
        Target::AtMost(2.0),
    );
    ratio(
        "chain of 1,000,000: opweave / tokio by hand",
        Usage::apart(&["--long-chain", "opweave"]).added_mib,
        Usage::apart(&["--long-chain", "tokio"]).added_mib,
        "MiB at the peak",
        Target::AtMost(1.0),
    );

    let check = |count: u64, items: &[u64]| assert!(items.iter().copied().eq(1..=count));
    let own = |count: u64| {
        let mut graph = Workflow::builder();
        let list =
            graph.node("list", (), move |()| async move { Ok(Vec::from_iter(0..count)) }).handle();
        let items = graph.each("items", list, (), |&n, ()| async move { Ok(n + 1) }).handle();
        check(
            count,
            runtime
                .block_on(graph.build().run())
                .expect("the run succeeds")
                .node_output(items)
                .expect("it is kept"),
        );
    };
    let buffered = |count: u64| {
        let tasks = futures::stream::iter(0..count)
            .map(|n| tokio::spawn(async move { n + 1 }))
            .buffered(64);
        check(
            count,
            &runtime.block_on(
                tasks.map(|joined| joined.expect("no task panics")).collect::<Vec<u64>>(),
            ),
        );
    };
    let [small, large, buffered] = medians(
        7,
        [&mut || timed(|| own(100_000)), &mut || timed(|| own(1_000_000)), &mut || {
            timed(|| buffered(1_000_000))
        }],
    );
    ratio(
        "fan-out: 1,000,000 items / 100,000",
        large * 1e3,
        small * 1e4,
        "ns per item",
        Target::AtMost(1.2),
    );
    ratio(
        "fan-out of 1,000,000: opweave / `buffered` over spawned tasks",
        large * 1e3,
        buffered * 1e3,
        "ns per item",
        Target::AtMost(1.5),
    );
}

/// The work whose peak `run` compares.
pub fn long_chain(engine: &str) -> Usage {
    let (runtime, shape) = (runtime(), Shape::chain(1_000_000));
    Usage::of(|| {
        let result = match engine {
            "tokio" => runtime.block_on(engines::tokio(&shape)),
            _ => runtime.block_on(crate::workflow::run(&shape)),
        };
        assert_eq!(result, shape.expected);
    })
}
