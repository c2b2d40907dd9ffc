//! Idempotency keys across a resume.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use opweave::{Context, FaultPlan, Workflow, op};

use super::{Calls, Desk};

/// A service that acts once per key, and whose answer for the bill `!` is lost the first time.
#[derive(Clone, Default)]
struct Bank(Arc<Mutex<(BTreeSet<String>, String)>>);

#[op(store = false)]
async fn unpaid(#[resource] bills: &&'static str) -> Vec<char> {
    bills.chars().collect()
}

#[op(deps = [unpaid], each = unpaid, concurrency = 1)]
async fn pay(unpaid: char, #[resource] bank: &Bank, #[context] cx: &Context) -> Result<(), String> {
    let (keys, paid) = &mut *bank.0.lock().unwrap();
    let is_new = keys.insert(cx.idempotency_key());
    paid.extend(is_new.then_some(unpaid));
    if is_new && unpaid == '!' { Err("no answer".into()) } else { Ok(()) }
}

#[tokio::test]
async fn an_item_keeps_its_key_when_the_list_changes() {
    let (desk, bank) = (Desk::new(), Bank::default());
    let bills = |bills: &'static str| Workflow::of::<pay>().resource(bank.clone()).resource(bills);
    assert!(!desk.run(bills("aa!c")).await.0.is_ok());
    desk.resume(bills("c!")).await;
    assert_eq!(bank.0.lock().unwrap().1, "aa!c");
}

#[tokio::test]
async fn the_keys_of_a_run_stay_as_they_are_in_later_releases() {
    let (desk, bank) = (Desk::new(), Bank::default());
    let (report, _) = desk.run(Workflow::of::<pay>().resource(bank.clone()).resource("aa")).await;
    let keys =
        Vec::from_iter(bank.0.lock().unwrap().0.iter().map(|key| key.replace(report.run_id(), "")));
    assert_eq!(
        keys,
        [":pay:8d3f07f34db105fb7029527c547e54f7", ":pay:8d3f07f34db105fb7029527c547e54f8"]
    );
}

#[op(deps = [unpaid], each = unpaid, concurrency = 1)]
async fn pay_up_to(
    #[resource] bank: &Bank,
    #[resource] limit: &usize,
    #[context] cx: &Context,
) -> Result<(), String> {
    let keys = &mut bank.0.lock().unwrap().0;
    if keys.len() == *limit {
        return Err("over the limit".into());
    }
    keys.insert(cx.idempotency_key());
    Ok(())
}

#[tokio::test]
async fn equal_elements_that_move_are_each_sent_under_a_key_of_their_own() {
    let (desk, bank) = (Desk::new(), Bank::default());
    let bills = |bills: &'static str, limit: usize| {
        Workflow::of::<pay_up_to>().resource(bank.clone()).resource(bills).resource(limit)
    };
    assert!(!desk.run(bills("xaa", 2)).await.0.is_ok());
    desk.resume(bills("aa", 9)).await;
    assert_eq!(bank.0.lock().unwrap().0.len(), 3);
}

#[op]
async fn seats() -> Vec<char> {
    vec!['a', 'b']
}

#[op(deps = [seats], each = seats)]
async fn booked(#[context] cx: &Context) -> String {
    cx.idempotency_key()
}

#[op(deps = [booked])]
async fn travel(booked: &[String]) -> usize {
    booked.len()
}

#[op(deps = [booked, travel], each = booked, always)]
async fn unbook(booked: &str, #[resource] calls: &Calls) {
    calls.note(booked);
}

#[tokio::test]
async fn each_taking_of_a_lease_has_its_own_key_and_is_released_once() {
    let (desk, workflow) = (Desk::new(), Workflow::of::<(travel, unbook)>);
    let (_, first) = desk.run(workflow().faults(FaultPlan::new().fail("travel", 1))).await;
    let (report, second) = desk.resume(workflow()).await;
    let keys = BTreeSet::from_iter(first.split(' ').chain(second.split(' ')));
    assert_eq!(keys.len(), 4, "{keys:?}");
    assert_eq!(desk.run(workflow().resume(report.run_id())).await.1, "");
}
