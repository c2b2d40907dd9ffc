//! Budgets, rates and pauses across resumes and restarts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use opweave::{Context, Controller, ErrorKind, Pool, Workflow, op};
use tempfile::TempDir;
use tokio::time::sleep;

use super::provider::chance;
use crate::support::{Log, ms, secs};

/// What the provider has charged, in cents.
#[derive(Clone, Default)]
struct Bill(Arc<AtomicU32>);

#[op]
async fn tariff(#[params] count: &u32) -> Vec<(u32, u32)> {
    (0..*count).map(|at| (at, 1 + at % 3)).collect()
}

/// The provider charges when a request arrives, and says so in its answer.
#[op(deps = [tariff], each = tariff, pool = "paid", cost(cents = 3))]
async fn purchase(tariff: &(u32, u32), #[resource] bill: &Bill, #[context] cx: &Context) -> u32 {
    bill.0.fetch_add(tariff.1, SeqCst);
    sleep(ms(500).mul_f64(1.0 + chance(tariff.0 as usize))).await;
    cx.spent("cents", tariff.1);
    tariff.0
}

fn purchases(count: u32, cents: u32, bill: &Bill) -> Workflow {
    let workflow = Workflow::of::<purchase>().params::<tariff>(count).resource(bill.clone());
    workflow.pool("paid", Pool::new().size(4).budget("cents", cents))
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_names_its_figures_and_a_larger_one_pays_only_for_the_rest() {
    let (folder, bill) = (TempDir::new().unwrap(), Bill::default());
    let journalled = |cents| purchases(30, cents, &bill).journal(folder.path().join("j.db"));
    let error = journalled(20).run().await.unwrap_err();
    assert_eq!((error.kind(), bill.0.load(SeqCst)), (ErrorKind::BudgetSpent, 18));
    let expected = "the pool `paid` has spent 18 of its 20 `cents`, and the next attempt is \
                    estimated at 3; raise its `budget`, and resume the run";
    assert!(error.to_string().contains(expected), "{error}");

    let error = journalled(20).resume_latest().run().await.unwrap_err();
    assert_eq!((error.kind(), bill.0.load(SeqCst)), (ErrorKind::BudgetSpent, 18));
    let run = journalled(63).resume_latest().run().await.unwrap();
    assert_eq!((run.report().spent("cents"), bill.0.load(SeqCst)), (42.0, 60));
    assert!(run.report().to_string().contains("pool paid: 60 of 63 cents"), "{}", run.report());
}

/// A copy of the journal's files is what `kill -9` would have left at that moment.
#[tokio::test(start_paused = true)]
async fn a_budget_with_100_kills_and_resumes_is_never_passed() {
    const BUDGET: u32 = 1_500;
    let (folder, mut paid, mut run_id) = (TempDir::new().unwrap(), 0, None::<String>);
    let path = |sitting: usize| folder.path().join(format!("{sitting}.db"));
    for sitting in 0.. {
        let bill = Bill::default();
        let workflow = purchases(1_000, BUDGET, &bill).journal(path(sitting));
        let run = run_id.iter().fold(workflow, Workflow::resume).start();
        if sitting == 100 {
            assert_eq!(run.await.unwrap_err().kind(), ErrorKind::BudgetSpent);
            paid += bill.0.load(SeqCst);
            break;
        }
        while bill.0.load(SeqCst) == 0 {
            sleep(ms(1)).await;
        }
        sleep(ms(600).mul_f64(chance(sitting))).await;
        let snapshot = rusqlite::Connection::open(path(sitting)).unwrap();
        snapshot.execute("VACUUM INTO ?", [path(sitting + 1).to_str()]).unwrap();
        paid += bill.0.load(SeqCst);
        run.cancel();
        run_id = Some(run.await.unwrap_err().report().unwrap().run_id().to_owned());
    }
    println!("{paid} of {BUDGET} paid");
    assert!((BUDGET / 2..=BUDGET).contains(&paid), "{paid}");
}

/// What the journal says has been spent when the attempt's code begins.
#[op(pool = "paid", cost(cents = 7))]
fn peek(#[params] journal: &String) -> f64 {
    let sql = rusqlite::Connection::open(journal).unwrap();
    sql.query_row("SELECT amount FROM spending", [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn a_plain_function_runs_only_once_its_reservation_is_committed() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("j.db");
    let workflow = Workflow::of::<peek>().params::<peek>(path.display().to_string());
    let run = workflow.pool("paid", 1).journal(&path).run().await.unwrap();
    assert_eq!(run.output::<peek>().unwrap(), &7.0);
}

#[op(pool = "paid", cost(cents = 0))]
async fn unforeseen(#[resource] log: &Log, #[context] cx: &Context) -> Result<(), &'static str> {
    log.note("paid");
    cx.spent("cents", 6);
    Err("broken")
}

#[tokio::test(start_paused = true)]
async fn a_cost_without_an_estimate_counts_across_resumes_and_restarts() {
    let (folder, log) = (TempDir::new().unwrap(), Log::new());
    let workflow = Workflow::of::<unforeseen>().resource(log.clone());
    let workflow = workflow.pool("paid", Pool::new().budget("cents", 10));
    let journalled = workflow.clone().journal(folder.path().join("j.db"));
    let mut kinds = vec![journalled.run().await.unwrap_err().kind()];
    for _ in 0..2 {
        kinds.push(journalled.clone().resume_latest().run().await.unwrap_err().kind());
    }
    assert_eq!(kinds, [ErrorKind::Failed, ErrorKind::Failed, ErrorKind::BudgetSpent]);
    let error = Controller::new(workflow).max_failures(10).run().await.unwrap_err();
    assert_eq!((error.kind(), log.entries().len()), (ErrorKind::BudgetSpent, 4));
}

#[op(deps = [tariff], each = tariff, pool = "rationed", cost(tokens = 20), key = tariff.0 / 100)]
async fn rationed(tariff: &(u32, u32), #[resource] log: &Log, #[context] cx: &Context) -> u32 {
    log.note("call");
    cx.spent("tokens", 10);
    tariff.0
}

/// The times of the calls, if the run is cancelled after 10 s, and resumed 5 s later.
async fn calls(workflow: Workflow, name: &str, pools: [Pool; 2]) -> Vec<Duration> {
    let (folder, log) = (TempDir::new().unwrap(), Log::new());
    let workflow = workflow.resource(log.clone()).journal(folder.path().join("j.db"));
    let [first, second] = pools.map(|pool| workflow.clone().pool(name, pool));
    first.deadline(secs(10)).run().await.unwrap_err();
    sleep(secs(5)).await;
    second.resume_latest().run().await.unwrap();
    // The calendar and the clock are read one after the other.
    log.times("call").iter().map(|at| secs(at.as_secs_f64().round() as u64)).collect()
}

#[tokio::test(start_paused = true)]
async fn a_resume_remembers_what_the_rates_have_just_spent() {
    let workflow = || Workflow::of::<rationed>().params::<tariff>(4);
    let pools: [fn() -> Pool; 3] = [
        || Pool::new().rate(2, secs(60)),
        || Pool::new().rate_of("tokens", 35, secs(60)),
        || Pool::new().per_key(Pool::new().rate(2, secs(60))),
    ];
    for pool in pools {
        let in_two_processes = calls(workflow(), "rationed", [pool(), pool()]).await;
        assert_eq!(in_two_processes, [0, 0, 60, 60].map(secs), "{:?}", pool());
    }
    // A pool that has seen the first sitting does not count it twice.
    let pool = Pool::new().rate(3, secs(20)).rate(4, secs(60));
    assert_eq!(calls(workflow(), "rationed", [pool.clone(), pool]).await, [0, 0, 0, 20].map(secs));
}

#[op(pool = "closed")]
async fn refused_once(#[resource] log: &Log, #[context] cx: &Context) -> Result<(), &'static str> {
    log.note("call");
    cx.throttled(Some(secs(30)));
    if log.entries().len() == 1 { Err("429") } else { Ok(()) }
}

#[tokio::test(start_paused = true)]
async fn a_resume_remembers_a_pause() {
    let calls = calls(Workflow::of::<refused_once>(), "closed", [Pool::new(), Pool::new()]).await;
    assert_eq!(calls, [0, 30].map(secs));
}
