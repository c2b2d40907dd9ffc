//! Building and running graphs, against hand-written tokio and the peers.

use std::hint::black_box;
use std::time::{Duration, Instant};

use opweave::Workflow;
use tokio::runtime::Runtime;

use crate::engines::{self, with_dagrs, with_dagx, with_operese};
use crate::harness::{TOKIO, Target, against_others, heading, medians, ratio, runtime, timed};
use crate::shape::Shape;
use crate::{cpu, floor};

mod generated {
    include!(concat!(env!("OUT_DIR"), "/ops.rs"));
    pub type Last = op899;
}

/// How long an engine runs untimed before its turn on a small shape. It would otherwise pay for what
/// the engine before it left in the heap, and one run does not touch the arena of every thread.
const WARM_UP: Duration = Duration::from_millis(25);

/// Times an engine on a shape, and checks its result.
pub fn contestant<'a>(
    runtime: &'a Runtime,
    shape: &'a Shape,
    engine: impl AsyncFn(&Shape) -> u64 + 'a,
) -> impl FnMut() -> Duration + 'a {
    move || {
        let once = || timed(|| assert_eq!(runtime.block_on(engine(shape)), shape.expected));
        let began = Instant::now();
        while (100..100_000).contains(&shape.nodes.len()) && began.elapsed() < WARM_UP {
            once();
        }
        once()
    }
}

fn trivial_shapes() -> [(&'static str, Shape); 3] {
    [("chain", Shape::chain(10_000)), ("fan", Shape::fan(10_000)), ("grid", Shape::grid(100))]
}

pub fn run() {
    let runtime = &runtime();
    heading("10,000 trivial nodes, built and run");
    for (name, shape) in trivial_shapes() {
        let shape = &shape;
        let [own, tokio, operese, dagx, dagrs, floor, serial] = medians(
            21,
            [
                &mut contestant(runtime, shape, crate::workflow::run),
                &mut contestant(runtime, shape, engines::tokio),
                &mut contestant(runtime, shape, with_operese::run),
                &mut contestant(runtime, shape, with_dagx::run),
                &mut contestant(runtime, shape, with_dagrs::run),
                &mut contestant(runtime, shape, floor::run),
                &mut || timed(|| assert_eq!(black_box(shape).serial(), shape.expected)),
            ],
        )
        .map(|seconds| seconds * 1e9 / 10_000.0);
        ratio(
            &format!("{name}: tokio by hand / opweave"),
            tokio,
            own,
            "ns per node",
            Target::AtLeast(3.0),
        );
        for (peer, time) in [("operese-dagx", operese), ("dagx", dagx), ("dagrs", dagrs)] {
            ratio(
                &format!("{name}: {peer} / opweave"),
                time,
                own,
                "ns per node",
                Target::AtLeast(1.0),
            );
        }
        for (bound, time) in [("the floor", floor), ("a serial loop", serial)] {
            ratio(&format!("{name}: {bound} / opweave"), time, own, "ns per node", Target::None);
        }
    }
    heading("Other shapes");
    diamond(runtime);
    uneven(runtime);
    cpu::run(runtime);
    declared(runtime);
}

/// Only opweave against tokio, many times over: for a quick look after a change.
pub fn trivial() {
    let runtime = &runtime();
    heading("10,000 trivial nodes, built and run");
    for (name, shape) in trivial_shapes() {
        let [own, tokio] = medians(
            51,
            [
                &mut contestant(runtime, &shape, crate::workflow::run),
                &mut contestant(runtime, &shape, engines::tokio),
            ],
        );
        ratio(
            &format!("{name}: tokio by hand / opweave"),
            tokio * 1e5,
            own * 1e5,
            "ns per node",
            Target::AtLeast(3.0),
        );
    }
    diamond(runtime);
}

/// Only opweave on the fan, for a profiler.
pub fn repeat_fan() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().expect("a runtime");
    let shape = Shape::fan(10_000);
    for _ in 0..1_000 {
        assert_eq!(runtime.block_on(crate::workflow::run(&shape)), shape.expected);
    }
}

fn diamond(runtime: &Runtime) {
    const RUNS: u32 = 10_000;
    let shape = Shape::grid(2);
    let (workflow, last) = crate::workflow::of(&shape);
    let repeated =
        |run: &dyn Fn() -> u64| timed(|| (0..RUNS).for_each(|_| assert_eq!(run(), shape.expected)));
    let own = async || {
        *workflow.run().await.expect("the run succeeds").node_output(last).expect("it is kept")
    };
    let [own, others @ ..] = medians(
        7,
        [
            &mut || repeated(&|| runtime.block_on(own())),
            &mut || repeated(&|| runtime.block_on(engines::tokio(&shape))),
            &mut || repeated(&|| runtime.block_on(with_operese::run(&shape))),
            &mut || repeated(&|| runtime.block_on(with_dagx::run(&shape))),
            &mut || repeated(&|| runtime.block_on(with_dagrs::run(&shape))),
            &mut || repeated(&|| black_box(&shape).serial()),
        ],
    )
    .map(|seconds| seconds * 1e6 / f64::from(RUNS));
    against_others("diamond, 10,000 times", own, others, "µs per run", |other| match other {
        TOKIO => Target::AtLeast(1.0),
        _ => Target::None,
    });
}

fn uneven(runtime: &Runtime) {
    let shape = &Shape::uneven();
    let times = medians(
        5,
        [
            &mut contestant(runtime, shape, crate::workflow::run),
            &mut contestant(runtime, shape, engines::tokio),
            &mut contestant(runtime, shape, with_operese::run),
            &mut contestant(runtime, shape, with_dagx::run),
            &mut contestant(runtime, shape, with_dagrs::run),
        ],
    );
    for (engine, time) in
        ["opweave", "tokio by hand", "operese-dagx", "dagx", "dagrs"].into_iter().zip(times)
    {
        let target = if engine == "opweave" { Target::AtMost(1.06) } else { Target::None };
        ratio(
            &format!("uneven chains: {engine} / the critical path"),
            time * 1e3,
            103.0,
            "ms",
            target,
        );
    }
}

fn declared(runtime: &Runtime) {
    let shape = &Shape::grid(30);
    let ops = async |_: &Shape| {
        let run = Workflow::of::<generated::Last>().run().await.expect("the run succeeds");
        *run.output::<generated::Last>().expect("it is the target")
    };
    let [own, others @ ..] = medians(
        21,
        [
            &mut contestant(runtime, shape, ops),
            &mut contestant(runtime, shape, engines::tokio),
            &mut contestant(runtime, shape, with_operese::run),
            &mut contestant(runtime, shape, with_dagx::run),
            &mut contestant(runtime, shape, with_dagrs::run),
            &mut || timed(|| assert_eq!(black_box(shape).serial(), shape.expected)),
        ],
    )
    .map(|seconds| seconds * 1e9 / 900.0);
    against_others("a 30 × 30 grid of `#[op]`s", own, others, "ns per node", |other| match other {
        TOKIO => Target::AtLeast(1.25),
        _ => Target::None,
    });
}
