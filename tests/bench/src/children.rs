//! What a child costs, in time and in memory.

use opweave::{Context, Error, Failure, Reader, Workflow, op};

use crate::harness::{Target, heading, medians, ratio, runtime, timed};
use crate::usage::Usage;

const RUNS: u64 = 5_000;

#[op]
async fn top() -> u64 {
    1
}

#[op(deps = [top])]
async fn left(top: u64) -> u64 {
    top + 1
}

#[op(deps = [top])]
async fn right(top: u64) -> u64 {
    top + 2
}

#[op(deps = [left, right])]
async fn bottom(left: u64, right: u64) -> u64 {
    left + right
}

#[op]
async fn parent(#[resource] diamond: &Workflow, #[context] cx: &Context) -> Result<u64, Error> {
    let mut total = 0;
    for round in 0..RUNS {
        total += cx.run(round.to_string(), diamond).await?.output::<bottom>()?;
    }
    Ok(total)
}

#[op(stream)]
async fn numbers(#[params] count: &u64) -> impl Iterator<Item = u64> {
    0..*count
}

#[op(deps = [numbers], each = numbers)]
async fn parents(
    numbers: u64,
    #[resource] diamond: &Workflow,
    #[context] cx: &Context,
) -> Result<u64, Error> {
    Ok(*cx.run(numbers.to_string(), diamond).await?.output::<bottom>()?)
}

#[op(deps = [parents])]
async fn total(mut parents: Reader<u64>) -> Result<u64, Failure> {
    let mut total = 0;
    while let Some(own) = parents.next().await? {
        total += *own;
    }
    Ok(total)
}

/// For a process of its own.
pub fn alone(items: &str) -> Usage {
    let count: u64 = items.parse().expect("a number of items");
    let workflow =
        Workflow::of::<total>().params::<numbers>(count).resource(Workflow::of::<bottom>());
    Usage::of(|| {
        let run = runtime().block_on(workflow.run()).expect("the run succeeds");
        assert_eq!(run.output::<total>().ok(), Some(&(5 * count)));
    })
}

pub fn run() {
    let (runtime, diamond) = (&runtime(), Workflow::of::<bottom>());
    heading("Children");
    let parent = Workflow::of::<parent>().resource(diamond.clone());
    // In a task, as the children are.
    let plain = || {
        let diamond = diamond.clone();
        runtime.spawn(async move {
            for _ in 0..RUNS {
                assert_eq!(
                    diamond.run().await.expect("the run succeeds").output::<bottom>().ok(),
                    Some(&5)
                );
            }
        })
    };
    let [child, plain] = medians(
        7,
        [
            &mut || timed(|| drop(runtime.block_on(parent.run()).expect("the run succeeds"))),
            &mut || timed(|| runtime.block_on(plain()).expect("no panic")),
        ],
    )
    .map(|seconds| seconds * 1e6 / RUNS as f64);
    ratio("a child of four nodes / a run of it", child, plain, "µs", Target::AtMost(2.0));
    let [large, small] =
        ["100000", "10000"].map(|items| Usage::apart(&["--children", items]).peak_mib);
    ratio(
        "100,000 items that each run a child / 10,000",
        large,
        small,
        "MiB at the peak",
        Target::AtMost(1.2),
    );
}
