//! Pools and rate limits, within a run and across runs.

mod aims;
mod limits;
mod provider;
mod spending;

use opweave::builder::{Builder, NodeOptions};
use opweave::{EventKind, NodeState, Pool, Wait, Workflow};
use std::sync::Arc;
use tokio::time::sleep;

use crate::support::{Log, report, secs, state};

/// A node that notes its start, and takes a while.
fn busy<'a>(
    graph: &'a mut Builder,
    log: &Log,
    name: &'static str,
    seconds: u64,
) -> NodeOptions<'a, ()> {
    let log = log.clone();
    graph.node(name, (), move |()| {
        log.note(name);
        async move { Ok(sleep(secs(seconds)).await) }
    })
}

/// A fan-out whose items note their start.
fn many<'a>(
    graph: &'a mut Builder,
    log: &Log,
    name: &'static str,
    items: usize,
    seconds: u64,
) -> NodeOptions<'a, Vec<()>> {
    let list = graph
        .node(format!("{name} list"), (), move |()| async move { Ok(vec![(); items]) })
        .handle();
    let log = log.clone();
    graph.each(name, list, (), move |(), ()| {
        log.note(name);
        async move { Ok(sleep(secs(seconds)).await) }
    })
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_times_out_or_panics_frees_its_slot() {
    let (log, mut graph) = (Log::new(), Workflow::builder());
    busy(&mut graph, &log, "slow", 3600).pool("one").timeout(secs(5));
    graph.node("panics", (), |()| async { Ok(assert_eq!(1, 2)) }).pool("one");
    busy(&mut graph, &log, "waiter", 1).pool("one");
    let workflow = graph.build().pool("one", 1);
    for _ in 0..2 {
        assert_eq!(state(report(&workflow.run().await), "waiter"), NodeState::Succeeded);
    }
    assert_eq!(log.times("waiter"), [5, 11].map(secs));
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_is_cancelled_or_dropped_frees_its_slot_for_another_run() {
    let (log, mut graph) = (Log::new(), Workflow::builder());
    busy(&mut graph, &log, "holder", 100).pool("one");
    let workflow = graph.build().pool("one", 1);
    let [cancelled, dropped, left, last] = [(); 4].map(|()| workflow.start());
    sleep(secs(1)).await;
    drop(left);
    cancelled.cancel();
    sleep(secs(1)).await;
    drop(dropped);
    last.await.unwrap();
    workflow.run().await.unwrap();
    assert_eq!(log.times("holder"), [0, 1, 2, 102].map(secs));
}

#[tokio::test(start_paused = true)]
async fn a_rate_holds_in_every_window_and_across_runs() {
    let (log, mut graph) = (Log::new(), Workflow::builder());
    many(&mut graph, &log, "call", 5, 0).pool("api");
    let workflow = graph.build().rate_limit("api", 4, secs(60));
    let (first, second) = tokio::join!(workflow.run(), workflow.run());
    assert!(first.is_ok() && second.is_ok());
    sleep(secs(30)).await;
    workflow.clone().fail_fast().run().await.unwrap();
    assert_eq!(
        log.times("call"),
        [0, 0, 0, 0, 60, 60, 60, 60, 120, 120, 150, 150, 180, 180, 210].map(secs)
    );
}

#[tokio::test(start_paused = true)]
async fn a_wait_is_put_down_to_the_limit_that_caused_it() {
    // With items of a second, the slots allow 2 starts a second.
    for (starts, per, cause) in
        [(2, 10, Wait::RateLimit), (4, 10, Wait::RateLimit), (9, 1, Wait::Pool)]
    {
        let (log, mut graph) = (Log::new(), Workflow::builder());
        many(&mut graph, &log, "a", 10, 1).pool("api");
        many(&mut graph, &log, "b", 10, 1).pool("api");
        let run = graph.build().pool("api", 2).rate_limit("api", starts, secs(per)).start();
        let (mut events, mut waits) = (run.events(), 0);
        while let Some(event) = events.next().await {
            if let EventKind::AttemptStarted { queued, waited_for, .. } = event.kind {
                let expected = match queued.as_secs() {
                    0 => Wait::Worker,
                    // Later, a slot and a start become free at the same moment.
                    1 if event.at == secs(1) => Wait::Pool,
                    _ => cause,
                };
                assert_eq!(waited_for, expected, "{starts} per {per} s, queued for {queued:?}");
                waits += usize::from(waited_for == cause);
            }
        }
        assert!(waits >= 4, "{waits}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_waits_for_one_pool_holds_no_slot_of_another() {
    let (log, mut graph) = (Log::new(), Workflow::builder());
    busy(&mut graph, &log, "long", 100).pool("a");
    busy(&mut graph, &log, "both", 1).pool("a").pool("b");
    busy(&mut graph, &log, "other", 1).pool("b");
    graph.build().pool("a", 1).pool("b", 1).run().await.unwrap();
    assert_eq!((log.times("other"), log.times("both")), (vec![secs(0)], vec![secs(100)]));
}

#[tokio::test(start_paused = true)]
async fn long_lists_starve_neither_a_node_of_two_pools_nor_each_other() {
    let (log, mut graph) = (Log::new(), Workflow::builder());
    many(&mut graph, &log, "left", 1000, 7).pool("a").concurrency(4);
    many(&mut graph, &log, "rival", 1000, 7).pool("a");
    many(&mut graph, &log, "right", 1000, 11).pool("b");
    let pause = busy(&mut graph, &log, "pause", 1).handle();
    busy(&mut graph, &log, "both", 1).pool("a").pool("b").after(pause);
    graph.build().pool("a", 1).pool("b", 1).run().await.unwrap();
    assert!(log.times("both")[0] < secs(100), "{:?}", log.times("both"));
    assert!(log.times("rival")[5] < secs(200) && log.times("left")[5] < secs(200));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_cancelled_before_it_asks_takes_no_slot() {
    let (log, mut graph) = (Log::new(), Workflow::builder());
    busy(&mut graph, &log, "call", 10).pool("one");
    let workflow = graph.build().pool("one", 1);
    let holder = workflow.start();
    sleep(secs(1)).await;
    let second = workflow.start();
    second.cancel();
    second.await.unwrap_err();
    holder.await.unwrap();
    tokio::time::timeout(secs(3600), workflow.run()).await.expect("the slot is lost").unwrap();
}

#[tokio::test(start_paused = true)]
async fn thousands_of_runs_share_a_rate_in_order_even_if_one_is_not_polled() {
    let (log, mut graph) = (Log::new(), Workflow::builder());
    busy(&mut graph, &log, "call", 0).pool("api").pool("db");
    let workflow = graph.build().rate_limit("api", 1, secs(1)).pool("db", 8);
    workflow.run().await.unwrap();
    let mut neglected = Box::pin(workflow.run());
    assert!(tokio::time::timeout(secs(0), &mut neglected).await.is_err());
    let runs: Vec<_> = (0..2000).map(|_| tokio::spawn(workflow.run())).collect();
    for run in runs {
        run.await.unwrap().unwrap();
    }
    assert!(log.times("call").into_iter().eq((0..2002).map(secs)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn cancels_and_drops_on_many_threads_leave_the_pools_whole() {
    let mut graph = Workflow::builder();
    let list = graph.node("list", (), |()| async { Ok(vec![(); 20]) }).handle();
    let pause = |(): &(), ()| async {
        tokio::task::yield_now().await;
        Ok(())
    };
    graph.each("async", list, (), pause).pool("a").pool("b");
    graph.each_blocking("plain", list, (), |(), ()| Ok(())).pool("b");
    let b = Pool::new().size(2);
    let workflow = graph.build().pool("a", 1).pool("b", b.clone()).max_workers(3);
    for round in 0..200 {
        let [cancelled, dropped, left] = [(); 3].map(|()| workflow.start());
        for _ in 0..round % 50 {
            tokio::task::yield_now().await;
        }
        cancelled.cancel();
        drop(dropped);
        left.await.unwrap();
        drop(cancelled.await);
    }
    opweave::drain().await;

    // Both slots of `b` are needed at once, so this cannot end if one was lost.
    let (mut graph, both) = (Workflow::builder(), Arc::new(tokio::sync::Barrier::new(2)));
    for name in ["one", "other"] {
        let both = Arc::clone(&both);
        let meet = move |()| {
            let both = Arc::clone(&both);
            async move { Ok(both.wait().await.is_leader()) }
        };
        graph.node(name, (), meet).pool("b");
    }
    graph.build().pool("b", b).deadline(secs(60)).run().await.expect("a slot is lost");
}
