//! `Pool`: who shares one, how a file spells it, and what is refused.

use opweave::{Pool, Workflow, op};
use tokio::time::sleep;

use crate::support::{Log, report, secs};

#[op]
async fn weight(#[params] weights: &Vec<f64>) -> Vec<f64> {
    weights.clone()
}

#[op(deps = [weight], each = weight, pool = "scale", cost(grams = *weight), max_failed_items = 9)]
async fn weigh(weight: &f64, #[resource] log: &Log) {
    log.note(weight);
    sleep(secs(1)).await;
}

fn weighing(weights: &[f64], log: &Log) -> Workflow {
    Workflow::of::<weigh>().params::<weight>(weights.to_vec()).resource(log.clone())
}

fn file(pool: &str) -> String {
    format!("pools:\n  scale: {pool}\npipeline: [{{name: weight}}, {{name: weigh}}]")
}

#[tokio::test(start_paused = true)]
async fn clones_are_one_pool_whatever_else_their_workflows_set() {
    let (log, pool) = (Log::new(), Pool::new().size(1));
    let new = || weighing(&[1.0], &log);
    let workflows = [
        new().pool("scale", pool.clone()),
        new().pool("scale", pool.clone()).rate_limit("other", 1, secs(1)),
        new().pool("scale", pool.clone().budget("grams", 5)),
        new().pool("scale", pool.clone()).with_yaml(file("8")).unwrap(),
        new().with_yaml(file("{rate: 100, per: 1s}")).unwrap().pool("scale", pool),
    ];
    for run in workflows.each_ref().map(Workflow::start) {
        run.await.unwrap();
    }
    assert_eq!(log.times("1"), [0, 1, 2, 3, 4].map(secs));
}

#[tokio::test(start_paused = true)]
async fn a_file_spells_what_code_does() {
    let text = "{size: 64, adaptive: true, rate: 6, per: 1m, paced: true, give_up_after: 1h, \
                rates: {grams: [{limit: 3, per: 1m}, {limit: 4, per: 2m}]}, budget: {grams: 5}}";
    let pool = Pool::new().size(64).adaptive().rate(6, secs(60)).paced().budget("grams", 5_u8);
    let pool = pool.rate_of("grams", 3, secs(60)).rate_of("grams", 4.0, secs(120));
    for is_from_file in [true, false] {
        let log = Log::new();
        let workflow = match weighing(&[1.0; 6], &log) {
            workflow if is_from_file => workflow.with_yaml(file(text)).unwrap(),
            workflow => workflow.pool("scale", pool.clone()),
        };
        let table = report(&workflow.run().await).to_string();
        assert_eq!(log.times("1"), [0, 10, 20, 60, 120].map(secs));
        let line = "pool scale: 5 of 5 grams, waited 1m 40s for grams, 20s for its rate";
        assert!(table.contains(line), "{table}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_estimate_fails_only_its_item_and_a_big_one_is_not_starved() {
    let (log, mut weights) = (Log::new(), vec![1.0, 11.0, -1.0, f64::NAN, 10.0]);
    weights.extend([1.0; 20]);
    let pool = Pool::new().rate_of("grams", 10, secs(60));
    let run = weighing(&weights, &log).pool("scale", pool).run().await.unwrap();
    let failed = run.report().node("weigh").unwrap().failed_items();
    assert_eq!(Vec::from_iter(failed.iter().map(|item| item.position)), [1, 2, 3]);
    assert!(failed[0].failure.to_string().contains("11 `grams` is more than the 10"));
    assert_eq!(log.times("10"), [secs(60)]);
    assert!(run.report().to_string().ends_with(", with 3 failed items"), "{}", run.report());
}

#[test]
fn limits_that_cannot_work_are_refused_before_the_run() {
    let new = Pool::new;
    for (pool, complaint) in [
        (new().size(0), "the pool `scale` has a size of zero"),
        (new().rate(1, secs(1)).rate(0, secs(60)), "has a rate of zero"),
        (new().rate_of("grams", 1, secs(0)), "is per no time at all"),
        (new().rate_of("grams", f32::NAN, secs(1)), "has a rate of NaN `grams`"),
        (new().budget("grams", -1), "has a budget of -1 `grams`"),
        (new().budget("grams", 0), "has a budget of 0 `grams`"),
        (new().paced(), "is `paced`, but has no `rate`"),
        (
            new().budget("gram", 1),
            "limits `gram`, which none of its ops names; did you mean `grams`?",
        ),
        (new().rate_of("usd", 1, secs(1)), "as in `cost(usd = 100)`"),
        (new().per_key(new().size(0)), "`per_key` of the pool `scale` has a size of zero"),
        (new().per_key(new().budget("grams", 1)), "has `budget` inside `per_key`"),
    ] {
        let error = weighing(&[], &Log::new()).pool("scale", pool).check().unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}

#[test]
fn a_bad_pool_in_a_file_is_refused_with_its_line() {
    for (pool, complaint) in [
        ("{size: 2, paced: true}", "needs a `rate` for `paced`"),
        ("{budget: {grams: 0}}", "expected a number above zero"),
        ("{budget: 20}", "a map like `{usd: 20}`"),
        ("{rates: {grams: 5}}", "needs a `limit` and a `per` above zero for `grams`"),
        ("{rates: {grams: {limt: 5, per: 1m}}}", "did you mean `limit`?"),
        ("{per_key: {budget: {grams: 1}}}", "unknown key `budget`"),
        ("{size: 1, adaptive: 3}", "`adaptive`"),
        ("{budget: {gram: 1}}", "did you mean `grams`?"),
    ] {
        let loaded = weighing(&[], &Log::new()).with_yaml(file(pool));
        let error = loaded.and_then(|workflow| workflow.check()).unwrap_err().to_string();
        assert!(error.contains(complaint) && error.contains("<pipeline>:2:"), "{error}");
    }
}
