//! Delivery in virtual time, with the workers' answers written by hand.

use std::iter;

use super::*;
use crate::temporal::ClientConfig;
use crate::temporal::message_faults::KindFaults;
use crate::temporal::names::Card;
use crate::temporal::route::Rules;
use crate::temporal::wire::{Answer, Ending, Reply};

const START: Duration = Duration::ZERO;
const SENDER: Sender = Sender { node: 0, op: 0, punctual: false };

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn card(name: &str, slots: u32) -> Card {
    Card { name: name.into(), slots, labels: vec![], started: 1 }
}

fn id(name: &str) -> WorkerId {
    card(name, 1).id()
}

fn dispatcher(workers: &[&str], slots: u32, max_retries: Option<u32>) -> Dispatcher {
    let mut router = Router::new(Rules { max_retries, ..Rules::of(&ClientConfig::default()) });
    router.listed(workers.iter().map(|name| card(name, slots)).collect());
    Dispatcher::new(router, WireFaults::default(), secs(30))
}

impl Dispatcher {
    fn post(&mut self, sender: Sender, work: Work, now: Duration) -> Ticket {
        let ticket = self.hold(sender, work);
        self.release(ticket, now);
        ticket
    }
}

fn item(index: usize) -> Work {
    Work::Attempt(Order {
        item: Some(index),
        number: 1,
        limit: secs(9),
        elements: Vec::new(),
        stream: None,
        injection: None,
        takes_lease: false,
        identity: None,
        is_journalled: false,
    })
}

fn done(took: Duration) -> Reply {
    let (ending, shown) = (Ending::TimedOut, Vec::new());
    Reply::Done(Done::Attempted {
        spent: None,
        took,
        ending,
        has_read: false,
        shown,
        uses: Vec::new(),
    })
}

fn answer(replies: impl IntoIterator<Item = (Ticket, Reply)>) -> Answer {
    Answer { replies: replies.into_iter().collect(), ..Answer::default() }
}

fn batches(dispatcher: &mut Dispatcher, now: Duration) -> Vec<(String, Vec<Ticket>)> {
    dispatcher.route(now);
    let tickets = |batch: &Batch| batch.jobs.iter().map(|job| job.ticket).collect();
    iter::from_fn(|| dispatcher.poll_batch(0))
        .map(|batch| (batch.worker.to_string(), tickets(&batch)))
        .collect()
}

#[test]
fn a_slow_item_does_not_hold_back_its_batch() {
    let mut dispatcher = dispatcher(&["a"], 3, None);
    (0..3).for_each(|index| _ = dispatcher.post(SENDER, item(index), START));
    let first = dispatcher.poll_batch(0).unwrap();
    assert_eq!((first.items, first.needs_arguments), (vec![0, 1, 2], true));

    dispatcher.answered(&id("a"), &[0, 1, 2], answer([(1, done(secs(1)))]), secs(1));
    assert!(matches!(dispatcher.poll_arrival(), Some((1, Arrival::Done(..)))));
    dispatcher.post(SENDER, item(3), secs(1));
    let second = dispatcher.poll_batch(0).unwrap();
    let sent: Vec<_> = second.jobs.iter().map(|job| (job.ticket, job.work.is_some())).collect();
    assert_eq!((sent, second.needs_arguments), (vec![(0, false), (2, false), (3, true)], false));
}

#[test]
fn only_quick_items_without_a_rate_limit_queue_on_a_worker() {
    let held = |took, punctual| {
        let (mut dispatcher, sender) = (dispatcher(&["a"], 1, None), Sender { punctual, ..SENDER });
        dispatcher.post(sender, item(0), START);
        dispatcher.answered(&id("a"), &[0], answer([(0, done(took))]), START);
        while dispatcher.has_room(START) {
            dispatcher.post(sender, item(1), START);
        }
        dispatcher.poll_batch(0).unwrap().jobs.len()
    };
    let quick = Duration::from_millis(100);
    assert_eq!((held(quick, false), held(quick, true), held(secs(5), false)), (5, 1, 1));
}

#[test]
fn a_lost_job_goes_to_another_worker_and_the_first_is_told_to_forget_it() {
    let mut dispatcher = dispatcher(&["a", "b"], 1, None);
    dispatcher.post(SENDER, item(0), START);
    assert_eq!(batches(&mut dispatcher, START), [("a".into(), vec![0])]);
    dispatcher.unanswered(&id("a"), &[0], "silence", secs(10));
    assert_eq!(batches(&mut dispatcher, secs(10)), [("b".into(), vec![0])]);
    let (worker, stops) = dispatcher.poll_stops().unwrap();
    assert_eq!((worker, stops.forget), (id("a"), vec![0]));
    assert_eq!(
        dispatcher.tallies()[0],
        WorkerReport { lost: 1, bans: 1, ..WorkerReport::new("a") }
    );

    dispatcher.answered(&id("a"), &[0], answer([(0, done(START))]), secs(11));
    assert!(dispatcher.poll_arrival().is_none(), "a late answer of the first counts for nothing");
}

#[test]
fn redeliveries_back_off_and_end_at_max_retries() {
    let mut dispatcher = dispatcher(&["a"], 1, Some(3));
    dispatcher.post(SENDER, item(0), START);
    let mut sent = Vec::new();
    for now in (0..20).map(secs) {
        while !batches(&mut dispatcher, now).is_empty() {
            sent.push(now.as_secs());
            dispatcher.unanswered(&id("a"), &[0], "silence", now);
        }
    }
    assert_eq!(sent, [0, 0, 1, 3]);
    let Some((0, Arrival::Undeliverable(why))) = dispatcher.poll_arrival() else { panic!() };
    assert!(why.contains("lost 4 times") && why.contains("`max_retries`"), "{why}");
}

#[test]
fn an_interrupted_job_is_never_delivered_again() {
    let mut dispatcher = dispatcher(&["a", "b"], 1, None);
    dispatcher.post(SENDER, item(0), START);
    batches(&mut dispatcher, START);
    dispatcher.interrupt(0);
    dispatcher.unanswered(&id("a"), &[0], "silence", secs(10));
    assert!(matches!(dispatcher.poll_arrival(), Some((0, Arrival::Interrupted))));
    assert_eq!(batches(&mut dispatcher, secs(99)), []);
}

#[test]
fn a_job_without_a_worker_fails_after_the_startup_timeout() {
    let mut dispatcher = dispatcher(&["a"], 1, Some(0));
    dispatcher.post(SENDER, item(0), START);
    batches(&mut dispatcher, START);
    dispatcher.answered(&id("a"), &[0], answer([(0, Reply::Draining)]), secs(1));
    for now in [1, 30] {
        assert_eq!(batches(&mut dispatcher, secs(now)), []);
        assert!(dispatcher.poll_arrival().is_none(), "being turned away is no loss");
    }
    dispatcher.route(secs(31));
    let Some((0, Arrival::Undeliverable(why))) = dispatcher.poll_arrival() else { panic!() };
    assert_eq!(why, "no eligible worker for 30s; `a`: it is shutting down");
}

#[test]
fn injected_failures_are_counted_per_message_and_worker() {
    let mut dispatcher = dispatcher(&["a"], 1, None);
    dispatcher.faults.dispatch = KindFaults { failures: 2, ..KindFaults::default() };
    dispatcher.faults.result = KindFaults { failures: 1, ..KindFaults::default() };
    dispatcher.post(SENDER, item(0), START);
    assert_eq!(batches(&mut dispatcher, START), [], "nothing is sent");
    for now in [1, 3].map(secs) {
        assert!(dispatcher.poll_arrival().is_none());
        assert_eq!(batches(&mut dispatcher, now), [("a".into(), vec![0])]);
        dispatcher.answered(&id("a"), &[0], answer([(0, done(START))]), now);
    }
    assert!(matches!(dispatcher.poll_arrival(), Some((0, Arrival::Done(..)))));
    assert_eq!(dispatcher.tallies()[0].lost, 3);
}

#[test]
fn a_fresh_history_asks_the_same_worker_again() {
    let mut dispatcher = dispatcher(&["a", "b"], 1, None);
    dispatcher.post(SENDER, item(0), START);
    let before = batches(&mut dispatcher, START);
    let mut moved: Dispatcher =
        serde_json::from_str(&serde_json::to_string(&dispatcher).unwrap()).unwrap();
    moved.abandon_requests(START);
    assert_eq!(batches(&mut moved, START), before);
}

#[test]
fn a_job_is_lost_only_when_its_worker_misses_two_requests_in_a_row() {
    let mut dispatcher = dispatcher(&["a", "b"], 1, Some(0));
    dispatcher.post(SENDER, item(0), START);
    for now in [10, 20].map(secs) {
        batches(&mut dispatcher, now);
        dispatcher.timed_out(&id("a"), &[0], "silence", now);
        let again = dispatcher.poll_batch(0).unwrap();
        assert_eq!((again.worker, again.is_urgent), (id("a"), true));
        dispatcher.answered(&id("a"), &[0], answer([]), now);
    }
    for now in [30, 40].map(secs) {
        assert!(dispatcher.poll_arrival().is_none());
        batches(&mut dispatcher, now);
        dispatcher.timed_out(&id("a"), &[0], "silence", now);
    }
    assert!(matches!(dispatcher.poll_arrival(), Some((0, Arrival::Undeliverable(_)))));
}

#[test]
fn bulky_replies_are_fetched_a_few_at_a_time() {
    let mut dispatcher = dispatcher(&["a"], 5, None);
    (0..5).for_each(|index| _ = dispatcher.post(SENDER, item(index), START));
    assert!(dispatcher.poll_batch(FIRST_FEW.0).unwrap().allowance <= 10_000);
    let bulky = answer((0..5).map(|ticket| (ticket, Reply::Bulky)));
    dispatcher.answered(&id("a"), &[0, 1, 2, 3, 4], bulky, START);
    assert_eq!(batches(&mut dispatcher, START), [0, 1, 2].map(|job| ("a".into(), vec![job])));

    dispatcher.answered(&id("a"), &[1], answer([(1, done(START))]), START);
    let next = dispatcher.poll_batch(2).unwrap();
    assert_eq!((next.items, next.allowance, next.received), (vec![3], MAX_REPLY, vec![1]));
    assert!(dispatcher.poll_batch(3).is_none());
}

#[test]
fn after_an_interrupt_a_bulky_reply_is_fetched_only_for_a_lease_or_a_journal() {
    for is_known_before in [false, true] {
        let mut dispatcher = dispatcher(&["a"], 3, None);
        for (takes_lease, is_journalled) in [(false, false), (false, true), (true, false)] {
            let Work::Attempt(order) = item(0) else { unreachable!() };
            let order = Order { takes_lease, is_journalled, ..order };
            dispatcher.post(SENDER, Work::Attempt(order), START);
        }
        for is_answer in [is_known_before, !is_known_before] {
            if is_answer {
                let bulky = answer((0..3).map(|ticket| (ticket, Reply::Bulky)));
                dispatcher.answered(&id("a"), &[0, 1, 2], bulky, START);
            } else {
                (0..3).for_each(|ticket| dispatcher.interrupt(ticket));
            }
        }
        assert!(matches!(dispatcher.poll_arrival(), Some((0, Arrival::Interrupted))));
        assert!(dispatcher.poll_arrival().is_none());
        dispatcher.note_full_history();
        assert!(matches!(dispatcher.poll_arrival(), Some((1, Arrival::Interrupted))));
        assert_eq!(batches(&mut dispatcher, START), [("a".into(), vec![2])]);
    }
}
