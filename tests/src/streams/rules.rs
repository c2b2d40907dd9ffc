//! What holds of every stream: its window, its end, its failures and its batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use opweave::{Failure, FailureKind, FaultPlan, NodeState, Reader, Workflow, op};
use tokio::time::{Instant, sleep};

use crate::support::{Log, ms, report, secs, state};

/// How many items a source has given, and the most that were not read yet.
#[derive(Default)]
struct Gauge {
    given: AtomicUsize,
    most: AtomicUsize,
}

#[op(stream, window = 8)]
async fn naturals(#[resource] gauge: &Arc<Gauge>) -> impl Iterator<Item = usize> {
    (0..).inspect(|_| _ = gauge.given.fetch_add(1, SeqCst))
}

#[op(deps = [naturals as n], each = n)]
async fn doubled(n: usize) -> usize {
    sleep(ms(n as u64 % 7)).await;
    2 * n
}

#[op(deps = [doubled])]
async fn first_hundred(
    mut doubled: Reader<usize>,
    #[resource] gauge: &Arc<Gauge>,
) -> Result<Vec<usize>, Failure> {
    let mut read = Vec::new();
    while let (true, Some(next)) = (read.len() < 100, doubled.next().await?) {
        gauge.most.fetch_max(gauge.given.load(SeqCst) - read.len(), SeqCst);
        read.push(*next);
        sleep(ms(20)).await;
    }
    Ok(read)
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_slows_an_endless_source_and_ends_it_by_returning() {
    for workers in [1, 2, 100] {
        let gauge = Arc::<Gauge>::default();
        let run = Workflow::of::<first_hundred>()
            .resource(Arc::clone(&gauge))
            .max_workers(workers)
            .run()
            .await
            .unwrap();
        assert_eq!(run.output::<first_hundred>().unwrap(), &Vec::from_iter((0..200).step_by(2)));
        assert!((1..=8).contains(&gauge.most.load(SeqCst)), "{:?}", gauge.most);
        assert_eq!(state(run.report(), "naturals"), NodeState::Stopped);
    }
}

#[op(stream, max_failed_items = 2)]
async fn records(
    #[params] text: &String,
) -> impl Iterator<Item = Result<u32, std::num::ParseIntError>> {
    text.split(' ').map(str::parse)
}

#[op(deps = [records as n], each = n, max_failed_items = 1)]
async fn inverse(n: u32) -> Result<u32, &'static str> {
    60u32.checked_div(n).ok_or("zero")
}

#[op(deps = [inverse])]
async fn stubborn(mut inverse: Reader<u32>, #[resource] log: &Log) -> Vec<u32> {
    let mut read = Vec::new();
    loop {
        match inverse.next().await {
            Ok(Some(next)) => read.push(*next),
            end => break log.note(if end.is_ok() { "end" } else { "error" }),
        }
    }
    read
}

fn inverses(text: &str, log: &Log) -> Workflow {
    Workflow::of::<stubborn>().params::<records>(text.to_owned()).resource(log.clone())
}

#[tokio::test(start_paused = true)]
async fn a_failed_item_counts_once_where_it_failed() {
    let log = Log::new();
    let run = inverses("1 x 2 0 y 3", &log).run().await.unwrap();
    assert_eq!(run.output::<stubborn>().unwrap(), &[60, 30, 20]);
    let failed = |id| {
        let items = run.report().node(id).unwrap().failed_items().iter();
        Vec::from_iter(items.map(|item| (item.position, item.element.as_deref())))
    };
    assert_eq!(failed("records"), [(1, None), (4, None)]);
    assert_eq!(failed("inverse"), [(3, Some("0"))]);
    let items = run.report().node("inverse").unwrap().items().unwrap();
    assert_eq!((items.total, items.succeeded, items.failed, items.carried), (6, 3, 1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_reader_of_a_failed_stream_sees_no_end_and_does_not_succeed() {
    for (text, failed) in [("1 x y z 2", "records"), ("1 0 0 2", "inverse")] {
        let log = Log::new();
        let result = inverses(text, &log).run().await;
        assert_eq!(state(report(&result), failed), NodeState::Failed);
        assert_eq!(state(report(&result), "stubborn"), NodeState::UpstreamFailed);
        assert!(!log.entries().contains(&"end".to_owned()));
    }
}

#[op(stream)]
async fn counted(#[params] count: &u32) -> impl Iterator<Item = u32> {
    0..*count
}

#[op(deps = [counted as n], each = n, max_failed_items = "2%")]
async fn early_trouble(n: u32) -> Result<u32, &'static str> {
    if n < 15 { Err("bad") } else { Ok(n) }
}

#[tokio::test(start_paused = true)]
async fn a_percentage_counts_a_thousand_items_until_the_end() {
    let run = |count| Workflow::of::<early_trouble>().params::<counted>(count).run();
    assert_eq!(run(750).await.unwrap().output::<early_trouble>().unwrap().ok().count(), 735);
    let error = run(749).await.unwrap_err();
    assert_eq!(
        error.report().unwrap().node("early_trouble").unwrap().items().unwrap().succeeded,
        734
    );
}

#[op(deps = [counted as all], each = all, batch = 8, max_failed_items = 2)]
async fn picky(all: &[&u32], #[resource] log: &Log) -> Result<Vec<u32>, &'static str> {
    log.note(all.len());
    if all.iter().any(|n| [3, 12].contains(n)) {
        Err("bad")
    } else {
        Ok(all.iter().map(|n| *n + 1).collect())
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_batch_is_halved_until_its_bad_items_stand_alone_and_the_last_does_not_wait() {
    let (log, began) = (Log::new(), Instant::now());
    let run =
        Workflow::of::<picky>().params::<counted>(19).resource(log.clone()).run().await.unwrap();
    let output = run.output::<picky>().unwrap();
    assert_eq!(Vec::from_iter(output.failed().map(|(position, _)| position)), [3, 12]);
    assert_eq!(output.ok().count(), 17);
    let mut sizes = log.entries();
    sizes.sort();
    assert_eq!(sizes.concat(), "111122223444488");
    assert_eq!(began.elapsed(), secs(0));
}

#[op(deps = [counted])]
async fn total(mut counted: Reader<u32>) -> Result<u32, Failure> {
    let mut total = 0;
    while let Some(n) = counted.next().await? {
        total += *n;
    }
    Ok(total)
}

#[op(deps = [counted as n, total], each = n, pool = "one")]
async fn share(n: u32, total: u32) -> f64 {
    f64::from(n) / f64::from(total)
}

#[tokio::test(start_paused = true)]
async fn dividing_by_a_total_is_buffered_and_not_a_deadlock() {
    let run = Workflow::of::<share>()
        .params::<counted>(5_000)
        .pool("one", 1)
        .max_workers(1)
        .run()
        .await
        .unwrap();
    assert!((run.output::<share>().unwrap().iter().sum::<f64>() - 1.0).abs() < 1e-9);
}

#[op(deps = [counted], stream)]
fn distinct_tens(counted: Reader<u32>) -> impl Iterator<Item = Result<u32, Failure>> {
    let mut seen = std::collections::HashSet::new();
    counted
        .into_iter()
        .map(|n| Ok(*n? / 10))
        .filter(move |n| n.as_ref().map_or(true, |n| seen.insert(*n)))
}

#[tokio::test]
async fn a_reader_may_be_a_source_too() {
    let run =
        Workflow::of::<distinct_tens>().params::<counted>(35).max_workers(1).run().await.unwrap();
    assert_eq!(run.output::<distinct_tens>().unwrap(), &[0, 1, 2, 3]);
}

#[op(deps = [counted as n], each = n)]
async fn late_first(n: u32) -> u32 {
    sleep(secs((3 - n).into())).await;
    n
}

#[op(deps = [late_first], unordered)]
async fn as_they_come(mut late_first: Reader<u32>) -> Result<u32, Failure> {
    Ok(late_first.next().await?.map_or(9, |n| *n))
}

#[tokio::test(start_paused = true)]
async fn an_unordered_reader_gets_the_quickest_item_first() {
    let run = Workflow::of::<as_they_come>().params::<counted>(3).run().await.unwrap();
    assert_eq!(run.output::<as_they_come>().unwrap(), &2);
}

#[op(stream, retries = 1, timeout = "5s")]
fn ticks(#[params] pauses: &Vec<u64>) -> impl futures::Stream<Item = u64> {
    futures::StreamExt::then(futures::stream::iter(pauses), async |&pause| {
        (sleep(secs(pause)).await, pause).1
    })
}

#[tokio::test(start_paused = true)]
async fn a_sources_timeout_is_for_each_item_and_it_is_retried_only_before_its_first() {
    let workflow = |pauses: &[u64]| Workflow::of::<ticks>().params::<ticks>(pauses.to_vec());
    let run = workflow(&[4, 4, 4]).faults(FaultPlan::new().fail("ticks", 1)).run().await.unwrap();
    assert_eq!(
        (run.output::<ticks>().unwrap().len(), run.report().node("ticks").unwrap().attempts()),
        (3, 2)
    );
    let error = workflow(&[4, 6]).run().await.unwrap_err();
    let node = error.report().unwrap().node("ticks").unwrap();
    assert_eq!((node.failure().unwrap().kind(), node.attempts()), (FailureKind::Timeout, 1));
}

#[op(stream, window = 3)]
async fn wanted() -> impl Iterator<Item = usize> {
    0..50
}

#[op(deps = [wanted], each = wanted)]
async fn machine(wanted: usize, #[resource] gauge: &Arc<Gauge>) -> usize {
    gauge.most.fetch_max(gauge.given.fetch_add(1, SeqCst) + 1, SeqCst);
    wanted
}

#[op(deps = [machine], each = machine)]
async fn render(machine: usize) -> Result<(), &'static str> {
    sleep(secs(1)).await;
    if machine == 30 { Err("broken") } else { Ok(()) }
}

#[op(deps = [machine, render], each = machine, always)]
async fn give_back(_machine: usize, #[resource] gauge: &Arc<Gauge>) {
    gauge.given.fetch_sub(1, SeqCst);
}

#[tokio::test(start_paused = true)]
async fn a_window_bounds_the_leases_that_are_held_and_a_failure_leaks_none() {
    let gauge = Arc::<Gauge>::default();
    let result = Workflow::of::<render>().resource(Arc::clone(&gauge)).run().await;
    assert_eq!(state(report(&result), "render"), NodeState::Failed);
    assert_eq!((gauge.most.load(SeqCst), gauge.given.load(SeqCst)), (3, 0));
}
