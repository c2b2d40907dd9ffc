//! Random graphs under random timings, failures, stops, restarts and crashes, in virtual time.
//!
//! `scenario` makes a graph and says what its ops do, `serial` works out the result in the plainest way,
//! `host` plays a run, and `referee` checks each step and the end. `OPWEAVE_SEEDS=FROM..TO` chooses the seeds.

mod attempts;
mod host;
mod referee;
mod scenario;
mod serial;

use host::Host;
use referee::Coverage;
use scenario::Scenario;

/// Seeds whose cases are too rare to come up by chance: a stage that halts before it begins, between a
/// collected stream and a cleanup; and a job that fits the budget, right after one that does not.
const RARE: [u64; 7] = [175_386, 334_363, 427_206, 656_792, 843_027, 459_543, 768_882];

#[test]
fn every_rule_holds_under_many_seeds() {
    let seeds = std::env::var("OPWEAVE_SEEDS").unwrap_or("0..10000".to_owned());
    let (from, to) = seeds.split_once("..").unwrap();
    let (seeds, mut coverage) =
        (from.parse::<u64>().unwrap()..to.parse().unwrap(), Coverage::default());
    for seed in RARE.into_iter().chain(seeds.clone()) {
        let scenario = Scenario::new(seed);
        let played = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            Host::play(&scenario, &mut coverage)
        }));
        assert!(played.is_ok(), "seed {seed} fails:\n{scenario}");
    }
    if seeds.count() >= 10_000 {
        coverage.assert_all_were_seen();
    }
}
