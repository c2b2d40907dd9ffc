//! Pools against the model of a provider, in virtual time. `--nocapture` shows the figures.

use std::time::Duration;

use opweave::{ErrorKind, Pool, Workflow, op};
use tokio::time::sleep;

use super::provider::{Bucket, Provider};
use crate::support::{Log, ms, report, secs};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test(start_paused = true)]
async fn known_limits_are_used_and_never_passed() {
    // In the first case the tokens are scarce, and in the second the requests.
    for tokens in [200_000.0, 900_000.0] {
        let (requests, allowance) = (Bucket::new(500.0 / 60.0, secs(1)), tokens / 60.0);
        let provider = Provider::new(requests, Bucket::new(allowance, MINUTE), secs(2));
        let pool = Pool::new().size(64).rate(500, MINUTE).paced().rate_of("tokens", tokens, MINUTE);
        let result = provider.workflow(6_000, pool).run().await;
        let model = provider.model();
        let spent: f64 = model.served(0, 600).map(|request| f64::from(request.tokens)).sum();
        let used = (spent / (10.0 * tokens)).max(model.served(0, 600).count() as f64 / 5_000.0);
        println!("{tokens} tokens a minute: {:.1}% used", 100.0 * used);
        assert_eq!(model.refused(), 0);
        assert!((0.95..=1.0).contains(&used), "{used}");
        let all: f64 = model.log.iter().map(|request| f64::from(request.tokens)).sum();
        assert_eq!(result.unwrap().report().spent("tokens"), all);
    }
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_pool_finds_the_limit_and_follows_it() {
    const PHASE: u64 = 600;
    // Requests a second, the seconds of them that the bucket holds, and the latency. Then the least
    // share used and the most throttled: a pool of two to four slots moves in coarse steps, and a
    // deep bucket lets a pool grow far past the limit before it says so.
    for (rate, burst, latency, least_used, most_throttled) in [
        (10.0, 1, 2_000, 0.85, 0.02),
        (20.0, 1, 300, 0.85, 0.02),
        (2.0, 2, 2_000, 0.70, 0.02),
        (8.0, 60, 3_000, 0.85, 0.04),
    ] {
        let provider = Provider::new(Bucket::new(rate, secs(burst)), Bucket::ample(), ms(latency));
        let items = (rate * 3.0 * PHASE as f64) as usize;
        let run = provider.workflow(items, Pool::new().size(256).adaptive()).start();
        let mut shares = Vec::new();
        for (phase, factor) in (0..).zip([1.0, 0.5, 1.0]) {
            provider.model().requests.per_second = rate * factor;
            sleep(secs(PHASE)).await;
            let served = provider.model().served(phase * PHASE, (phase + 1) * PHASE).count();
            shares.push(served as f64 / (rate * factor * PHASE as f64));
        }
        run.cancel();
        assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Cancelled);
        let model = provider.model();
        let throttled = model.refused() as f64 / model.log.len() as f64;
        println!(
            "{rate}/s, burst {burst}s, {latency}ms: {shares:.3?} used, {throttled:.4} throttled"
        );
        assert!(shares.iter().all(|&share| share >= least_used) && throttled < most_throttled);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_starts_during_a_closure_and_no_retry_is_used_up() {
    let provider = Provider::new(Bucket::ample(), Bucket::ample(), secs(1));
    let run = provider.workflow(2_000, Pool::new().size(32)).start();
    sleep(secs(10)).await;
    provider.model().closed_until = secs(40);
    let table = run.await.unwrap().report().to_string();
    let model = provider.model();
    let seen = model.first_refusal.unwrap();
    assert_eq!(model.log.iter().filter(|it| seen < it.at && it.at < secs(40)).count(), 0);
    assert!(model.served(40, 41).count() >= 32);
    assert!(table.contains("for a pause") && table.contains("throttled"), "{table}");
}

#[tokio::test(start_paused = true)]
async fn throttling_without_end_is_given_up_and_does_not_count_against_a_later_run() {
    let provider = Provider::new(Bucket::new(1e-9, secs(0)), Bucket::ample(), secs(1));
    provider.model().requests.per_second = 0.1;
    let workflow = provider.workflow(1, Pool::new().give_up_after(MINUTE));
    for _ in 0..2 {
        let result = workflow.run().await;
        assert_eq!(report(&result).node("completion").unwrap().attempts(), 7);
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Failed);
        sleep(secs(3_600)).await;
    }
}

#[op]
async fn crawled_host() -> Vec<u32> {
    (0..11_000).map(|at| if at < 10_000 { 0 } else { at }).collect()
}

#[op(deps = [crawled_host as host], each = host, pool = "web", key = host)]
async fn crawl(host: &u32, #[resource] log: &Log) {
    log.note(if *host == 0 { "busy" } else { "other" });
    sleep(secs(1)).await;
}

#[op(stream, window = 11_000)]
async fn streamed_host() -> Vec<u32> {
    crawled_host().await
}

#[op(deps = [streamed_host as host], each = host, pool = "web", key = host)]
async fn crawl_stream(host: &u32, #[resource] log: &Log) {
    crawl(host, log).await;
}

#[tokio::test(start_paused = true)]
async fn a_busy_key_holds_up_no_other() {
    for workflow in [Workflow::of::<crawl_stream>(), Workflow::of::<crawl>()] {
        let (log, pool) = (Log::new(), Pool::new().size(100).per_key(Pool::new().size(2)));
        workflow.resource(log.clone()).pool("web", pool).run().await.unwrap();
        let (busy, others) = (log.times("busy"), log.times("other"));
        println!("the other hosts start from {:?} to {:?}", others[0], others[999]);
        assert!(busy.windows(3).all(|starts| starts[2] >= starts[0] + secs(1)));
        assert!(busy[9_999] <= secs(5_010), "{:?}", busy[9_999]);
        assert!(others[999] <= secs(11), "{:?}", others[999]);
    }
}
