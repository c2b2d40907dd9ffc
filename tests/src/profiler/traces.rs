//! What a Chrome trace shows.

use std::future::pending;
use std::time::Duration;

use opweave::builder::WithContext;
use opweave::profiler::{Profiler, ProfilerStop};
use opweave::{Context, FaultPlan, Workflow};
use tempfile::TempDir;
use tokio::time::sleep;

use super::{Trace, Warnings, end, start, two_steps};

async fn work(millis: u64) -> Result<(), opweave::BoxError> {
    sleep(Duration::from_millis(millis)).await;
    Ok(())
}

struct Tracing(Profiler, TempDir);

impl Tracing {
    fn idle() -> Tracing {
        let folder = TempDir::new().unwrap();
        Tracing(Profiler::new("test", &folder), folder)
    }

    fn begin(self) -> Tracing {
        self.0.trace_to(self.1.path().join("trace.json")).unwrap();
        self
    }

    fn stop(&self) -> Trace {
        Trace::read(&self.0.stop(&ProfilerStop::any()).unwrap()[0])
    }
}

async fn trace_of(workflow: Workflow) -> Trace {
    let tracing = Tracing::idle().begin();
    let _ = workflow.profiler(&tracing.0).run().await;
    tracing.stop()
}

#[tokio::test(start_paused = true)]
async fn a_diamond_on_one_worker_shows_running_queueing_and_deps() {
    let mut graph = Workflow::builder();
    let top = graph.node("top", (), |()| work(10)).handle();
    let sides = ["left", "right"].map(|name| graph.node(name, top, |_| work(20)).handle());
    graph.node("bottom", sides, |_| work(5)).handle();
    let trace = trace_of(graph.build().max_workers(1)).await;

    let attempts = trace.slices("attempt");
    let times =
        attempts.iter().map(|slice| (start(slice) - start(attempts[0]), end(slice) - start(slice)));
    assert_eq!(
        times.collect::<Vec<_>>(),
        [(0, 10_000), (10_000, 20_000), (30_000, 20_000), (50_000, 5_000)]
    );
    assert!(attempts.iter().all(|slice| slice["tid"] == 1));

    let [queued] = trace.slices("queued")[..] else { panic!("one side waits for the other") };
    assert_eq!((start(queued), end(queued)), (end(attempts[0]), start(attempts[2])));
    assert_eq!(queued["args"]["waited_for"], "worker");
    assert_eq!(attempts[2]["args"]["queued_us"], 20_000);
    assert_eq!(
        trace.arrows(),
        [("left", "bottom"), ("right", "bottom"), ("top", "left"), ("top", "right")]
    );
}

#[tokio::test(start_paused = true)]
async fn every_attempt_of_a_failed_run_has_its_slice() {
    const NASTY: &str = "\"quoted\"\n\\ \u{1b}[31m";
    let mut graph = Workflow::builder();
    graph.node("flaky", (), |()| work(1)).retries(1).handle();
    graph.node("slow", (), |()| work(99)).timeout(Duration::from_millis(5)).handle();
    let broken = graph.node(NASTY, (), |()| async { Err::<(), _>(NASTY.into()) }).handle();
    graph.node("blocked", broken, |_| work(1)).handle();
    let trace = trace_of(graph.build().faults(FaultPlan::new().fail("flaky", 1))).await;
    assert_eq!(
        trace.summary("attempt"),
        [&format!("{NASTY} error"), "flaky injected", "flaky succeeded", "slow timeout"]
    );
    assert!(trace.phase("X").any(|slice| slice["args"]["error"] == NASTY));
    assert!(trace.phase("X").any(|slice| slice["args"]["retry_in_us"] == 1_000_000));
}

#[tokio::test(start_paused = true)]
async fn spans_nest_in_their_attempt_unless_they_overlap() {
    async fn step(cx: &Context, name: &str, after: u64, millis: u64) {
        let _ = work(after).await;
        let _span = cx.span(name);
        let _ = work(millis).await;
    }
    let mut graph = Workflow::builder();
    let body = |cx: Context| async move {
        let _outer = cx.span(format_args!("outer {}", cx.attempt()));
        step(&cx, "inner", 1, 2).await;
        tokio::join!(step(&cx, "early", 1, 4), step(&cx, "late", 3, 6));
        Ok(())
    };
    graph.node("op", WithContext, body).handle();
    let trace = trace_of(graph.build()).await;

    let op = trace.slices("attempt")[0];
    let spans = trace.slices("span").into_iter().map(|span| {
        (
            span["name"].as_str().unwrap(),
            start(span) - start(op),
            end(span) - start(op),
            span["tid"] == op["tid"],
        )
    });
    let expected = [
        ("outer 1", 0, 12_000, true),
        ("inner", 1_000, 3_000, true),
        ("early", 4_000, 8_000, false),
        ("late", 6_000, 12_000, true),
    ];
    assert_eq!(spans.collect::<Vec<_>>(), expected);
}

/// `endless` never returns, and `brief` takes 10 ms.
fn endless() -> Workflow {
    let mut graph = Workflow::builder();
    let body = |cx: Context| async move {
        let _span = cx.span("waiting");
        pending::<()>().await;
        Ok(())
    };
    graph.node("endless", WithContext, body).handle();
    graph.node("brief", (), |()| work(10)).handle();
    graph.build()
}

#[tokio::test(start_paused = true)]
async fn a_stop_or_a_cancel_in_mid_op_leaves_partial_slices() {
    let (stopped, cancelled) = (Tracing::idle().begin(), Tracing::idle().begin());
    let run = endless().profiler(&stopped.0).profiler(&cancelled.0).start();
    work(20).await.unwrap();
    let trace = stopped.stop();
    assert_eq!(trace.summary("attempt"), ["brief succeeded", "endless partial"]);
    assert_eq!(trace.summary("span"), ["waiting partial"]);

    run.cancel();
    run.await.unwrap_err();
    let trace = cancelled.stop();
    assert_eq!(trace.summary("attempt"), ["brief succeeded", "endless cancelled partial"]);
    assert_eq!(trace.summary("span"), ["waiting partial"]);
}

#[tokio::test(start_paused = true)]
async fn a_late_start_shows_what_was_running_already() {
    let tracing = Tracing::idle();
    let _run = endless().profiler(&tracing.0).start();
    work(5).await.unwrap();
    let tracing = tracing.begin();
    work(20).await.unwrap();
    assert_eq!(tracing.stop().summary("attempt"), ["brief succeeded partial", "endless partial"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_fan_outs_larger_than_the_queue_lose_nothing() {
    const ITEMS: usize = 4_000;
    let mut graph = Workflow::builder();
    let list = graph.node("list", (), |()| async { Ok(vec![0_u8; ITEMS]) }).handle();
    let item = |_: &u8, cx: Context| async move {
        let _span = cx.span("inside");
        tokio::task::yield_now().await;
        Ok(())
    };
    graph.each("item", list, WithContext, item).concurrency(8).handle();
    let tracing = Tracing::idle().begin();
    let workflow = graph.build().profiler(&tracing.0);
    tokio::try_join!(workflow.start(), workflow.start()).unwrap();

    let trace = tracing.stop();
    assert_eq!(
        (trace.slices("attempt").len(), trace.slices("span").len()),
        (2 * (ITEMS + 1), 2 * ITEMS)
    );
    assert_eq!(trace.0["otherData"]["lost_events"], 0);
    assert_eq!(trace.arrows().len(), 2);
    assert!(trace.phase("M").count() < 150, "rows are reused");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_is_reported_once_and_fails_no_run() {
    let (warnings, _log) = Warnings::capture();
    let profiler = Profiler::new("test", "unused");
    profiler.trace_to("/dev/full").unwrap();
    let workflow = two_steps().profiler(&profiler);
    for _ in 0..500 {
        workflow.run().await.unwrap();
    }
    let error = profiler.stop(&ProfilerStop::any()).unwrap_err();
    assert!(error.to_string().starts_with("cannot write `/dev/full`: No space left"), "{error}");
    assert_eq!(warnings.count("cannot write `/dev/full`"), 1);
}
