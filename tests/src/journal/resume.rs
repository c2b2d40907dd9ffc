//! What a resume reuses when nothing has changed.

use std::time::Duration;

use opweave::journal::Journal;
use opweave::{Context, Controller, Failure, FaultPlan, Items, Origin, Workflow, op};

use super::{Calls, Desk, reason};

/// An op that notes its name.
macro_rules! noting {
    (#[$op:meta] $name:ident($($parameter:ident: $type:ty),*) -> $output:ty = $value:expr) => {
        #[$op]
        async fn $name($($parameter: $type,)* #[resource] calls: &Calls) -> $output {
            calls.note(stringify!($name));
            $value
        }
    };
}

/// Has no encoding.
struct Handle(u32);

noting!(#[op()] source() -> u32 = 20);
noting!(#[op(deps = [source])] middle(source: u32) -> u32 = source + 1);
noting!(#[op(deps = [middle])] sink(middle: u32) -> u32 = middle * 2);

#[tokio::test]
async fn only_unfinished_work_runs_and_the_id_stays() {
    let desk = Desk::new();
    desk.fail_at("sink", Workflow::of::<sink>()).await;
    let (report, calls) = desk.resume(Workflow::of::<sink>()).await;
    assert_eq!((calls.as_str(), report.output::<sink>().unwrap()), ("sink", &42));
    assert_eq!(report.node("middle").unwrap().origin(), Some(Origin::Reused));

    let (again, calls) =
        desk.run(Workflow::of::<sink>().keep::<source>().resume(report.run_id())).await;
    assert_eq!((calls.as_str(), again.run_id()), ("", report.run_id()));
    assert_eq!((again.output::<source>().unwrap(), again.output::<sink>().unwrap()), (&20, &42));

    assert_eq!(desk.run(Workflow::of::<sink>()).await.1, "middle sink source", "a new run");
}

#[tokio::test]
async fn a_provided_value_is_an_input_like_any_other() {
    let desk = Desk::new();
    let given = |value| Workflow::of::<sink>().provide::<source>(value);
    desk.fail_at("sink", given(1)).await;
    let (report, calls) = desk.resume(given(1)).await;
    assert_eq!(calls, "sink");
    let (report, calls) = desk.run(given(2).resume(report.run_id())).await;
    assert_eq!(
        (calls.as_str(), &*reason(&report, "middle")),
        ("middle sink", "its input `source` changed")
    );
}

noting!(#[op()] connect() -> Handle = Handle(7));
noting!(#[op(deps = [connect])] query(connect: &Handle) -> u32 = connect.0);
noting!(#[op(deps = [query])] show(query: u32) -> String = query.to_string());
noting!(#[op(deps = [connect, query])] write_back(connect: &Handle, query: u32) -> u32 = connect.0 + query);

#[tokio::test]
async fn an_unstored_node_runs_only_if_something_needs_it() {
    let desk = Desk::new();
    desk.fail_at("show", Workflow::of::<show>()).await;
    assert_eq!(desk.resume(Workflow::of::<show>()).await.1, "show");

    desk.fail_at("write_back", Workflow::of::<write_back>()).await;
    let (report, calls) = desk.resume(Workflow::of::<write_back>()).await;
    assert_eq!(calls, "connect query write_back");
    assert_eq!(
        reason(&report, "connect"),
        "its output type `Handle` lacks `Serialize` or `Deserialize`"
    );
    assert_eq!(reason(&report, "query"), "its dep `connect` ran again");
}

#[tokio::test]
async fn a_damaged_value_brings_back_the_unstored_node_before_it() {
    let desk = Desk::new();
    desk.fail_at("show", Workflow::of::<show>()).await;
    desk.sql().execute("UPDATE results SET value = x'01ff' WHERE value NOT NULL", []).unwrap();
    let (report, calls) = desk.resume(Workflow::of::<show>()).await;
    assert_eq!(
        (calls.as_str(), report.output::<show>().unwrap().as_str()),
        ("connect query show", "7")
    );
}

noting!(#[op(store = false)] secret() -> String = "open sesame".to_owned());
noting!(#[op(deps = [secret])] by_value(secret: &str) -> usize = secret.len());
noting!(#[op(deps = [secret])] by_order() -> u32 = 1);
noting!(#[op(deps = [secret, by_value, by_order])] unlock(secret: &str) -> usize = secret.len());

#[tokio::test]
async fn after_an_unstored_node_values_are_compared_and_effects_are_not() {
    let desk = Desk::new();
    desk.fail_at("unlock", Workflow::of::<unlock>()).await;
    assert_eq!(desk.resume(Workflow::of::<unlock>()).await.1, "by_order secret unlock");
    let file = std::fs::read(desk.path()).unwrap();
    assert!(!file.windows(6).any(|bytes| bytes == b"sesame"));
}

#[test]
fn the_workflow_says_what_a_resume_would_repeat() {
    let workflow = Workflow::of::<(show, unlock)>().resource(Calls::default());
    let repeats = workflow.repeated_on_resume().unwrap();
    let mut lines: Vec<_> = repeats.iter().map(ToString::to_string).collect();
    lines.sort();
    assert_eq!(
        lines,
        [
            "`by_order` if `secret` is repeated, because it runs after that",
            "`connect` if a node that runs needs it, because its output type `Handle` lacks `Serialize` or `Deserialize`",
            "`query` if `connect` is repeated, because that output has no encoding",
            "`secret` if a node that runs needs it, because it has `store = false`",
            "`unlock` if `by_order` is repeated, because it runs after that",
        ]
    );
}

noting!(#[op()] engine() -> Handle = Handle(3));
noting!(#[op()] is_big() -> bool = false);
noting!(#[op(deps = [engine], when = is_big)] big_way(engine: &Handle) -> u32 = engine.0 * 100);
noting!(#[op(deps = [engine], unless = is_big)] small_way(engine: &Handle) -> u32 = engine.0);
noting!(#[op(deps = [big_way, small_way])] joined(big_way: Option<&u32>, small_way: Option<&u32>) -> u32 = *big_way.or(small_way).unwrap());
noting!(#[op(deps = [joined])] announce(joined: u32) -> u32 = joined);
noting!(#[op(deps = [engine, announce], always)] tidy() -> () = ());

#[tokio::test]
async fn a_branch_not_taken_and_a_cleanup_need_nothing_again() {
    let desk = Desk::new();
    desk.fail_at("announce", Workflow::of::<announce>()).await;
    let (report, calls) = desk.resume(Workflow::of::<announce>()).await;
    assert_eq!((calls.as_str(), report.output::<announce>().unwrap()), ("announce tidy", &3));
    assert_eq!(reason(&report, "tidy"), "it is `always`");
}

noting!(#[op(deps = [source])] lenient(source: Result<&u32, &Failure>) -> u32 = source.map_or(0, |n| *n));

#[tokio::test]
async fn a_node_that_saw_a_failure_is_not_reused() {
    let desk = Desk::new();
    desk.fail_at("source", Workflow::of::<lenient>()).await;
    assert_eq!(desk.resume(Workflow::of::<lenient>()).await.0.output::<lenient>().unwrap(), &20);
}

#[op]
async fn digits() -> Vec<u32> {
    vec![1, 2, 2, 3]
}

#[op(deps = [digits], each = digits)]
async fn tally(digits: u32, #[context] cx: &Context) {
    cx.update("sum", |sum: Option<&u32>| sum.unwrap_or(&0) + digits);
}

#[op(deps = [tally])]
async fn total(#[context] cx: &Context) -> u32 {
    *cx.get("sum").unwrap()
}

#[tokio::test]
async fn what_wrote_to_the_map_runs_again() {
    let desk = Desk::new();
    desk.fail_at("total", Workflow::of::<total>()).await;
    let (report, _) = desk.resume(Workflow::of::<total>()).await;
    assert_eq!(report.output::<total>().unwrap(), &8);
    assert_eq!(reason(&report, "tally"), "it wrote to the context's map");
}

/// The position of the item that fails.
struct Broken(usize);

#[op(deps = [digits], each = digits, max_failed_items = 1)]
async fn tolerant(
    digits: u32,
    #[resource] broken: &Broken,
    #[resource] calls: &Calls,
    #[context] cx: &Context,
) -> anyhow::Result<u32> {
    calls.note(cx.item().unwrap());
    anyhow::ensure!(cx.item() != Some(broken.0), "broken");
    Ok(digits * 10)
}

#[op(deps = [tolerant], each = tolerant)]
async fn onward(tolerant: u32, #[resource] calls: &Calls) -> u32 {
    calls.note(tolerant);
    tolerant + 1
}

noting!(#[op(deps = [onward])] added(onward: &Items<u32>) -> u32 = onward.ok().sum());

#[tokio::test]
async fn failed_items_are_tried_again_and_only_they() {
    let desk = Desk::new();
    let (first, _) = desk.run(Workflow::of::<added>().resource(Broken(2))).await;
    assert_eq!(first.output::<added>().unwrap(), &63);
    let broken = Workflow::of::<added>().resource(Broken(2)).resume(first.run_id());
    assert_eq!(reason(&desk.run(broken).await.0, "onward"), "none", "none of its items ran");
    let mended = Workflow::of::<added>().resource(Broken(9)).resume(first.run_id());
    let (report, calls) = desk.run(mended.clone()).await;
    assert_eq!((calls.as_str(), report.output::<added>().unwrap()), ("2 20 added", &84));
    assert_eq!(report.node("tolerant").unwrap().items().unwrap().reused, 3);
    assert_eq!(reason(&report, "tolerant"), "some of its items had failed");
    assert_eq!(desk.run(mended).await.1, "");
}

#[tokio::test]
async fn a_restart_keeps_what_the_journal_cannot() {
    let desk = Desk::new();
    let workflow = Workflow::of::<write_back>().faults(FaultPlan::new().fail("write_back", 1));
    let controller = Controller::new(desk.set_up(workflow)).max_failures(1);
    let run = controller.backoff(Duration::ZERO, Duration::ZERO).run().await.unwrap();
    assert_eq!(desk.calls.take(), "connect query write_back");
    let runs = Journal::open(desk.path()).unwrap().runs().unwrap();
    assert_eq!((runs.len(), runs[0].resumes, runs[0].done_count), (1, 1, 3));
    assert_eq!(desk.run(Workflow::of::<write_back>().resume(run.id())).await.1, "");
}

#[tokio::test]
async fn a_dropped_run_can_be_resumed() {
    let desk = Desk::new();
    let slow = FaultPlan::new().delay("sink", Duration::from_secs(3600));
    let handle = desk.set_up(Workflow::of::<sink>()).faults(slow).start();
    let mut events = handle.events();
    while !matches!(events.next().await.unwrap().kind, opweave::EventKind::NodeReady { node, .. } if node == "sink")
    {
    }
    drop(handle);
    desk.calls.take();
    assert_eq!(desk.resume(Workflow::of::<sink>()).await.1, "sink");
}

#[tokio::test(start_paused = true)]
async fn recorded_durations_put_the_longest_node_first() {
    let desk = Desk::new();
    let workflow = || {
        let mut graph = Workflow::builder();
        graph.node("gate", (), async |()| Ok(()));
        for (name, seconds) in [("short", 1), ("medium", 2), ("long", 9)] {
            graph
                .node(name, (), move |()| async move {
                    tokio::time::sleep(Duration::from_secs(seconds)).await;
                    Ok(())
                })
                .after_id("gate");
        }
        graph.build().max_workers(1)
    };
    desk.run(workflow()).await;
    let (report, _) = desk.run(workflow()).await;
    let started = |node| report.node(node).unwrap().started_at().unwrap().as_secs();
    assert_eq!([started("long"), started("medium"), started("short")], [0, 9, 11]);
}
