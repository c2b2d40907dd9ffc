//! Retries, backoff, timeouts, injected faults and exploration.

use std::time::Duration;

use opweave::explore::ExploreError;
use opweave::{Context, FailureKind, FaultPlan, NodeState, Workflow, op};
use tokio::time::sleep;

use crate::support::{Log, ms, report, secs, state};

/// The waits between the attempts of a node that always fails.
async fn waits(
    tune: impl FnOnce(opweave::builder::NodeOptions<'_, ()>) -> opweave::builder::NodeOptions<'_, ()>,
    seed: u64,
) -> Vec<Duration> {
    let (log, mut graph) = (Log::new(), Workflow::builder());
    let noted = log.clone();
    tune(graph.node("failing", (), move |()| {
        noted.note("try");
        async { Err("no".into()) }
    }));
    graph.build().seed(seed).run().await.unwrap_err();
    log.times("try").windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[tokio::test(start_paused = true)]
async fn waits_double_up_to_the_cap() {
    assert_eq!(waits(|node| node.retries(8), 0).await, [1, 2, 4, 8, 16, 32, 60, 60].map(secs));
    assert_eq!(waits(|node| node.retries(2).min_backoff(secs(300)), 0).await, [300, 300].map(secs));
    assert_eq!(waits(|node| node.retries(2).max_backoff(ms(5)), 0).await, [5, 5].map(ms));
}

#[tokio::test(start_paused = true)]
async fn a_thousand_retries_neither_overflow_nor_spin() {
    let capped = waits(|node| node.retries(1000).max_backoff(secs(3600)), 0).await;
    assert_eq!(
        (capped.len(), capped[11], capped[12], capped[999]),
        (1000, secs(2048), secs(3600), secs(3600))
    );
    assert_eq!(waits(|node| node.retries(1000).min_backoff(secs(0)), 0).await, [secs(0); 1000]);
}

#[tokio::test(start_paused = true)]
async fn jitter_follows_the_seed_and_stays_in_bounds() {
    let jittered = |seed| {
        waits(|node| node.retries(20).min_backoff(secs(8)).max_backoff(secs(8)).jitter(0.5), seed)
    };
    let first = jittered(1).await;
    assert_eq!(first, jittered(1).await);
    assert_ne!(first, jittered(2).await);
    assert!(first.iter().all(|wait| (secs(4)..=secs(8)).contains(wait)) && first[0] != first[1]);
}

#[derive(Debug, thiserror::Error)]
#[error("status {0}")]
struct Status(u16);

#[op(retries = 5, retry_if = |status| status.0 == 429, timeout = "30s", max_backoff = "2s")]
async fn request(#[context] cx: &Context, #[resource] log: &Log) -> Result<(), Status> {
    log.note("request");
    match cx.attempt() {
        1 => cx.retry_after(secs(10)),
        2 => sleep(secs(3600)).await,
        _ => return Err(Status(404)),
    }
    Err(Status(429))
}

#[tokio::test(start_paused = true)]
async fn retry_if_sees_errors_but_not_timeouts_and_retry_after_is_a_floor() {
    let log = Log::new();
    let error = Workflow::of::<request>().resource(log.clone()).run().await.unwrap_err();
    assert_eq!(log.times("request"), [0, 10, 42].map(secs));
    assert_eq!(error.downcast_ref::<Status>().unwrap().0, 404);
}

#[tokio::test(start_paused = true)]
async fn time_in_a_queue_does_not_count_against_the_timeout() {
    let mut graph = Workflow::builder();
    for name in 0..10 {
        graph.node(name, (), |()| async { Ok(sleep(secs(2)).await) }).timeout(secs(3));
    }
    assert_eq!(graph.build().max_workers(1).run().await.unwrap().report().elapsed(), secs(20));
}

#[tokio::test(start_paused = true)]
async fn the_largest_durations_overflow_nothing() {
    let mut graph = Workflow::builder();
    let node = graph.node("patient", (), |()| async { Err::<(), _>("no".into()) });
    node.retries(u32::MAX)
        .timeout(Duration::MAX)
        .min_backoff(secs(1 << 32))
        .max_backoff(Duration::MAX)
        .jitter(0.1)
        .pool("p");
    let workflow = graph
        .build()
        .rate_limit("p", usize::MAX, Duration::MAX)
        .pool("p", usize::MAX)
        .max_workers(usize::MAX);
    let run = workflow.deadline(Duration::MAX).grace(Duration::MAX).start();
    sleep(secs(3600)).await;
    run.cancel();
    assert_eq!(report(&run.await).nodes()[0].attempts(), 1);
}

#[op]
async fn pair() -> Vec<u32> {
    vec![1, 2]
}

#[op(deps = [pair], each = pair, retries = 2, retry_if = is_transient, timeout = "5s")]
async fn struck(pair: &u32, #[resource] log: &Log) -> Result<u32, String> {
    log.note(pair);
    Ok(*pair)
}

fn is_transient(_: &str) -> bool {
    false
}

#[tokio::test(start_paused = true)]
async fn faults_strike_each_item_before_its_code_runs() {
    let under = async |plan: FaultPlan| {
        let log = Log::new();
        let result = Workflow::of::<struck>().resource(log.clone()).faults(plan).run().await;
        let node = report(&result).node("struck").unwrap();
        (node.attempts(), node.failure().map(|failure| failure.kind()), log.times("2"))
    };
    let plan = FaultPlan::new;
    assert_eq!(under(plan().fail("struck", 2)).await, (6, None, vec![secs(3)]));
    assert_eq!(under(plan().delay("struck", secs(4))).await, (2, None, vec![secs(4)]));
    assert_eq!(under(plan().fail("struck", 3)).await.1, Some(FailureKind::Injected));
    assert_eq!(under(plan().panic("struck", 1)).await, (1, Some(FailureKind::Panic), vec![]));
    assert_eq!(
        under(plan().delay("struck", secs(6))).await,
        (6, Some(FailureKind::Timeout), vec![])
    );
}

#[tokio::test]
async fn a_delay_before_a_plain_function_can_be_interrupted() {
    let mut graph = Workflow::builder();
    graph.node_blocking("plain", (), |()| Ok(())).timeout(ms(1));
    let workflow =
        graph.build().grace(secs(3600)).faults(FaultPlan::new().delay("plain", secs(3600)));
    assert!(workflow.run().await.unwrap_err().to_string().ends_with("timed out after 1ms"));
}

#[test]
fn exploration_finds_a_race_and_its_seed_replays() {
    #[op(retries = 3)]
    async fn writes(#[context] cx: &Context) {
        cx.set("written", ());
    }
    /// Lacks its dep on `writes`.
    #[op(retries = 3)]
    async fn reads(#[context] cx: &Context) -> bool {
        cx.get::<()>("written").is_some()
    }
    #[op(deps = [writes], timeout = "2s")]
    fn reads_after(#[context] cx: &Context) -> bool {
        cx.get::<()>("written").is_some()
    }

    let exploration = Workflow::of::<(writes, reads, reads_after)>().explore();
    let found = exploration.check(100, |report| {
        assert!(report.output::<reads>().ok() != Some(&false), "read too early");
        Ok(())
    });
    let Err(ExploreError::Broken(example)) = found else { panic!("{found:?}") };
    assert!(example.failure.to_string().contains("read too early"));
    assert_eq!(
        format!("{:?}", exploration.replay(example.seed).unwrap()),
        format!("{:?}", example.report)
    );

    let mut failed = 0;
    let sound = exploration.check(50, |report| {
        failed += u32::from(state(report, "reads_after") == NodeState::Failed);
        assert!(report.failures().all(|(_, failure)| failure.kind() == FailureKind::Injected));
        if report.output::<reads_after>().ok() == Some(&false) {
            Err("read too early".into())
        } else {
            Ok(())
        }
    });
    sound.unwrap();
    assert!((1..50).contains(&failed));
}

#[test]
fn exploration_reports_a_hang() {
    let mut graph = Workflow::builder();
    graph.node("stuck", (), |()| std::future::pending::<Result<(), _>>());
    let error = graph.build().explore().failure_rate(0.0).check(1, |_| Ok(())).unwrap_err();
    assert!(error.to_string().contains("the run hangs"), "{error}");
}

#[derive(Debug)]
struct Unprintable;

impl std::fmt::Display for Unprintable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("status ")?;
        panic!("no body")
    }
}

impl std::error::Error for Unprintable {}

#[tokio::test(start_paused = true)]
async fn an_error_whose_display_panics_ends_the_run_like_any_other() {
    let mut graph = Workflow::builder();
    graph.node("fetch", (), |()| async { Err::<(), _>(Unprintable.into()) }).retries(1);
    let page = opweave::render::HtmlReport::new();
    let error = graph.build().html_report(&page).run().await.unwrap_err();
    let end = "status (the error's `Display` panicked: no body)";
    assert!(error.to_string().ends_with(end), "{error}");
    assert!(page.page().unwrap().contains("no body"));
}
