//! Routing in virtual time.

use std::iter;

use super::*;
use crate::temporal::ClientConfig;

const START: Duration = Duration::ZERO;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn card(name: &str, slots: u32) -> Card {
    Card { name: name.into(), slots, labels: vec![], started: 1 }
}

fn id(name: &str) -> WorkerId {
    card(name, 1).id()
}

fn rules() -> Rules {
    Rules { max_retries: None, ..Rules::of(&ClientConfig::default()) }
}

/// A router that knows these workers by name, slots and round trip in milliseconds.
fn router(rules: Rules, workers: &[(&str, u32, u64)]) -> Router {
    let mut router = Router::new(rules);
    router.listed(workers.iter().map(|&(name, slots, _)| card(name, slots)).collect());
    for &(name, _, distance) in workers {
        router.pinged(&id(name), Some(ms(distance)), START);
    }
    router
}

/// The workers chosen until none has room, as one word.
fn fill(router: &mut Router, depth: u32, now: Duration) -> String {
    let next = || match router.choose(0, depth, now) {
        Choice::Worker(id) => Some(id.to_string()),
        _ => None,
    };
    iter::from_fn(next).collect()
}

/// The workers that would be used now.
fn in_use(router: &Router, now: Duration) -> String {
    fill(&mut router.clone(), 1, now)
}

fn pings(router: &mut Router, now: Duration) -> Vec<String> {
    iter::from_fn(|| router.poll_ping(now)).map(|id| id.to_string()).collect()
}

#[test]
fn near_workers_come_first_and_all_are_used() {
    let mut router = router(rules(), &[("a", 2, 500), ("b", 3, 10), ("c", 2, 25)]);
    assert_eq!(fill(&mut router, 1, START), "bbcbcaa");
    assert_eq!(router.choose(0, 1, START), Choice::Busy);
    router.release(&id("a"));
    assert_eq!(fill(&mut router, 1, START), "a");
}

#[test]
fn equal_workers_take_turns() {
    let mut router = router(rules(), &[("a", 4, 10), ("b", 4, 10)]);
    for expected in ["a", "b", "a", "b"] {
        assert_eq!(router.choose(0, 1, START), Choice::Worker(id(expected)));
        router.release(&id(expected));
    }
}

#[test]
fn jobs_queue_on_a_worker_only_when_no_slot_is_free() {
    let mut router = router(rules(), &[("a", 1, 1), ("b", 2, 900)]);
    let order = fill(&mut router, 2, START);
    assert_eq!((&order[..3], order.len()), ("abb", 6));
}

#[test]
fn blocked_wins_over_allowed_and_the_lists_never_yield() {
    let allowed = Some(vec!["a".into(), "b".into()]);
    let rules = Rules { allowed, blocked: vec!["a".into()], ..rules() };
    let mut router = router(rules, &[("a", 1, 1), ("b", 1, 9), ("c", 1, 1)]);
    assert_eq!(in_use(&router, START), "b");
    router.pinged(&id("b"), None, START);
    assert_eq!(router.choose(0, 1, START), Choice::Nobody);
    let reasons: Vec<_> = router.obstacles(0).into_iter().map(|(_, why)| why).collect();
    assert_eq!(
        reasons,
        [
            "it is in `blocked_servers`",
            "it does not answer pings",
            "it is not in `allowed_servers`"
        ]
    );
}

#[test]
fn a_required_label_keeps_others_out() {
    let mut router = router(Rules { label: Some("gpu".into()), ..rules() }, &[("a", 1, 1)]);
    let labelled = Card { labels: vec!["eu".into(), "gpu".into()], ..card("b", 1) };
    router.listed(vec![card("a", 1), labelled]);
    assert_eq!(in_use(&router, START), "b");
}

#[test]
fn a_worker_that_cannot_run_one_op_still_runs_the_others() {
    let mut router = router(rules(), &[("a", 1, 1)]);
    router.unfit(&id("a"), 0, "its code differs".into());
    assert_eq!(router.choose(0, 1, START), Choice::Nobody);
    assert_eq!(router.choose(1, 1, START), Choice::Worker(id("a")));
}

#[test]
fn redeliveries_wait_0_1_2_4_up_to_60_seconds() {
    let waits: Vec<_> = (1..=9).map(|n| rules().redelivery_wait(n).unwrap().as_secs()).collect();
    assert_eq!(waits, [0, 1, 2, 4, 8, 16, 32, 60, 60]);
    assert_eq!(rules().redelivery_wait(u32::MAX), Some(secs(60)));
}

#[test]
fn n_retries_are_n_plus_one_tries() {
    let wait = |max, losses| Rules { max_retries: Some(max), ..rules() }.redelivery_wait(losses);
    assert_eq!((wait(0, 1), wait(2, 2), wait(2, 3)), (None, Some(secs(1)), None));
}

#[test]
fn bans_double_until_a_success() {
    let mut router = router(rules(), &[("a", 1, 1), ("b", 1, 9)]);
    let mut now = START;
    for length in [15, 30, 60].map(secs) {
        assert_eq!(router.silent(&id("a"), now), Some(length));
        assert_eq!(router.silent(&id("a"), now + secs(1)), None, "a failure during a ban");
        assert_eq!(in_use(&router, now + length - ms(1)), "b");
        now += length;
        assert_eq!(in_use(&router, now), "ab");
    }
    router.answered(&id("a"));
    assert_eq!(router.silent(&id("a"), now), Some(secs(15)));
}

#[test]
fn a_ban_timeout_of_zero_turns_bans_off() {
    let rules = Rules { ban_timeout: Duration::ZERO, ..rules() };
    let mut router = router(rules, &[("a", 1, 1), ("b", 1, 9)]);
    assert_eq!(router.silent(&id("a"), START), None);
    assert_eq!(in_use(&router, START), "ab");
}

#[test]
fn bans_yield_when_no_other_worker_is_left() {
    let mut router = router(rules(), &[("a", 1, 1), ("b", 1, 9)]);
    router.silent(&id("b"), START);
    router.silent(&id("a"), secs(1));
    assert_eq!(in_use(&router, secs(2)), "b");
}

#[test]
fn a_restarted_worker_starts_with_a_clean_record() {
    let mut router = router(rules(), &[("a", 1, 1), ("b", 1, 9)]);
    router.silent(&id("a"), START);
    router.draining(&id("a"));
    router.listed(vec![card("a", 1), card("b", 1)]);
    assert_eq!(in_use(&router, START), "b");
    router.listed(vec![Card { started: 2, ..card("a", 1) }, card("b", 1)]);
    assert_eq!(in_use(&router, START).len(), 2);
}

#[test]
fn the_estimate_is_a_moving_average_that_a_failure_resets() {
    let samples = [Some(ms(100)), Some(ms(200)), None, Some(ms(300))];
    let step = |estimate: &mut Distance, sample| {
        *estimate = estimate.after(sample);
        Some(*estimate)
    };
    let estimates: Vec<_> = samples.into_iter().scan(Distance::Unknown, step).collect();
    let finite = |milliseconds| Distance::Finite(ms(milliseconds));
    assert_eq!(estimates, [finite(100), finite(120), Distance::Infinite, finite(300)]);
}

#[test]
fn each_refresh_pings_the_three_that_waited_longest() {
    let cards: Vec<_> = ["a", "b", "c", "d", "e"].map(|name| card(name, 1)).into();
    let mut router = Router::new(rules());
    router.refreshed(Some(cards.clone()), START);
    assert_eq!(pings(&mut router, START), ["a", "b", "c"]);
    assert_eq!(in_use(&router, START), "de", "those not sampled are used on trust");
    ["a", "b", "c"].iter().for_each(|name| router.pinged(&id(name), Some(ms(5)), secs(1)));
    router.refreshed(Some(cards), secs(60));
    assert_eq!(pings(&mut router, secs(60)), ["a", "d", "e"]);
}

#[test]
fn a_failed_ping_is_repeated_with_backoff() {
    let mut router = router(rules(), &[("a", 1, 1)]);
    router.silent(&id("a"), START);
    router.refreshed(None, START);
    let mut times = Vec::new();
    for _ in 0..4 {
        let now = router.next_deadline(START).unwrap();
        assert_eq!(pings(&mut router, now), ["a"]);
        router.pinged(&id("a"), None, now);
        times.push(now.as_secs());
    }
    assert_eq!(times, [0, 1, 3, 7]);
}

#[test]
fn the_list_is_refreshed_each_period_and_at_once_when_none_is_left() {
    let mut router = router(rules(), &[("a", 1, 1)]);
    assert_eq!(router.next_deadline(START), Some(secs(60)));
    assert!(!router.poll_refresh(secs(59)));
    assert!(router.poll_refresh(secs(60)));
    assert!(!router.poll_refresh(secs(60)), "one question at a time");
    router.refreshed(Some(vec![]), secs(60));
    assert!(!router.poll_refresh(secs(70)));
    assert_eq!(router.choose(0, 1, secs(70)), Choice::Nobody);
    assert!(router.poll_refresh(secs(70)));
}

#[test]
fn a_limit_keeps_the_nearest_workers() {
    let mut router = router(rules(), &[("a", 1, 30), ("b", 1, 10), ("c", 1, 20)]);
    router.set_limit(Some(2));
    assert_eq!(fill(&mut router, 1, START), "bc");
    router.set_limit(Some(3));
    assert_eq!(fill(&mut router, 1, START), "a");
}
