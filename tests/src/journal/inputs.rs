//! What else a result depends on, and that it outlives the results of other recipes.
#![expect(clippy::ptr_arg, reason = "params and resources are found by their own type")]

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use indexmap::IndexMap;
use opweave::{Workflow, op};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::{Calls, Desk, reason};

struct Service(&'static str);

/// Has no encoding.
struct Client;

#[op]
async fn client() -> Client {
    Client
}

#[op]
async fn prompts() -> Vec<String> {
    vec!["same".to_owned(); 4]
}

#[op(deps = [prompts], each = prompts, cache, concurrency = 1, uses = [service.0])]
async fn sampled(#[resource] service: &Service, #[resource] next: &AtomicU32) -> String {
    format!("{}{}", service.0, next.fetch_add(1, SeqCst))
}

#[tokio::test]
async fn equal_elements_keep_their_own_answers_from_the_service_in_use() {
    let desk = Desk::new();
    let workflow = Workflow::of::<sampled>().resource(AtomicU32::new(0));
    for (service, expected) in
        [("s", "s0 s1 s2 s3"), ("s", "s0 s1 s2 s3"), ("p", "p4 p5 p6 p7"), ("s", "s0 s1 s2 s3")]
    {
        let (report, _) = desk.run(workflow.clone().resource(Service(service))).await;
        assert_eq!(report.output::<sampled>().unwrap().join(" "), expected);
    }
}

#[op(deps = [client], uses = [service.0])]
async fn asked(
    _client: &Client,
    #[resource] service: &Service,
    #[resource] calls: &Calls,
) -> String {
    calls.note("asked");
    service.0.to_owned()
}

#[tokio::test]
async fn a_resume_minds_uses_without_making_unstored_inputs_again() {
    let (desk, workflow) = (Desk::new(), |at| Workflow::of::<asked>().resource(Service(at)));
    let id = desk.run(workflow("staging")).await.0.run_id().to_owned();
    assert_eq!(desk.run(workflow("staging").resume(&id)).await.1, "");
    assert_eq!(desk.run(workflow("live").resume(&id)).await.0.output::<asked>().unwrap(), "live");
}

#[test]
fn a_cache_with_a_resource_needs_uses() {
    #[op(cache)]
    async fn unsaid(#[resource] _service: &Service) {}

    let error = Workflow::of::<unsaid>().resource(Service("")).check().unwrap_err().to_string();
    assert!(
        error.contains("`unsaid` cannot be cached, because it has a `#[resource]` and no `uses`"),
        "{error}"
    );
}

/// Its source shows the `Mutex` to nobody.
macro_rules! hidden {
    () => { IndexMap<u8, Mutex<Vec<u32>>> };
}

#[derive(Serialize, Deserialize)]
struct Tally {
    #[serde(skip)]
    count: u32,
}

#[op]
async fn shelves() -> hidden!() {
    [(0, Mutex::default())].into()
}

#[op(deps = [shelves])]
async fn stocked(shelves: &hidden!()) {
    shelves[0].lock().unwrap().extend([20, 21]);
}

#[op]
async fn tallied() -> Tally {
    Tally { count: 1 }
}

#[op(deps = [shelves, stocked, tallied])]
async fn inventory(shelves: &hidden!(), tallied: &Tally) -> u32 {
    shelves[0].lock().unwrap().iter().sum::<u32>() + tallied.count
}

#[tokio::test]
async fn what_serde_would_not_give_back_is_made_again_with_all_that_changed_it() {
    let desk = Desk::new();
    desk.fail_at("inventory", Workflow::of::<inventory>()).await;
    let (report, _) = desk.resume(Workflow::of::<inventory>()).await;
    assert_eq!(report.output::<inventory>().unwrap(), &42);
    assert!(reason(&report, "shelves").contains("can change behind `&`"));
    assert!(
        reason(&report, "tallied").ends_with("the field `count` of `Tally` is skipped by serde")
    );
}

#[op(store = true)]
async fn vouched(#[resource] calls: &Calls) -> Mutex<Tally> {
    calls.note("vouched");
    Mutex::new(Tally { count: 0 })
}

#[tokio::test]
async fn store_true_vouches_for_an_output() {
    let desk = Desk::new();
    let (report, _) = desk.run(Workflow::of::<vouched>()).await;
    assert_eq!(desk.run(Workflow::of::<vouched>().resume(report.run_id())).await.1, "");
}

/// Writes itself as `serde_json`'s map does.
#[derive(Deserialize)]
#[serde(transparent)]
struct Columns(IndexMap<char, u8>);

impl Serialize for Columns {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.len()))?;
        self.0.iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        map.end()
    }
}

#[op]
async fn tables(#[params] order: &String) -> Vec<Columns> {
    vec![Columns(order.chars().map(|name| (name, 0)).collect())]
}

#[op(deps = [tables], each = tables, cache)]
async fn headers(tables: &Columns) -> String {
    tables.0.keys().collect()
}

#[tokio::test]
async fn a_map_in_another_order_is_another_input() {
    let desk = Desk::new();
    for order in ["ab", "ba"] {
        let (report, _) = desk.run(Workflow::of::<headers>().params::<tables>(order.into())).await;
        assert_eq!(report.output::<headers>().unwrap(), &[order]);
    }
}

macro_rules! build {
    ($module:ident, $($body:tt)*) => {
        mod $module {
            use super::*;

            #[op(deps = [prompts], each = prompts)]
            pub(super) async fn paid(#[params] _rate: &u8, #[resource] calls: &Calls) -> u8 {
                calls.note("paid");
                $($body)*
            }

            #[op(deps = [paid])]
            pub(super) async fn summed(paid: &[u8], #[resource] calls: &Calls) -> u8 {
                calls.note("summed");
                paid.iter().sum()
            }
        }
    };
}

build!(before, 2);
build!(after, 1 + 1);

#[tokio::test]
async fn a_resume_with_the_wrong_params_destroys_nothing() {
    let (desk, at) =
        (Desk::new(), |rate| Workflow::of::<before::summed>().params::<before::paid>(rate));
    desk.fail_at("summed", at(1)).await;
    let id = desk.resume(at(2)).await.0.run_id().to_owned();
    assert_eq!(desk.run(at(1).resume(&id)).await.1, "");
    assert_eq!(desk.run(at(2).resume(&id)).await.1, "");
}

#[tokio::test]
async fn changed_code_is_announced_and_can_be_accepted() {
    let start = async || {
        let desk = Desk::new();
        let id = desk.run(Workflow::of::<before::paid>()).await.0.run_id().to_owned();
        (desk, id)
    };
    let (desk, id) = start().await;
    let (calls, said) = desk.listen(Workflow::of::<after::paid>().resume(id)).await;
    assert_eq!(calls, "paid paid paid paid");
    assert!(said.contains("`paid` redoes 4 stored items, because its code changed"), "{said}");

    let (desk, id) = start().await;
    let (new, old) =
        (Workflow::of::<after::paid>().resume(&id), Workflow::of::<before::paid>().resume(&id));
    for workflow in [new.clone().reuse(["paid"]), new, old] {
        assert_eq!(desk.listen(workflow).await, (String::new(), String::new()));
    }
}
