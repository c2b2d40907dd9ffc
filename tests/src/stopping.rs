//! Branches, cleanup, cancellation, the deadline, and blocking code that does not stop.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use opweave::builder::WithContext;
use opweave::{Context, ErrorKind, EventKind, FailureKind, NodeState, RunHandle, Workflow, op};
use tokio::time::{Instant, sleep};

use crate::support::{Gate, Log, ms, report, secs, state};

#[tokio::test(start_paused = true)]
async fn a_join_waits_for_the_branch_that_runs_and_then_runs_once() {
    #[op]
    async fn is_big() -> bool {
        true
    }
    #[op(when = is_big)]
    async fn big() -> u32 {
        sleep(secs(5)).await;
        9
    }
    #[op(unless = is_big)]
    async fn small() -> u32 {
        1
    }
    #[op(deps = [small])]
    async fn after_small() {}
    #[op(deps = [big, small])]
    async fn join(big: Option<&u32>, small: Option<&u32>, #[resource] log: &Log) {
        log.note(format!("{big:?} {small:?}"));
    }

    let log = Log::new();
    let run = Workflow::of::<(join, after_small)>().resource(log.clone()).run().await.unwrap();
    assert_eq!((log.entries().len(), log.times("Some(9) None")), (1, vec![secs(5)]));
    assert_eq!(state(run.report(), "after_small"), NodeState::Skipped);

    let failing =
        Workflow::of::<join>().resource(log).faults(opweave::FaultPlan::new().fail("big", 1));
    assert_eq!(state(report(&failing.run().await), "join"), NodeState::UpstreamFailed);
}

/// How long each step takes, and whether it fails.
#[derive(Default, Clone, Copy)]
struct Script(u64, bool);

async fn act(name: &str, Script(seconds, fails): Script, log: &Log) -> Result<(), String> {
    log.note(name);
    sleep(secs(seconds)).await;
    if fails { Err(format!("{name} broke")) } else { Ok(()) }
}

#[op]
async fn take_lock(#[params] script: &Script, #[resource] log: &Log) -> Result<(), String> {
    act("acquire", *script, log).await
}

#[op(deps = [take_lock], retries = 3, min_backoff = "1m")]
async fn use_lock(#[params] script: &Script, #[resource] log: &Log) -> Result<(), String> {
    act("work", *script, log).await
}

#[op(deps = [take_lock, use_lock], always)]
async fn free_lock(
    _take_lock: &(),
    #[params] script: &Script,
    #[resource] log: &Log,
) -> Result<(), String> {
    act("release", *script, log).await
}

fn locked(acquire: Script, work: Script, release: Script) -> (Workflow, Log) {
    let (workflow, log) = (Workflow::of::<use_lock>(), Log::new());
    (
        workflow
            .params::<take_lock>(acquire)
            .params::<use_lock>(work)
            .params::<free_lock>(release)
            .resource(log.clone()),
        log,
    )
}

const FINE: Script = Script(0, false);
const FAILS: Script = Script(0, true);
const LONG: Script = Script(3600, false);

#[tokio::test(start_paused = true)]
async fn release_runs_once_after_failed_work_and_its_error_stands_beside_the_first() {
    let (workflow, log) = locked(FINE, FAILS, FAILS);
    let text = workflow.run().await.unwrap_err().to_string();
    assert!(text.contains("work broke") && text.contains("release broke"), "{text}");
    assert_eq!(log.times("release").len(), 1);

    let (workflow, log) = locked(FAILS, FINE, FINE);
    assert_eq!(state(report(&workflow.run().await), "free_lock"), NodeState::UpstreamFailed);
    assert_eq!(log.entries(), ["acquire"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_during_a_backoff_returns_at_once_without_another_attempt() {
    let (workflow, log) = locked(FINE, FAILS, FINE);
    let (run, began) = (workflow.start(), Instant::now());
    sleep(secs(10)).await;
    run.cancel();
    let error = run.await.unwrap_err();
    assert_eq!((error.kind(), began.elapsed()), (ErrorKind::Cancelled, secs(10)));
    assert_eq!(log.entries(), ["acquire", "work", "release"]);
    let failure = error.report().unwrap().node("use_lock").unwrap().failure().unwrap();
    assert!(failure.kind() == FailureKind::Cancelled && failure.to_string().contains("work broke"));
}

#[tokio::test(start_paused = true)]
async fn after_a_stop_a_cleanup_gets_the_grace_period() {
    let (workflow, _) = locked(FINE, LONG, LONG);
    let error = workflow.deadline(secs(5)).grace(secs(2)).run().await.unwrap_err();
    let report = error.report().unwrap();
    assert_eq!((error.kind(), report.elapsed()), (ErrorKind::Deadline, secs(7)));
    assert_eq!(report.node("free_lock").unwrap().failure().unwrap().kind(), FailureKind::Timeout);
    assert_eq!(report.node("use_lock").unwrap().attempts(), 1, "a cancel causes no retry");
}

#[tokio::test(start_paused = true)]
async fn dropping_the_future_stops_its_ops_and_cleans_up() {
    let (workflow, log) = locked(FINE, Script(5, true), FINE);
    assert!(tokio::time::timeout(secs(1), workflow.run()).await.is_err());
    opweave::drain().await;
    assert_eq!(log.entries(), ["acquire", "work", "release"]);
    assert_eq!(log.times("release"), [secs(1)]);

    let (sender, receiver) = tokio::sync::oneshot::channel::<()>();
    let (sender, mut graph) = (std::sync::Mutex::new(Some(sender)), Workflow::builder());
    graph.node("holds", (), move |()| {
        let held = sender.lock().unwrap().take();
        async move { Ok((std::future::pending::<()>().await, held)) }
    });
    let workflow = graph.build();
    assert!(tokio::time::timeout(secs(1), workflow.run()).await.is_err());
    assert!(receiver.await.is_err(), "the op's future is dropped");
}

#[tokio::test(start_paused = true)]
async fn at_the_deadline_a_half_done_fan_out_is_no_success_and_only_cleanup_starts() {
    let mut graph = Workflow::builder();
    let list = graph.node("list", (), |()| async { Ok(vec![(); 10]) }).handle();
    let half = graph
        .each("half", list, (), |(), ()| async { Ok(sleep(secs(2)).await) })
        .concurrency(1)
        .max_failed_items(10)
        .handle();
    graph.node("reader", half.outcome(), |_| async { Ok(()) });
    let cleanup = graph
        .node("cleanup", half.outcome(), |half| async move {
            Ok(half.err().map(|failure| failure.kind()))
        })
        .always()
        .handle();

    let error = graph.build().deadline(secs(5)).run().await.unwrap_err();
    let report = error.report().unwrap();
    let half = report.node("half").unwrap();
    assert_eq!(
        (half.state(), half.attempts(), half.items().unwrap().succeeded),
        (NodeState::Cancelled, 3, 2)
    );
    assert_eq!(
        (state(report, "reader"), report.node("reader").unwrap().attempts()),
        (NodeState::Cancelled, 0)
    );
    assert_eq!(report.node_output(cleanup).unwrap(), &Some(FailureKind::Cancelled));
}

#[tokio::test(start_paused = true)]
async fn fail_fast_cancels_unrelated_branches() {
    #[op]
    async fn unrelated() {
        sleep(secs(3600)).await;
    }
    let workflow = Workflow::of::<(use_lock, unrelated)>()
        .params::<take_lock>(Script(1, true))
        .resource(Log::new());
    assert_eq!(state(report(&workflow.run().await), "unrelated"), NodeState::Succeeded);
    let error = workflow.fail_fast().run().await.unwrap_err();
    let report = error.report().unwrap();
    assert_eq!((error.kind(), report.elapsed()), (ErrorKind::Failed, secs(1)));
    assert_eq!(
        [state(report, "unrelated"), state(report, "use_lock")],
        [NodeState::Cancelled, NodeState::UpstreamFailed]
    );
}

async fn until(run: &RunHandle, wanted: impl Fn(&EventKind) -> bool) {
    let mut events = run.events();
    while !wanted(&events.next().await.expect("the run ended first").kind) {}
}

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn blocking_code_times_out_on_time_keeps_its_slot_and_is_not_overlapped() {
    let (log, gate, mut graph) = (Log::new(), Gate::default(), Workflow::builder());
    let (own_log, own_gate) = (log.clone(), gate.clone());
    let stubborn = graph.node_blocking("stubborn", WithContext, move |cx: Context| {
        if cx.attempt() == 1 {
            own_gate.wait();
            own_log.note(format!("first ends, cancelled: {}", cx.is_cancelled()));
        }
        Ok(cx.attempt())
    });
    // Only the first attempt may time out, so the clock is moved by hand.
    let stubborn = stubborn.timeout(HOUR).retries(1).min_backoff(ms(0)).pool("one").handle();
    let own_log = log.clone();
    graph.node_blocking("waiter", (), move |()| Ok(own_log.note("waiter"))).pool("one");

    let run = graph.build().pool("one", 1).grace(HOUR).start();
    until(&run, |kind| matches!(kind, EventKind::AttemptStarted { .. })).await;
    let timed_out = until(&run, |kind| {
        matches!(kind, EventKind::AttemptEnded { failure: Some(_), retry_in: Some(_), .. })
    });
    tokio::join!(timed_out, async {
        tokio::time::pause();
        tokio::time::advance(HOUR + ms(2)).await;
        tokio::time::resume();
    });
    assert_eq!(log.entries(), [""; 0]);
    gate.open();
    assert_eq!(
        run.await.unwrap().node_output(stubborn).unwrap(),
        &2,
        "the late value is discarded"
    );
    assert_eq!(log.entries(), ["first ends, cancelled: true", "waiter"]);
}

#[tokio::test]
async fn only_a_cleanup_waits_for_a_blocking_op_that_has_timed_out() {
    let (log, gate, mut graph) = (Log::new(), Gate::default(), Workflow::builder());
    let logs = [log.clone(), log.clone(), log.clone()];
    let ([of_stuck, of_rescue, of_cleanup], own_gate) = (logs, gate.clone());
    let stuck = move |()| {
        own_gate.wait();
        Ok(of_stuck.note("stuck returns"))
    };
    let stuck = graph.node_blocking("stuck", (), stuck).timeout(ms(1)).handle();
    graph.node_blocking("rescue", stuck.outcome(), move |_| {
        of_rescue.note("rescue");
        Ok(gate.open())
    });
    graph
        .node_blocking("cleanup", (), move |()| Ok(of_cleanup.note("cleanup")))
        .after(stuck)
        .always();
    let result = graph.build().max_workers(3).grace(HOUR).run().await;
    assert_eq!(state(report(&result), "stuck"), NodeState::Failed);
    assert_eq!(log.entries(), ["rescue", "stuck returns", "cleanup"]);
}

#[test]
fn blocking_code_that_never_returns_is_abandoned_and_holds_up_no_shutdown() {
    let mut graph = Workflow::builder();
    graph
        .node_blocking("forever", (), |()| Ok(Gate::default().wait()))
        .timeout(ms(1))
        .retries(5)
        .pool("one");
    graph.node_blocking("waiter", (), |()| Ok(())).pool("one");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let error = runtime.block_on(graph.build().pool("one", 1).grace(ms(5)).run()).unwrap_err();
    // This waits for whatever `spawn_blocking` has started.
    drop(runtime);
    let report = error.report().unwrap();
    assert_eq!(
        (report.node("forever").unwrap().attempts(), state(report, "waiter")),
        (1, NodeState::Succeeded)
    );
    assert!(
        error.to_string().ends_with("timed out after 1ms, and was abandoned after 5ms more"),
        "{error}"
    );
}

#[tokio::test]
async fn a_blocking_op_that_returns_early_on_a_cancel_is_no_success() {
    let mut graph = Workflow::builder();
    graph.node_blocking("polite", WithContext, |cx| {
        while !cx.is_cancelled() {
            std::thread::yield_now();
        }
        Ok("half of it")
    });
    let run = graph.build().grace(HOUR).start();
    until(&run, |kind| matches!(kind, EventKind::AttemptStarted { .. })).await;
    let canceller = run.canceller();
    std::thread::spawn(move || canceller.cancel());
    assert_eq!(state(report(&run.await), "polite"), NodeState::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn the_grace_period_is_for_all_the_items_of_a_cleanup_together() {
    let mut graph = Workflow::builder();
    let list = graph.node("list", (), |()| async { Ok(vec![(); 1000]) }).handle();
    let work = graph.node("work", (), |()| std::future::pending::<Result<(), _>>()).handle();
    let slow = |(): &(), ()| async {
        sleep(ms(900)).await;
        Ok(())
    };
    graph.each("tidy", list, (), slow).concurrency(1).max_failed_items(1000).after(work).always();
    let result = graph.build().deadline(secs(1)).grace(secs(2)).run().await;
    assert_eq!(
        (report(&result).elapsed(), state(report(&result), "tidy")),
        (secs(3), NodeState::Failed)
    );
}

#[tokio::test(start_paused = true)]
async fn without_any_grace_an_async_timeout_is_still_retried() {
    #[op(timeout = "1s", retries = 1)]
    async fn slow_once(#[context] cx: &Context) {
        sleep(secs(if cx.attempt() == 1 { 5 } else { 0 })).await;
    }
    Workflow::of::<slow_once>().grace(Duration::ZERO).run().await.unwrap();
}

#[tokio::test]
async fn a_node_that_needs_a_pool_and_a_thread_gets_both_in_the_end() {
    // If the victim starves, the others run out of retries.
    const PATIENCE: u32 = 200;
    let (done, mut graph) =
        (std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false)), Workflow::builder());
    let list = graph.node("list", (), |()| async { Ok(vec![(); 64]) }).handle();
    // Both fan-outs keep their slots busy until the victim has run.
    let busy = |done: &std::sync::atomic::AtomicBool| {
        if done.load(SeqCst) { Ok(()) } else { Err("not yet".into()) }
    };
    let (first, second) = (done.clone(), done.clone());
    let call = move |(): &(), ()| {
        let done = first.clone();
        async move {
            sleep(ms(1)).await;
            busy(&done)
        }
    };
    graph
        .each("calls", list, (), call)
        .pool("db")
        .concurrency(2)
        .retries(PATIENCE)
        .min_backoff(ms(0));
    let crunch = move |(): &(), ()| {
        std::thread::sleep(ms(2));
        busy(&second)
    };
    graph.each_blocking("crunch", list, (), crunch).retries(PATIENCE).min_backoff(ms(0));
    let pause = graph.node("pause", (), |()| async { Ok(sleep(ms(20)).await) }).handle();
    graph.node_blocking("victim", pause, move |_| Ok(done.store(true, SeqCst))).pool("db");
    graph.build().pool("db", 1).run().await.unwrap();
}
