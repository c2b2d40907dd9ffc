//! Runs one case for the topic `release`, and prints what it took. It uses only what is released.

#[path = "../shape.rs"]
#[expect(dead_code, reason = "the other topics use the rest")]
mod shape;
#[path = "../usage.rs"]
#[expect(dead_code, reason = "the other topics use the rest")]
mod usage;
#[path = "../workflow.rs"]
mod workflow;

use std::hint::black_box;
use std::path::Path;

use opweave::{Workflow, op};
use shape::Shape;
use usage::Usage;

#[op]
async fn numbers(#[params] count: &u32) -> Vec<u32> {
    (0..*count).collect()
}

#[op(deps = [numbers], each = numbers, pool = "model")]
async fn answers(numbers: u32, #[params] bytes: &usize) -> String {
    format!("{numbers:010}").repeat(bytes / 10)
}

/// A fan-out as users run it: with a pool, a watcher and perhaps a journal.
async fn watched(count: u32, bytes: usize, journal: Option<&Path>) {
    let workflow = Workflow::of::<answers>().params::<numbers>(count).params::<answers>(bytes);
    let run = journal.into_iter().fold(workflow.pool("model", 32), Workflow::journal).start();
    let mut events = run.events();
    while events.next().await.is_some() {}
    let run = run.await.expect("the run succeeds");
    assert_eq!(run.output::<answers>().expect("it is kept").len(), count as usize);
}

async fn built_and_run(shape: Shape) {
    for _ in 0..100 {
        assert_eq!(workflow::run(&shape).await, shape.expected);
    }
}

async fn diamond() {
    let (workflow, _) = workflow::of(&Shape::grid(2));
    for _ in 0..20_000 {
        workflow.run().await.expect("the run succeeds");
    }
}

async fn fan_out(count: u64, rounds_of_work: Option<u64>) {
    let mut graph = Workflow::builder();
    let list =
        graph.node("list", (), move |()| async move { Ok(Vec::from_iter(0..count)) }).handle();
    let items = match rounds_of_work {
        Some(rounds) => graph.each_blocking("items", list, (), move |&n, ()| {
            Ok((0..rounds).fold(n, |state, round| black_box(state ^ round).wrapping_mul(31)))
        }),
        None => graph.each("items", list, (), |&n, ()| async move { Ok(n + 1) }),
    };
    let items = items.handle();
    let run = graph.build().run().await.expect("the run succeeds");
    assert_eq!(run.node_output(items).expect("it is kept").len() as u64, count);
}

fn main() {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let (case, folder) =
        (std::env::args().nth(1).expect("a case"), tempfile::tempdir().expect("a folder"));
    let journal = folder.path().join("bench.db");
    let work = async {
        match case.as_str() {
            "watched" => watched(100_000, 100, Some(&journal)).await,
            "watched-unjournalled" => watched(100_000, 100, None).await,
            "large" => watched(30_000, 10_000, Some(&journal)).await,
            "large-unjournalled" => watched(30_000, 10_000, None).await,
            "chain" => built_and_run(Shape::chain(10_000)).await,
            "fan" => built_and_run(Shape::fan(10_000)).await,
            "grid" => built_and_run(Shape::grid(100)).await,
            "diamond" => diamond().await,
            "fan-out" => fan_out(1_000_000, None).await,
            "blocking" => fan_out(50_000, Some(5_000)).await,
            _ => panic!("there is no case `{case}`"),
        }
    };
    Usage::of(|| runtime.expect("a runtime").block_on(work)).print();
}
