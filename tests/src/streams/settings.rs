//! Streams from the builder and from pipeline files, and under the controller.

use opweave::{Controller, EventKind, Failure, FaultPlan, Reader, Workflow, op};
use tokio::time::sleep;

use crate::support::{Log, secs};

#[op]
async fn weights() -> Vec<u64> {
    vec![1, 9]
}

#[op(deps = [weights as weight], each = weight, retries = 3)]
async fn weighed(weight: u64) -> u64 {
    sleep(secs(weight)).await;
    weight
}

#[op(deps = [weighed as all], each = all, batch = 1)]
async fn packed(all: &[&u64], #[resource] log: &Log) -> Vec<u64> {
    log.note("packed");
    all.iter().map(|weight| *weight + 100).collect()
}

#[op(stream)]
async fn sieved() -> impl Iterator<Item = u64> {
    [1, 9].into_iter()
}

/// When each batch was packed.
async fn packing(yaml: &str) -> Vec<u64> {
    let log = Log::new();
    let run = Workflow::from_yaml(yaml).unwrap().resource(log.clone()).run().await.unwrap();
    assert_eq!(run.output::<packed>().unwrap(), &[101, 109]);
    log.times("packed").iter().map(|at| at.as_secs()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_file_turns_a_stream_on_or_off_which_changes_only_when_things_happen() {
    let file = |source: &str, batch: &str| {
        format!(
            "pipeline: [{{name: list, {source}}}, {{name: weighed, deps: [list]}}, {{name: packed, {batch}}}]"
        )
    };
    assert_eq!(packing(&file("op: weights", "")).await, [9, 9]);
    assert_eq!(packing(&file("op: weights, stream: true", "")).await, [1, 9]);
    assert_eq!(packing(&file("op: weights, stream: true, window: 1", "")).await, [1, 10]);
    assert_eq!(packing(&file("op: sieved", "batch: 2, batch_wait: 3s")).await, [4, 9]);
    assert_eq!(packing(&file("op: sieved", "batch: 2, batch_wait: 1m")).await, [9]);
    assert_eq!(packing(&file("op: sieved, stream: false", "")).await, [9, 9]);
}

#[test]
fn an_option_that_would_change_a_type_is_refused_in_a_file() {
    let refusal = |stages: &str| {
        let workflow = Workflow::from_yaml(format!("pipeline: [{stages}]"));
        workflow.and_then(|it| it.resource(Log::new()).check()).unwrap_err().to_string()
    };
    for (stages, cause) in [
        ("{name: weights, window: 4}", "has `window`, but is no source"),
        ("{name: sieved, window: 0}", "a `window` of zero"),
        ("{name: weights}, {name: weighed, stream: true}", "has `stream`, but fans out"),
        ("{name: weights}, {name: weighed, batch: 4}", "its code takes no batches"),
        ("{name: weights}, {name: weighed}, {name: packed, batch: none}", "it needs a `batch`"),
        ("{name: weights, flatten: true}", "`flatten` is part of an op's code"),
    ] {
        assert!(refusal(stages).contains(cause), "{}", refusal(stages));
    }
}

#[tokio::test]
async fn closures_stream_and_take_batches() {
    let mut graph = Workflow::builder();
    let endless = graph.source("endless", (), |()| Ok(1u64..)).window(4).handle();
    let sums = graph.batch("sums", endless, 2, (), |pair, ()| {
        let sums = vec![pair.iter().copied().sum::<u64>(); pair.len()];
        async { Ok(sums) }
    });
    let sums = sums.batch_wait(secs(3600)).handle();
    let listed = graph.node("listed", (), |()| async { Ok(vec!["a", "b"]) }).stream().handle();
    let loud = graph.each_blocking("loud", listed, (), |word, ()| Ok(word.to_uppercase())).handle();
    let run = graph.build().limit(5).run().await.unwrap();
    assert_eq!(run.node_output(sums).unwrap(), &[3, 3, 7, 7, 5]);
    assert_eq!(run.node_output(loud).unwrap(), &["A", "B"]);
    assert_eq!(run.report().node("listed").unwrap().items().unwrap().total, 2);
}

#[op(deps = [sieved as weight], each = weight, retries = 9)]
async fn squared_number(weight: u64) -> u64 {
    weight * weight
}

#[op(deps = [squared_number])]
async fn summed(mut squared_number: Reader<u64>) -> Result<u64, Failure> {
    let mut sum = 0;
    while let Some(next) = squared_number.next().await? {
        sum += *next;
    }
    Ok(sum)
}

#[tokio::test(start_paused = true)]
async fn a_restart_gives_a_reader_its_stream_from_the_start() {
    let workflow = Workflow::of::<summed>().faults(FaultPlan::new().fail("summed", 1));
    let run = Controller::new(workflow).max_failures(1).run().await.unwrap();
    assert_eq!(run.output::<summed>().unwrap(), &82);
}

#[tokio::test(start_paused = true)]
async fn listeners_are_told_how_a_stream_grows() {
    let run = Workflow::of::<summed>().start();
    let (mut events, mut total) = (run.events(), 0);
    while let Some(event) = events.next().await {
        if let EventKind::ItemsCounted { node, items, .. } = event.kind
            && &*node == "squared_number"
        {
            total = items.succeeded;
        }
    }
    assert_eq!(total, 2);
}

struct Original(u8);

#[op]
fn originals() -> Vec<Original> {
    vec![Original(7)]
}

#[op(deps = [originals])]
fn first_original(mut originals: Reader<Original>) -> Result<Option<u8>, Failure> {
    Ok(originals.blocking_next()?.map(|original| original.0))
}

#[tokio::test]
async fn a_reader_takes_a_whole_list_apart_unless_that_is_kept() {
    let workflow = Workflow::of::<first_original>();
    assert_eq!(workflow.run().await.unwrap().output::<first_original>().unwrap(), &Some(7));
    assert!(
        workflow.keep::<originals>().check().unwrap_err().to_string().contains("derive `Clone`")
    );
}
