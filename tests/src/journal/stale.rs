//! Results that look reusable and are not.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use opweave::{Context, Controller, FaultPlan, NodeState, Workflow, op};

use super::{Desk, reason};

/// Makes an op give something else each time.
#[derive(Default)]
struct Counter(AtomicU32);

impl Counter {
    fn next(&self) -> u32 {
        self.0.fetch_add(1, SeqCst) + 1
    }
}

async fn restarted(workflow: Workflow, failing: &str) -> opweave::Run {
    let controller = Controller::new(workflow.faults(FaultPlan::new().fail(failing, 1)));
    controller.max_failures(1).backoff(Duration::ZERO, Duration::ZERO).run().await.unwrap()
}

#[op]
async fn rent(#[resource] counter: &Counter) -> u32 {
    counter.next()
}

#[op(deps = [rent])]
async fn furnish(rent: u32) -> u32 {
    rent
}

#[op(deps = [rent, furnish])]
async fn live_in(rent: u32, furnish: u32) -> (u32, u32) {
    (rent, furnish)
}

#[op(deps = [rent, live_in], always)]
async fn vacate(_rent: u32) {}

#[tokio::test]
async fn a_released_lease_is_acquired_anew_with_all_that_was_made_from_it() {
    let (desk, workflow) = (Desk::new(), || Workflow::of::<live_in>().resource(Counter::default()));
    for workflow in [workflow(), desk.set_up(workflow())] {
        assert_eq!(restarted(workflow, "live_in").await.output::<live_in>().unwrap(), &(2, 2));
    }
    let workflow = workflow();
    desk.fail_at("live_in", workflow.clone()).await;
    let (report, _) = desk.resume(workflow.clone()).await;
    assert_eq!(report.output::<live_in>().unwrap(), &(2, 2));
    assert_eq!(reason(&report, "rent"), "a cleanup has released its output");
    assert!(workflow.repeated_on_resume().unwrap().iter().any(|repeat| repeat.id() == "rent"));

    let (again, _) = desk.run(workflow.resume(report.run_id())).await;
    assert_eq!(again.node("rent").unwrap().attempts(), 0, "nothing unfinished needs it");
}

#[op]
async fn is_due(#[resource] counter: &Counter) -> bool {
    counter.next() > 1
}

#[op(when = is_due)]
async fn remind() {}

#[op]
async fn unrelated() {}

#[op(deps = [is_due, unrelated], always)]
async fn note_down(_is_due: bool) {}

#[tokio::test]
async fn a_skipped_node_does_not_come_back_as_succeeded() {
    let workflow = Workflow::of::<(remind, unrelated)>().resource(Counter::default());
    let run = restarted(workflow, "unrelated").await;
    assert_eq!(run.report().node("remind").unwrap().state(), NodeState::Skipped);
}

#[op]
async fn never() -> bool {
    false
}

#[op]
async fn sounding() {}

#[op(deps = [sounding], when = never)]
async fn detour() -> u32 {
    1
}

#[op]
async fn footing() -> u32 {
    5
}

#[op(deps = [footing, detour])]
async fn arrival(footing: Option<&u32>, detour: Option<&u32>) -> u32 {
    footing.unwrap_or(&0) + detour.unwrap_or(&0)
}

#[tokio::test]
async fn a_restart_of_a_resumed_run_loses_no_input() {
    let desk = Desk::new();
    desk.fail_at("sounding", Workflow::of::<arrival>()).await;
    let run = restarted(desk.set_up(Workflow::of::<arrival>().resume_latest()), "sounding").await;
    assert_eq!(run.output::<arrival>().unwrap(), &5);
}

#[op]
async fn set_rate(#[resource] counter: &Counter, #[context] cx: &Context) -> u32 {
    cx.set("rate", counter.next());
    100
}

#[op(deps = [set_rate], cache)]
async fn priced(set_rate: u32, #[context] cx: &Context) -> u32 {
    set_rate + *cx.get::<u32>("rate").unwrap()
}

#[op(cache)]
async fn own_name(#[context] cx: &Context) -> String {
    cx.node_id().to_owned()
}

#[op(cache)]
async fn own_run(#[context] cx: &Context) -> String {
    cx.run_id().to_owned()
}

#[tokio::test]
async fn the_cache_minds_what_an_op_got_from_its_context() {
    let yaml = "pipeline: [{name: set_rate}, {name: priced}, {name: own_run},
        {name: users, op: own_name}, {name: orders, op: own_name}]";
    let (desk, workflow) =
        (Desk::new(), Workflow::from_yaml(yaml).unwrap().resource(Counter::default()));
    desk.run(workflow.clone()).await;
    let (report, _) = desk.run(workflow).await;
    let text = |node| report.output_of::<String>(node).unwrap().as_str();
    assert_eq!(
        [text("users"), text("orders"), text("own_run")],
        ["users", "orders", report.run_id()]
    );
    assert_eq!(report.output::<priced>().unwrap(), &102);
}

macro_rules! region {
    ($name:ident) => {
        mod $name {
            const HOST: &str = stringify!($name);

            #[opweave::op(cache)]
            pub(super) async fn regional() -> String {
                HOST.to_owned()
            }
        }
    };
}

region!(east);
region!(west);

#[tokio::test]
async fn namesakes_do_not_share_the_cache() {
    let desk = Desk::new();
    desk.run(Workflow::of::<east::regional>()).await;
    let (report, _) = desk.run(Workflow::of::<west::regional>()).await;
    assert_eq!(report.output::<west::regional>().unwrap(), "west");
}

#[op]
async fn pair() -> Vec<u8> {
    vec![1, 2]
}

#[op(deps = [pair], each = pair, concurrency = 1)]
async fn scaled(pair: u8, #[params] factor: &u8) -> u8 {
    pair * factor
}

#[op(deps = [scaled])]
async fn after_scaled(scaled: &[u8]) -> Vec<u8> {
    scaled.to_vec()
}

#[tokio::test]
async fn the_items_of_a_recipe_that_cannot_be_read_pass_for_no_other() {
    let (desk, by) =
        (Desk::new(), |factor| Workflow::of::<after_scaled>().params::<scaled>(factor));
    desk.fail_at("after_scaled", by(1)).await;
    desk.sql().execute("UPDATE nodes SET recipe = x'ff' WHERE name = 'scaled'", []).unwrap();
    desk.fail_at("scaled", by(10).resume_latest()).await;
    assert_eq!(desk.resume(by(10)).await.0.output::<after_scaled>().unwrap(), &[10, 20]);
}
