//! The driver and the builder: order, parallelism, size, panics, errors, events and spans.

use std::sync::{Arc, Mutex};

use opweave::builder::Node;
use opweave::{BoxError, EventKind, NodeState, ProblemKind, Workflow, op};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio::time::{Instant, sleep};

use crate::support::{Gate, Log, ms, report, state};

/// A node's deps (taken modulo its position), whether it fails, and how long it takes.
fn random_graph() -> impl Strategy<Value = Vec<(Vec<usize>, bool, u64)>> {
    prop::collection::vec(
        (prop::collection::vec(0..100usize, 0..4), prop::bool::weighted(0.15), 0..20u64),
        1..30,
    )
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_graph_ends_as_a_serial_model_says(nodes in random_graph(), workers in 1..6usize) {
        let mut model: Vec<Result<u64, NodeState>> = Vec::new();
        for (at, (deps, fails, _)) in nodes.iter().enumerate() {
            let inputs = deps.iter().filter(|_| at > 0).map(|dep| model[dep % at].ok());
            model.push(match inputs.sum::<Option<u64>>() {
                None => Err(NodeState::UpstreamFailed),
                Some(_) if *fails => Err(NodeState::Failed),
                Some(sum) => Ok(sum + 1),
            });
        }

        let mut graph = Workflow::builder();
        let mut handles: Vec<Node<u64>> = Vec::new();
        for (at, (deps, fails, takes)) in nodes.into_iter().enumerate() {
            let inputs: Vec<_> = deps.iter().filter(|_| at > 0).map(|dep| handles[dep % at]).collect();
            let node = graph.node(at, inputs, move |inputs| async move {
                sleep(ms(takes)).await;
                if fails { Err("planned".into()) } else { Ok(inputs.iter().map(|n| **n).sum::<u64>() + 1) }
            });
            handles.push(node.handle());
        }
        let workflow = handles.iter().fold(graph.build().max_workers(workers), |workflow, &node| workflow.keep_node(node));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let result = runtime.block_on(workflow.run());

        let report = report(&result);
        let ended = handles.iter().zip(report.nodes()).map(|(&handle, node)| report.node_output(handle).copied().map_err(|_| node.state()));
        prop_assert_eq!(result.is_ok(), model.iter().all(Result::is_ok));
        prop_assert_eq!(ended.collect::<Vec<_>>(), model);
    }
}

fn chain(length: u64) -> (Workflow, Node<u64>) {
    let mut graph = Workflow::builder();
    let mut last = graph.node(0, (), |()| async { Ok(1) }).handle();
    for at in 1..length {
        last = graph.node(at, last, |n| async move { Ok(*n + 1) }).handle();
    }
    (graph.build(), last)
}

#[tokio::test]
async fn a_node_that_waits_holds_no_worker() {
    let (workflow, last) = chain(12);
    assert_eq!(workflow.max_workers(1).run().await.unwrap().node_output(last).unwrap(), &12);
}

#[tokio::test(start_paused = true)]
async fn a_node_starts_as_soon_as_its_own_deps_are_done() {
    let mut graph = Workflow::builder();
    let mut wait = |name, millis, after: Vec<Node<()>>| {
        let node = graph.node(name, after, move |_| async move {
            sleep(ms(millis)).await;
            Ok(())
        });
        node.handle()
    };
    let slow = wait("slow", 1000, vec![]);
    wait("x", 0, vec![slow]);
    let fast = wait("fast", 50, vec![]);
    wait("y", 1000, vec![fast]);
    assert_eq!(graph.build().max_workers(2).run().await.unwrap().report().elapsed(), ms(1050));
}

#[test]
fn an_unknown_dep_a_duplicate_name_and_a_cycle_are_three_errors_with_places() {
    let mut graph = Workflow::builder();
    let mut add = |name, after| _ = graph.node_blocking(name, (), |()| Ok(())).after_id(after);
    add("tail", "b");
    add("a", "b");
    add("b", "c");
    add("c", "a");
    add("load", "tial");
    add("load", "tail");
    let error = graph.build().check().unwrap_err();
    let found: Vec<_> =
        error.problems().iter().map(|problem| (problem.kind(), problem.to_string())).collect();
    let [
        (ProblemKind::UnknownName, unknown),
        (ProblemKind::DuplicateName, duplicate),
        (ProblemKind::Cycle, cycle),
    ] = &found[..]
    else {
        panic!("{error}");
    };
    assert!(
        unknown.ends_with("`load` has the unknown dep `tial`; did you mean `tail`?"),
        "{unknown}"
    );
    assert!(duplicate.contains("two nodes are named `load`"), "{duplicate}");
    assert!(cycle.ends_with("dependency cycle: a -> b -> c -> a"), "{cycle}");
    assert!(found.iter().all(|(_, text)| text.starts_with(file!())));
}

#[tokio::test]
async fn a_handle_of_another_builder_is_refused() {
    let (other, foreign) = chain(1);
    let mut graph = Workflow::builder();
    let own = graph.node("own", (), |()| async { Ok(0u64) }).handle();
    graph.node("reader", foreign, |n| async move { Ok(*n) });
    assert!(graph.build().check().unwrap_err().to_string().contains("another builder"));
    assert!(other.run().await.unwrap().node_output(own).is_err());
}

#[tokio::test]
async fn closures_read_ops() {
    #[op]
    fn seed_value() -> u32 {
        20
    }
    let mut graph = Workflow::builder();
    let inputs =
        (graph.op::<seed_value>(), [graph.op::<seed_value>()], opweave::builder::WithContext);
    let sum =
        graph.node_blocking("sum", inputs, |(a, [b], cx)| Ok(*a + *b + cx.attempt())).handle();
    assert_eq!(graph.build().run().await.unwrap().node_output(sum).unwrap(), &41);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn cpu_bound_siblings_run_in_parallel() {
    for _ in 0..200 {
        let mut graph = Workflow::builder();
        let root = graph.node("root", (), |()| async { Ok(<[[Gate; 2]; 2]>::default()) }).handle();
        for side in 0..2 {
            // Neither ever yields, and each can end only while the other runs.
            let meet = move |gates: &[Gate; 2]| {
                gates[side].open();
                Ok(gates[1 - side].wait())
            };
            graph.node(format!("async {side}"), root, move |gates| async move { meet(&gates[0]) });
            graph.node_blocking(format!("plain {side}"), root, move |gates| meet(&gates[1]));
        }
        graph.build().run().await.unwrap();
    }
}

#[tokio::test]
async fn a_chain_of_a_million_nodes_builds_runs_fails_and_drops() {
    let (workflow, last) = chain(1_000_000);
    assert_eq!(workflow.run().await.unwrap().node_output(last).unwrap(), &1_000_000);
    let (workflow, _) = chain(100_000);
    let error = workflow.faults(opweave::FaultPlan::new().fail("0", 1)).run().await.unwrap_err();
    assert!(error.to_string().ends_with("`20` and 99979 more"), "{error}");
}

#[tokio::test]
async fn a_plain_function_runs_off_the_runtime_but_inside_its_context() {
    let mut graph = Workflow::builder();
    let node = graph.node_blocking("plain", (), |()| {
        let inner = tokio::runtime::Handle::current()
            .block_on(tokio::spawn(async { std::thread::current().id() }))?;
        Ok((std::thread::current().id(), inner))
    });
    let node = node.handle();
    let run = graph.build().run().await.unwrap();
    let &(own, runtime) = run.node_output(node).unwrap();
    assert!(own != runtime && runtime == std::thread::current().id());
}

#[tokio::test]
async fn no_panic_of_the_users_code_stops_other_branches() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in a destructor");
        }
    }
    let mut graph = Workflow::builder();
    let bomb = graph.node("bomb", (), |()| async { Ok(Bomb) }).handle();
    graph
        .node("before", (), |()| -> std::future::Ready<Result<(), BoxError>> {
            panic!("before the future")
        })
        .retries(3);
    graph.node_blocking("odd", (), |()| -> Result<(), BoxError> { std::panic::panic_any(7) });
    graph
        .node("filter", (), |()| async { Err::<(), _>("x".into()) })
        .retries(1)
        .retry_if(|_| panic!("in a filter"));
    let fine = graph.node("fine", (), |()| async { Ok(1) }).after(bomb).handle();

    let error = graph.build().run().await.unwrap_err();
    let report = error.report().unwrap();
    let failures: Vec<String> =
        report.failures().map(|(id, failure)| format!("{id}: {failure}")).collect();
    assert_eq!(
        failures,
        ["before: panicked: before the future", "odd: panicked", "filter: panicked: in a filter"]
    );
    assert_eq!(
        (report.node_output(fine).unwrap(), report.node("before").unwrap().attempts()),
        (&1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_tells_every_failure_its_causes_and_what_it_blocked() {
    #[op(retries = 2)]
    async fn orders() -> anyhow::Result<()> {
        Err(anyhow::anyhow!("connection \x1b[2Jrefused").context("cannot reach the shop"))
    }
    #[op]
    async fn users() -> Result<(), String> {
        Err("no such table".into())
    }
    #[op(deps = [orders])]
    async fn totals() {}
    #[op(deps = [totals, users])]
    async fn summary() {}

    let error = Workflow::of::<summary>().run().await.unwrap_err();
    let expected = format!(
        "run {} failed in 2 of 4 nodes
  `orders` failed after 3 attempts: cannot reach the shop
    caused by: connection \\u{{1b}}[2Jrefused
    blocked: `totals`, `summary`
  `users` failed: no such table
    blocked: `summary`",
        error.report().unwrap().run_id()
    );
    assert_eq!((error.to_string(), format!("{error:?}")), (expected.clone(), expected));
    assert_eq!(state(error.report().unwrap(), "summary"), NodeState::UpstreamFailed);
}

#[tokio::test(start_paused = true)]
async fn scarce_slots_go_to_the_longest_path_first() {
    let order = async |tune: fn(Workflow) -> Workflow| {
        let (log, mut graph) = (Log::new(), Workflow::builder());
        let mut add = |name: &'static str, after: Vec<Node<()>>| {
            let log = log.clone();
            graph.node(name, after, move |_| std::future::ready(Ok(log.note(name)))).handle()
        };
        add("short", vec![]);
        let first = add("long1", vec![]);
        let second = add("long2", vec![first]);
        add("long3", vec![second]);
        tune(graph.build().max_workers(1)).run().await.unwrap();
        log.entries()
    };
    assert_eq!(order(|workflow| workflow).await, ["long1", "long2", "short", "long3"]);
    assert_eq!(
        order(Workflow::first_come_first_served).await,
        ["short", "long1", "long2", "long3"]
    );
}

#[tokio::test]
async fn events_come_in_order_and_end_with_the_run() {
    let run = chain(1).0.start();
    let mut events = run.events();
    let mut seen = Vec::new();
    while let Some(event) = events.next().await {
        seen.push(format!("{:?}", event.kind).split(' ').next().unwrap().to_owned());
    }
    assert_eq!(seen, ["NodeReady", "AttemptStarted", "AttemptEnded", "NodeSettled", "RunEnded"]);
    run.await.unwrap();
}

#[tokio::test]
async fn a_slow_listener_stalls_nothing_and_is_told_what_it_missed() {
    let mut run = chain(5000).0.start();
    let mut events = run.events();
    (&mut run).await.unwrap();
    let EventKind::Missed { count, .. } = events.next().await.unwrap().kind else {
        panic!("nothing was missed")
    };
    let mut rest = 0;
    while events.next().await.is_some() {
        rest += 1;
    }
    assert_eq!(count + rest, 5000 * 4 + 1);
}

#[tokio::test(start_paused = true)]
async fn ops_that_never_wait_leave_room_for_other_tasks() {
    let (done, mut graph) = (Arc::new(Mutex::new(false)), Workflow::builder());
    let flag = done.clone();
    let spin = move |()| {
        std::future::ready(if *flag.lock().unwrap() { Ok(()) } else { Err("not yet".into()) })
    };
    graph.node("spin", (), spin).retries(u32::MAX).min_backoff(ms(0));
    let (run, began) = (graph.build().start(), Instant::now());
    for _ in 0..3 {
        tokio::task::yield_now().await;
    }
    *done.lock().unwrap() = true;
    assert!(run.await.unwrap().report().nodes()[0].attempts() > 1);
    assert_eq!(began.elapsed(), ms(0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_attempt_has_a_span_inside_the_callers() {
    use tracing::Instrument;
    use tracing::instrument::WithSubscriber;

    #[derive(Clone, Default)]
    struct Sink(Arc<Mutex<Vec<u8>>>);
    impl std::io::Write for Sink {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut graph = Workflow::builder();
    let list = graph.node("list", (), |()| async { Ok(vec![tracing::info!("listing")]) }).handle();
    graph.each_blocking("item", list, (), |(), ()| Ok(tracing::info!("working")));

    crate::support::allow_scoped_subscribers();
    let (sink, workflow) = (Sink::default(), graph.build());
    let writer = sink.clone();
    let subscriber =
        tracing_subscriber::fmt().with_writer(move || writer.clone()).with_ansi(false).finish();
    async { workflow.run().instrument(tracing::info_span!("caller")).await }
        .with_subscriber(subscriber)
        .await
        .unwrap();
    let text = String::from_utf8(sink.0.lock().unwrap().clone()).unwrap();
    assert_eq!(text.matches("caller:run{id=").count(), 2, "{text}");
    assert!(text.contains("}:attempt{node=\"list\" attempt=1}"), "{text}");
    assert!(text.contains("}:attempt{node=\"item\" item=0 attempt=1}"), "{text}");
}

#[test]
fn a_run_outside_a_runtime_is_an_error() {
    let mut run = chain(1).0.start();
    let polled = std::pin::Pin::new(&mut run)
        .poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
    assert!(
        matches!(polled, std::task::Poll::Ready(Err(error)) if error.to_string().contains("inside a runtime"))
    );
}

#[tokio::test]
async fn closures_of_many_call_sites_keep_their_own_captures() {
    let (mut graph, mut nodes) = (Workflow::builder(), Vec::new());
    macro_rules! add {
        ($round:ident: $($site:literal)*) => {$(
            let own = ($round, $site);
            nodes.push((own, graph.node(format!("{own:?}"), (), move |()| async move { Ok(own) }).handle()));
        )*};
    }
    for round in 0..2000 {
        add!(round: 0 1);
        if round % 100 == 0 {
            add!(round: 2 3 4 5 6 7 8 9 10 11);
        }
    }
    let run = graph.build().run().await.unwrap();
    assert!(nodes.iter().all(|(own, node)| run.node_output(*node).unwrap() == own));
}
