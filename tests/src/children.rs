//! Inputs, and workflows that an op runs as its children.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use opweave::{Context, Error, ErrorKind, EventKind, Pool, Workflow, op};
use tokio::time::{Instant, sleep, timeout};

use crate::support::{Log, secs};

#[op]
fn order() -> u64;

#[op(deps = [order], pool = "model", cost(usd = 1))]
async fn dish(order: u64, #[resource] log: &Log) -> u64 {
    log.note("dish");
    sleep(secs(1)).await;
    order * 10
}

fn kitchen(order_number: u64) -> Workflow {
    Workflow::of::<dish>().provide::<order>(order_number)
}

#[op]
async fn tables(#[params] count: &u64) -> Vec<u64> {
    (0..*count).collect()
}

#[op(deps = [tables as table], each = table, pool = "model", cost(usd = 0.5))]
async fn meal(table: u64, #[context] cx: &Context) -> Result<u64, Error> {
    let (starter, main) = (kitchen(table), kitchen(table + 1));
    let (starter, main) = tokio::try_join!(cx.run("starter", &starter), cx.run("main", &main))?;
    Ok(starter.output::<dish>()? + main.output::<dish>()?)
}

fn restaurant(count: u64, pool: Pool, log: &Log) -> Workflow {
    Workflow::of::<meal>().params::<tables>(count).pool("model", pool).resource(log.clone())
}

#[test]
fn a_run_without_its_input_is_refused_by_name() {
    let error = Workflow::of::<dish>().pool("model", 1).resource(Log::new()).check().unwrap_err();
    assert!(error.to_string().contains("`order` is an input, and was not given"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn children_have_their_parents_pools_and_resources_and_it_holds_no_slot() {
    for size in [1, 2] {
        let (log, began) = (Log::new(), Instant::now());
        let workflow = restaurant(4, Pool::new().size(size), &log).max_workers(1);
        let run = timeout(secs(3600), workflow.run()).await.unwrap().unwrap();
        assert_eq!(run.output::<meal>().unwrap(), &[10, 30, 50, 70]);
        assert_eq!(began.elapsed(), secs(8 / size as u64));
        assert_eq!(
            (run.report().spent("usd"), run.report().node("meal").unwrap().child_count()),
            (10.0, 8)
        );
        assert!(run.report().to_string().contains("\n  [0] starter/dish "), "{}", run.report());
    }
}

#[tokio::test(start_paused = true)]
async fn children_spend_their_parents_budget() {
    let log = Log::new();
    let error =
        restaurant(50, Pool::new().size(3).budget("usd", 12), &log).run().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BudgetSpent, "{error}");
    let spent = error.report().unwrap().spent("usd");
    assert!(spent > 11.0 && spent <= 12.0, "{spent}");
}

#[tokio::test(start_paused = true)]
async fn listeners_hear_what_happens_in_children() {
    let run = restaurant(1, Pool::new(), &Log::new()).start();
    let (mut events, mut started) = (run.events(), Vec::new());
    while let Some(event) = events.next().await {
        if let EventKind::InChild { parent, key, kind, .. } = event.kind
            && let EventKind::AttemptStarted { attempt, .. } = *kind
        {
            started.push(format!("{}/{key}/{}", parent.node, attempt.node));
        }
    }
    assert_eq!(started, ["meal/starter/dish", "meal/main/dish"]);
    let id = run.id().to_owned();
    assert_eq!(run.await.unwrap().report().run_id(), id);
}

#[op]
async fn twice(#[context] cx: &Context) -> Result<(), Error> {
    cx.run("same", &kitchen(1)).await?;
    cx.run("same", &kitchen(2)).await.map(drop)
}

#[op]
async fn bottomless(#[context] cx: &Context, #[resource] log: &Log) -> Result<(), Error> {
    log.note("level");
    cx.run("deeper", &Workflow::of::<bottomless>()).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn a_key_is_used_once_and_children_nest_64_deep() {
    let log = Log::new();
    let error =
        Workflow::of::<twice>().pool("model", 1).resource(log.clone()).run().await.unwrap_err();
    assert!(error.to_string().contains("a child with the key `same` already"), "{error}");
    let error = Workflow::of::<bottomless>().resource(log.clone()).run().await.unwrap_err();
    assert!(error.to_string().contains("children nest at most 64 deep"));
    assert_eq!(log.times("level").len(), 65);
}

#[op(deps = [tables as table], each = table, pool = "model")]
async fn nested(table: u64, #[resource] inner: &Workflow) -> Result<u64, Error> {
    sleep(secs(1)).await;
    Ok(*inner.clone().provide::<order>(table).run().await?.output::<dish>()?)
}

#[tokio::test(start_paused = true)]
async fn a_plain_run_that_could_never_get_a_slot_names_the_fix() {
    let run = |count, size| {
        let pool = Pool::new().size(size);
        let inner = Workflow::of::<dish>().pool("model", pool.clone()).resource(Log::new());
        timeout(
            secs(3600),
            Workflow::of::<nested>()
                .params::<tables>(count)
                .pool("model", pool)
                .resource(inner)
                .run(),
        )
    };
    for size in [1, 3] {
        let error = run(5, size).await.unwrap().unwrap_err();
        assert!(error.to_string().contains("cx.run("), "{error}");
    }
    assert_eq!(run(2, 3).await.unwrap().unwrap().output::<nested>().unwrap(), &[0, 10]);
}

#[op]
async fn oven(#[resource] hot: &Arc<AtomicUsize>) {
    hot.fetch_add(1, SeqCst);
}

#[op(deps = [oven])]
async fn roast(_oven: &()) {
    sleep(secs(3600)).await;
}

#[op(deps = [oven, roast], always)]
async fn oven_off(_oven: &(), #[resource] hot: &Arc<AtomicUsize>) {
    sleep(secs(2)).await;
    hot.fetch_sub(1, SeqCst);
}

#[op]
async fn dinner(#[context] cx: &Context) -> Result<(), Error> {
    cx.run("roast", &Workflow::of::<roast>()).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn a_child_stops_with_its_parent_and_has_cleaned_up_when_that_ends() {
    let (hot, began) = (Arc::<AtomicUsize>::default(), Instant::now());
    let error = Workflow::of::<dinner>()
        .resource(Arc::clone(&hot))
        .deadline(secs(5))
        .run()
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), hot.load(SeqCst), began.elapsed()),
        (ErrorKind::Deadline, 0, secs(7))
    );
}
