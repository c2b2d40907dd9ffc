//! The controller over a workflow in this process: what restarts and resizes keep.

use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opweave::builder::WithContext;
use opweave::controller::ControllerState;
use opweave::controller::FixedScaling;
use opweave::{BoxError, Controller, ErrorKind, FaultPlan, NodeState, Origin, Workflow};
use tokio::time::{Instant, sleep};

/// What ran, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// Notes a call, and gives how often it has been made.
    fn note(&self, call: impl Into<String>) -> usize {
        let (call, mut calls) = (call.into(), self.0.lock().unwrap());
        calls.push(call.clone());
        calls.iter().filter(|&made| *made == call).count()
    }

    fn text(&self) -> String {
        self.0.lock().unwrap().join(" ")
    }
}

/// A node that notes its name, and gives how often it has run.
macro_rules! noting {
    ($graph:ident, $log:ident, $name:literal, $inputs:expr) => {{
        let log = $log.clone();
        $graph.node($name, $inputs, move |_| std::future::ready(Ok(log.note($name))))
    }};
}

#[tokio::test(start_paused = true)]
async fn a_restart_keeps_finished_nodes_and_items() {
    let (log, mut graph) = (Log::default(), Workflow::builder());
    let list = noting!(graph, log, "first", ()).handle();
    let list = graph.node("list", list, async |_| Ok(vec![1, 2, 3, 4])).handle();
    let seen = log.clone();
    let doubled = graph.each_blocking("double", list, (), move |&n: &u32, ()| {
        if seen.note(n.to_string()) == 1 && n == 3 { Err("not yet".into()) } else { Ok(n * 2) }
    });
    let doubled = doubled.concurrency(1).handle();
    let run = Controller::new(graph.build()).max_failures(1).run().await.unwrap();
    assert_eq!(log.text(), "first 1 2 3 3 4");
    assert_eq!(run.node_output(doubled).unwrap(), &[2, 4, 6, 8]);
    assert_eq!(run.report().node("first").unwrap().origin(), Some(Origin::Reused));
    assert_eq!(run.report().node("double").unwrap().items().unwrap().reused, 2);
}

#[tokio::test(start_paused = true)]
async fn restarts_keep_the_items_of_a_long_list_in_their_places() {
    struct Own(usize);

    let calls = Arc::new([const { AtomicUsize::new(0) }; 3_000]);
    let (seen, mut graph) = (Arc::clone(&calls), Workflow::builder());
    let list = graph.node("list", (), async |()| Ok(Vec::from_iter(0..3_000))).handle();
    let items = graph.each("items", list, (), move |&n: &usize, ()| {
        let fails = seen[n].fetch_add(1, SeqCst) == 0 && n % 1_000 == 700;
        async move {
            sleep(Duration::from_millis(n as u64 % 5)).await;
            if fails { Err("not yet".into()) } else { Ok(Own(n)) }
        }
    });
    let items = items.handle();
    let run = Controller::new(graph.build()).max_failures(3).run().await.unwrap();
    assert!(run.node_output(items).unwrap().iter().map(|own| own.0).eq(0..3_000));
    let repeated = Vec::from_iter((0..3_000).filter(|&n| calls[n].load(SeqCst) != 1));
    assert_eq!(repeated, [700, 1_700, 2_700]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_keeps_guards_the_run_id_and_the_map() {
    let (log, mut graph) = (Log::default(), Workflow::builder());
    let yes = graph.node("yes", WithContext, async |cx| {
        cx.set("id", cx.run_id().to_owned());
        Ok(true)
    });
    let yes = yes.handle();
    let taken = noting!(graph, log, "taken", ()).when(yes).handle();
    let passed = noting!(graph, log, "passed", ()).unless(yes).handle();
    noting!(graph, log, "join", (taken.optional(), passed.optional()));
    let workflow = graph.build().faults(FaultPlan::new().fail("join", 2));
    let run = Controller::new(workflow).max_failures(2).run().await.unwrap();
    assert_eq!(log.text(), "taken join");
    assert_eq!(run.report().node("taken").unwrap().state(), NodeState::Succeeded);
    assert_eq!(*run.shared::<String>("id").unwrap(), run.id());
}

#[tokio::test(start_paused = true)]
async fn what_follows_a_guard_s_no_is_kept_though_a_dep_had_failed() {
    let (log, mut graph) = (Log::default(), Workflow::builder());
    let flaky = graph.node("flaky", (), async |()| Ok(())).handle();
    let no = graph.node("no", (), async |()| Ok(false)).handle();
    let skipped = noting!(graph, log, "skipped", flaky).when(no).handle();
    noting!(graph, log, "join", skipped.optional());
    let workflow = graph.build().faults(FaultPlan::new().fail("flaky", 1));
    Controller::new(workflow).max_failures(1).run().await.unwrap();
    assert_eq!(log.text(), "join");
}

#[tokio::test(start_paused = true)]
async fn whatever_saw_a_failure_runs_again() {
    let mut graph = Workflow::builder();
    let flaky = graph.node("flaky", (), async |()| Ok(7)).handle();
    let seen = graph.node("seen", flaky.outcome(), async |flaky| Ok(flaky.map_or(0, |n| *n)));
    let seen = seen.handle();
    let shown = graph.node("shown", seen, async |seen| Ok(seen.to_string())).handle();
    let workflow = graph.build().faults(FaultPlan::new().fail("flaky", 1));
    let run = Controller::new(workflow).max_failures(1).run().await.unwrap();
    assert_eq!(run.node_output(shown).unwrap(), "7");
}

#[tokio::test(start_paused = true)]
async fn what_a_cleanup_released_is_acquired_anew() {
    let (log, mut graph) = (Log::default(), Workflow::builder());
    let config = noting!(graph, log, "config", ()).handle();
    let lease = noting!(graph, log, "acquire", config).handle();
    let work = graph.node("work", lease, async |lease| Ok(*lease)).handle();
    noting!(graph, log, "release", lease).after(work).always();
    let workflow = graph.build().keep_node(work).faults(FaultPlan::new().fail("work", 1));
    let run = Controller::new(workflow).max_failures(1).run().await.unwrap();
    assert_eq!(log.text(), "config acquire release acquire release");
    assert_eq!(run.node_output(work).unwrap(), &2);
}

#[tokio::test(start_paused = true)]
async fn a_value_that_no_restart_needs_is_dropped() {
    let token = Arc::new(());
    let (watch, mut graph) = (Arc::downgrade(&token), Workflow::builder());
    let token = Mutex::new(Some(token));
    let big = graph.node_blocking("big", (), move |()| Ok(token.lock().unwrap().take())).handle();
    let small = graph.node("small", big, async |_| Ok(())).handle();
    let last = graph.node("last", small, move |_| std::future::ready(Ok(watch.strong_count())));
    let last = last.handle();
    let run = Controller::new(graph.build()).max_failures(1).run().await.unwrap();
    assert_eq!(run.node_output(last).unwrap(), &0);
}

#[tokio::test(start_paused = true)]
async fn the_error_tells_of_the_first_failure_too() {
    let (log, mut graph) = (Log::default(), Workflow::builder());
    graph.node("doomed", (), move |()| {
        std::future::ready(Err::<(), BoxError>(format!("cause {}", log.note("try")).into()))
    });
    let error = Controller::new(graph.build()).max_failures(2).run().await.unwrap_err();
    let text = error.to_string();
    assert!(text.contains("cause 3") && text.contains("cause 1"), "{text}");
}

#[tokio::test(start_paused = true)]
async fn a_resize_loses_no_work() {
    let (started, mut graph) = (Arc::new(AtomicUsize::new(0)), Workflow::builder());
    let list = graph.node("list", (), async |()| Ok(vec![(); 12])).handle();
    let count = started.clone();
    graph.each("slow", list, (), move |(): &(), ()| {
        count.fetch_add(1, SeqCst);
        async {
            sleep(Duration::from_secs(10)).await;
            Ok(())
        }
    });
    let controller = Controller::new(graph.build()).scaling(FixedScaling::new(2));
    let (handle, began) = (controller.handle(), Instant::now());
    let run = tokio::spawn(controller.run());
    sleep(Duration::from_secs(5)).await;
    assert_eq!(started.load(SeqCst), 2);
    handle.resize(10).unwrap();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(started.load(SeqCst), 10);
    handle.resize(1).unwrap();
    run.await.unwrap().unwrap();
    assert_eq!((started.load(SeqCst), began.elapsed().as_secs()), (12, 35));
}

#[tokio::test(start_paused = true)]
async fn an_abort_runs_cleanup() {
    let (log, mut graph) = (Log::default(), Workflow::builder());
    let stuck = graph.node("stuck", (), |()| pending::<Result<(), BoxError>>()).handle();
    noting!(graph, log, "cleanup", ()).after(stuck).always();
    let controller = Controller::new(graph.build()).max_failures(5);
    let handle = controller.handle();
    let run = tokio::spawn(controller.run());
    sleep(Duration::from_secs(1)).await;
    handle.abort();
    let error = run.await.unwrap().unwrap_err();
    assert_eq!((error.kind(), handle.state()), (ErrorKind::Cancelled, ControllerState::Aborted));
    assert_eq!(error.report().unwrap().node("stuck").unwrap().state(), NodeState::Cancelled);
    assert_eq!(log.text(), "cleanup");
}

#[tokio::test(start_paused = true)]
async fn the_deadline_spans_restarts() {
    let mut graph = Workflow::builder();
    graph.node("slow", (), async |()| {
        sleep(Duration::from_secs(10)).await;
        Err::<(), BoxError>("no".into())
    });
    let (workflow, began) = (graph.build().deadline(Duration::from_secs(25)), Instant::now());
    let error = Controller::new(workflow).max_failures(100).run().await.unwrap_err();
    assert_eq!((error.kind(), began.elapsed().as_secs()), (ErrorKind::Deadline, 25));
}

#[tokio::test(start_paused = true)]
async fn an_invalid_workflow_is_not_tried_again() {
    let workflow = Workflow::builder().build().targets(["nothing"]);
    let error = Controller::new(workflow).max_failures(3).run().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
}

#[tokio::test(start_paused = true)]
async fn a_backoff_ends_at_the_deadline_and_finished_outputs_stay() {
    let mut graph = Workflow::builder();
    let good = graph.node("good", (), async |()| Ok(1)).handle();
    graph.node("bad", (), async |()| Err::<(), BoxError>("no".into()));
    let (workflow, began) = (graph.build().deadline(Duration::from_secs(70)), Instant::now());
    let error = Controller::new(workflow).max_failures(100).run().await.unwrap_err();
    assert_eq!((error.kind(), began.elapsed().as_secs()), (ErrorKind::Deadline, 70));
    assert_eq!(error.report().unwrap().node_output(good).unwrap(), &1);
}
