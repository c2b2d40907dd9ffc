//! `each`: order, limits, failed items.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use opweave::{Context, FailureKind, Items, NodeState, Workflow, op};
use tokio::time::sleep;

use crate::support::{Log, ms, secs, state};

#[op]
async fn upto(#[params] count: &usize) -> Vec<usize> {
    (0..*count).collect()
}

#[derive(Default)]
struct Peak(AtomicUsize, AtomicUsize);

impl Peak {
    async fn during(&self, millis: u64) {
        self.1.fetch_max(self.0.fetch_add(1, SeqCst) + 1, SeqCst);
        sleep(ms(millis)).await;
        self.0.fetch_sub(1, SeqCst);
    }
}

#[tokio::test(start_paused = true)]
async fn items_keep_their_order_and_their_limit() {
    #[op(deps = [upto], each = upto, concurrency = 8)]
    async fn limited(upto: &usize, #[resource] peak: &Peak) -> (usize, usize) {
        peak.during(200 - *upto as u64).await;
        (*upto, peak.1.load(SeqCst))
    }
    #[op(deps = [upto], each = upto)]
    async fn unlimited(#[resource] peak: &Peak) -> usize {
        peak.during(1).await;
        peak.1.load(SeqCst)
    }

    let prepare = |workflow: Workflow| workflow.params::<upto>(200).resource(Peak::default()).run();
    let run = prepare(Workflow::of::<limited>()).await.unwrap();
    assert_eq!(run.output::<limited>().unwrap(), &Vec::from_iter((0..200).map(|n| (n, 8))));
    assert_eq!(
        prepare(Workflow::of::<unlimited>()).await.unwrap().output::<unlimited>().unwrap()[199],
        64
    );
}

#[tokio::test(start_paused = true)]
async fn a_long_list_keeps_its_order_through_stragglers_and_failures() {
    /// Not `Clone`, so each has to be moved into its place.
    struct Own(usize);

    #[op(deps = [upto], each = upto, max_failed_items = 2)]
    async fn uneven(upto: usize) -> Result<Own, &'static str> {
        sleep(ms(if upto % 700 == 300 { 100 } else { upto as u64 % 7 })).await;
        if [1_500, 4_999].contains(&upto) { Err("no") } else { Ok(Own(upto)) }
    }

    let run = Workflow::of::<uneven>().params::<upto>(5_000).run().await.unwrap();
    let items = run.output::<uneven>().unwrap().iter().map(|item| item.ok().map(|own| own.0));
    assert!(items.eq((0..5_000).map(|n| (n != 1_500 && n != 4_999).then_some(n))));
}

#[tokio::test]
async fn a_filter_takes_room_only_for_what_it_keeps() {
    #[op(deps = [upto], each = upto, flatten)]
    async fn few(upto: usize) -> Option<usize> {
        upto.is_multiple_of(1_000).then_some(upto)
    }

    let run = Workflow::of::<few>().params::<upto>(3_000).run().await.unwrap();
    let kept = run.output::<few>().unwrap();
    assert_eq!((&kept[..], kept.capacity()), (&[0, 1_000, 2_000][..], 3));
}

#[tokio::test]
async fn two_fan_outs_over_an_empty_list_give_an_empty_list_once() {
    #[op(deps = [upto], each = upto)]
    fn once(upto: usize) -> usize {
        upto
    }
    #[op(deps = [once], each = once)]
    async fn twice(once: &usize) -> usize {
        *once
    }
    #[op(deps = [twice])]
    fn consumer(twice: &[usize]) -> usize {
        twice.len()
    }
    let run = Workflow::of::<consumer>().run().await.unwrap();
    assert_eq!(run.output::<consumer>().unwrap(), &0);
    let attempts: Vec<u32> = run.report().nodes().iter().map(|node| node.attempts()).collect();
    assert_eq!(attempts, [1, 0, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn items_in_backoff_hold_no_slot() {
    #[op(deps = [upto], each = upto, pool = "three", retries = 1, min_backoff = "1m")]
    async fn flaky(
        upto: &usize,
        #[context] cx: &Context,
        #[resource] log: &Log,
    ) -> Result<(), String> {
        log.note(upto);
        if *upto < 3 && cx.attempt() == 1 {
            return Err("busy".into());
        }
        sleep(secs(1)).await;
        Ok(())
    }
    let log = Log::new();
    Workflow::of::<flaky>()
        .params::<upto>(9)
        .pool("three", 3)
        .resource(log.clone())
        .run()
        .await
        .unwrap();
    let starts: Vec<Vec<u64>> =
        (0..9).map(|n| log.times(&n.to_string()).iter().map(|at| at.as_secs()).collect()).collect();
    assert_eq!(starts, [&[0, 60][..], &[0, 60], &[0, 60], &[0], &[0], &[0], &[1], &[1], &[1]]);
}

#[op(deps = [upto], each = upto, max_failed_items = "29%")]
async fn tolerant(upto: &usize, #[params] failing: &usize) -> Result<usize, String> {
    if upto < failing { Err(format!("bad {upto}")) } else { Ok(*upto) }
}

#[tokio::test]
async fn failed_positions_are_carried_along() {
    #[op(deps = [tolerant], each = tolerant)]
    async fn doubled(tolerant: &usize) -> usize {
        tolerant * 2
    }
    let workflow = Workflow::of::<doubled>().params::<upto>(100);
    let run = workflow.clone().params::<tolerant>(29).run().await.unwrap();
    let items: &Items<usize> = run.output::<doubled>().unwrap();
    assert_eq!((items.len(), items.ok().next()), (100, Some(&58)));
    assert_eq!(items.get(28).unwrap().unwrap_err().to_string(), "bad 28");
    let node = run.report().node("doubled").unwrap();
    assert_eq!((node.attempts(), node.items().unwrap().carried), (71, 29));

    let error = workflow.params::<tolerant>(30).run().await.unwrap_err();
    assert_eq!(state(error.report().unwrap(), "doubled"), NodeState::UpstreamFailed);
}

#[tokio::test]
async fn all_items_failing_fails_the_node_and_the_error_stays_short() {
    let mut graph = Workflow::builder();
    let list = graph.node("list", (), |()| async { Ok(Vec::from_iter(0..10_000)) }).handle();
    let fail = |&n: &u32, ()| async move {
        Err::<(), _>(if n % 2 == 0 { "even".into() } else { format!("odd {n}").into() })
    };
    graph.each("all", list, (), fail).max_failed_percent(100.0);

    let error = graph.build().run().await.unwrap_err();
    let lines: Vec<String> =
        error.to_string().lines().skip(1).map(|line| line.trim().to_owned()).collect();
    let expected = [
        "`all` failed: 10000 of 10000 items failed",
        "items 0, 2, 4, 6, 8, 10, 12, 14 and 4992 more: even",
        "item 1: odd 1",
        "item 3: odd 3",
        "item 5: odd 5",
        "item 7: odd 7",
        "and 4996 items with other errors",
    ];
    assert_eq!(lines, expected);
    assert_eq!(
        error.report().unwrap().node("all").unwrap().failure().unwrap().items().len(),
        10_000
    );
}

#[tokio::test(start_paused = true)]
async fn after_one_failure_too_many_running_items_finish_and_no_new_one_starts() {
    #[op(deps = [upto], each = upto, concurrency = 3)]
    async fn strict(upto: &usize, #[resource] log: &Log) {
        sleep(secs(1 + *upto as u64)).await;
        assert!(*upto > 0, "the first item");
        log.note(upto);
    }
    let log = Log::new();
    let error =
        Workflow::of::<strict>().params::<upto>(50).resource(log.clone()).run().await.unwrap_err();
    assert_eq!(log.entries(), ["1", "2"]);
    let node = error.report().unwrap().node("strict").unwrap();
    assert_eq!((node.attempts(), node.failure().unwrap().kind()), (3, FailureKind::Panic));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn fifty_thousand_flaky_calls_lose_nothing() {
    #[op(deps = [upto], each = upto, pool = "service", retries = 3, min_backoff = "0s", timeout = "1h")]
    async fn call(upto: &usize, #[context] cx: &Context) -> Result<usize, String> {
        tokio::task::yield_now().await;
        if (cx.attempt() as usize) <= upto % 3 { Err("flaky".into()) } else { Ok(*upto) }
    }
    let workflow = Workflow::of::<call>().params::<upto>(25_000).pool("service", 32);
    let (first, second) = tokio::join!(workflow.start(), workflow.start());
    for run in [first.unwrap(), second.unwrap()] {
        assert!(run.output::<call>().unwrap().iter().copied().eq(0..25_000));
        assert_eq!(run.report().node("call").unwrap().attempts(), 49_999);
    }
}

#[tokio::test(start_paused = true)]
async fn items_that_only_lost_their_retry_are_not_blamed() {
    #[op(deps = [upto], each = upto, retries = 3)]
    async fn mixed(upto: &usize) -> Result<(), String> {
        assert!(*upto < 2, "the real cause");
        Err("busy".into())
    }
    let error = Workflow::of::<mixed>().params::<upto>(3).run().await.unwrap_err();
    let end =
        "1 of 3 items failed\n      item 2: panicked: the real cause\n    left undone: 2 items";
    assert!(error.to_string().ends_with(end), "{error}");
    assert_eq!(error.report().unwrap().node("mixed").unwrap().items().unwrap().failed, 1);
}

#[op(deps = [upto], each = upto, concurrency = 1, max_failed_items = "20%")]
async fn never_works() -> Result<(), &'static str> {
    Err("no")
}

#[tokio::test]
async fn a_failed_fan_out_says_what_was_allowed_and_what_is_undone() {
    let error = Workflow::of::<never_works>().params::<upto>(10).run().await.unwrap_err();
    let end = "items 0, 1, 2: no\n    `max_failed_items` allows 2\n    left undone: 7 items";
    assert!(error.to_string().ends_with(end), "{error}");
}

#[tokio::test(start_paused = true)]
async fn in_an_outage_about_a_thousand_items_wait_for_a_retry() {
    #[op(deps = [upto], each = upto, retries = 3, min_backoff = "1h", max_failed_items = "100%")]
    async fn unreachable_service(#[resource] log: &Log) -> Result<(), &'static str> {
        log.note("call");
        Err("connection refused")
    }

    let log = Log::new();
    let workflow =
        Workflow::of::<unreachable_service>().params::<upto>(100_000).resource(log.clone());
    workflow.deadline(ms(60_000)).run().await.unwrap_err();
    assert!((1000..1100).contains(&log.entries().len()), "{}", log.entries().len());
}
