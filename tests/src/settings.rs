//! Params, resources, targets, provided and kept outputs, and what `check` refuses.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use opweave::{ErrorKind, FaultPlan, NodeState, Origin, ProblemKind, Workflow, op};
use serde::{Deserialize, Serialize};

use crate::support::{Log, ids, secs, state};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Window {
    size: u32,
    overlap: u32,
}

impl Default for Window {
    fn default() -> Window {
        Window { size: 10, overlap: 1 }
    }
}

#[op]
fn windowed(#[params] window: &Window) -> Window {
    window.clone()
}

#[tokio::test]
async fn params_come_from_the_default_then_code_then_overrides() {
    let read = async |workflow: Workflow| {
        workflow.run().await.unwrap().output::<windowed>().unwrap().clone()
    };
    let plain = Workflow::of::<windowed>();
    let coded = plain.clone().params::<windowed>(Window { size: 20, overlap: 2 });
    assert_eq!(read(plain.clone()).await, Window::default());
    assert_eq!(read(coded.clone()).await, Window { size: 20, overlap: 2 });
    assert_eq!(read(plain.set_param("windowed.size", "30")).await, Window { size: 30, overlap: 1 });
    assert_eq!(
        read(coded.set_param("windowed.size", "3").set_param("windowed.size", "40")).await,
        Window { size: 40, overlap: 2 }
    );
}

#[test]
fn a_bad_override_names_itself() {
    let refusal = |setting: &str| {
        let (path, value) = setting.split_once('=').unwrap();
        Workflow::of::<windowed>().set_param(path, value).check().unwrap_err().to_string()
    };
    assert!(
        refusal("size=1")
            .starts_with("--set size=1: expected `node.key=value`, and there is no node `size`")
    );
    assert_eq!(
        refusal("windwed.size=1"),
        "--set windwed.size=1: there is no node `windwed`; did you mean `windowed`?"
    );
    assert!(refusal("windowed.sise=1").contains("did you mean `size`?"));
    assert!(
        refusal("windowed.size=big")
            .starts_with("--set windowed.size=big: in the params of `windowed`")
    );
}

#[tokio::test]
async fn params_without_a_default_come_from_an_empty_map_or_are_missed() {
    #[derive(Deserialize)]
    struct Optional {
        limit: Option<u32>,
    }
    #[derive(Deserialize)]
    struct Required {
        path: String,
    }
    #[op]
    fn relaxed(#[params] params: &Optional) -> Option<u32> {
        params.limit
    }
    #[op]
    fn demanding(#[params] params: &Required) -> String {
        params.path.clone()
    }

    assert_eq!(Workflow::of::<relaxed>().run().await.unwrap().output::<relaxed>().unwrap(), &None);
    let error = Workflow::of::<demanding>().run().await.unwrap_err();
    assert!(error.report().is_none());
    assert!(error.to_string().contains(
        "`demanding` needs params of type `Required`, which has no default (missing field `path`)"
    ));
}

struct Client(u32);

#[op]
async fn connected(#[resource] client: &Client) -> u32 {
    client.0
}

#[tokio::test]
async fn a_resource_is_made_once_and_only_if_it_is_needed() {
    let made = Arc::new(AtomicU32::new(0));
    let counter = made.clone();
    let make = async move || Client(counter.fetch_add(1, Ordering::SeqCst) + 40);
    Workflow::of::<windowed>().resource_with(make.clone()).run().await.unwrap();
    assert_eq!(made.load(Ordering::SeqCst), 0);

    let workflow = Workflow::of::<connected>().resource_with(make);
    let (first, second) = tokio::join!(workflow.run(), workflow.run());
    assert_eq!(
        first.unwrap().output::<connected>().unwrap(),
        second.unwrap().output::<connected>().unwrap()
    );
    assert_eq!(made.load(Ordering::SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_fails_or_hangs_ends_the_run_before_it_begins() {
    let workflow = Workflow::of::<connected>();
    let refused = async || Err::<Client, _>(std::io::Error::other("refused"));
    let error = workflow.clone().try_resource_with(refused).run().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string().as_str()),
        (ErrorKind::Setup, "cannot make the resource `Client`: refused")
    );
    assert!(error.downcast_ref::<std::io::Error>().is_some());
    assert!(
        workflow
            .clone()
            .resource_with(refused)
            .check()
            .unwrap_err()
            .to_string()
            .contains("use `try_resource_with`")
    );

    let hanging = workflow.resource_with(std::future::pending::<Client>);
    assert_eq!(
        hanging.clone().deadline(secs(5)).run().await.unwrap_err().kind(),
        ErrorKind::Deadline
    );
    let run = hanging.start();
    tokio::time::sleep(secs(1)).await;
    run.cancel();
    assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn check_lists_all_problems_at_once() {
    #[op(pool = "lm")]
    async fn pooled() {}
    #[op(name = "pooled")]
    async fn namesake() {}

    let workflow =
        Workflow::of::<(pooled, namesake, connected)>().pool("llm", 0).rate_limit("db", 0, secs(1));
    let error =
        workflow.max_workers(0).faults(FaultPlan::new().fail("conected", 1)).check().unwrap_err();
    let kinds: Vec<ProblemKind> = error.problems().iter().map(|problem| problem.kind()).collect();
    use ProblemKind::*;
    assert_eq!(
        kinds,
        [DuplicateName, Setting, Setting, Setting, Setting, Resource, UnknownName],
        "{error}"
    );
    let text = error.to_string();
    assert_eq!(
        text.lines().nth(1).unwrap().matches(file!()).count(),
        3,
        "a duplicate names both places"
    );
    for part in
        ["did you mean `llm`?", "needs a resource of type `Client`", "did you mean `connected`?"]
    {
        assert!(text.contains(part), "{text}");
    }
}

mod leased {
    use super::*;

    #[op]
    pub(super) fn config() {}
    #[op(deps = [config])]
    pub(super) fn lease() -> u32 {
        7
    }
    #[op(deps = [lease])]
    pub(super) fn work(lease: u32) -> u32 {
        lease + 1
    }
    #[op(deps = [lease])]
    pub(super) fn other_work() -> u32 {
        0
    }
    #[op(deps = [lease, work, other_work], always)]
    pub(super) fn give_back(_lease: &u32) {}
    #[op(deps = [give_back], always)]
    pub(super) fn farewell() {}
    #[op(deps = [lease, other_work], always)]
    pub(super) fn tidy_other(_other_work: &u32) {}
}

#[tokio::test]
async fn choosing_targets_keeps_the_cleanups_that_belong_to_them() {
    use leased::*;
    let everything = Workflow::of::<(farewell, tidy_other)>();
    for workflow in [Workflow::of::<work>(), everything.targets(["work"])] {
        let run = workflow.run().await.unwrap();
        assert_eq!(ids(run.report()), ["config", "farewell", "give_back", "lease", "work"]);
        assert_eq!(run.output::<work>().unwrap(), &8);
        assert!(
            run.output::<other_work>()
                .unwrap_err()
                .to_string()
                .contains("was not part of this run")
        );
    }
}

#[tokio::test]
async fn a_provided_op_does_not_run_nor_does_what_only_it_needed() {
    use leased::*;
    for workflow in [Workflow::of::<work>(), Workflow::of::<work>().targets([""; 0])] {
        let run = workflow.provide::<lease>(41).keep::<work>().run().await.unwrap();
        assert_eq!(run.output::<work>().unwrap(), &42);
        assert!(run.report().node("config").is_none());
        let lease = run.report().node("lease").unwrap();
        assert_eq!(
            (lease.state(), lease.attempts(), lease.origin()),
            (NodeState::Succeeded, 0, Some(Origin::Provided))
        );
        assert_eq!(state(run.report(), "give_back"), NodeState::Succeeded);
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_is_dropped_when_its_last_reader_has_settled_unless_it_is_kept() {
    struct Heavy(Log);
    impl Drop for Heavy {
        fn drop(&mut self) {
            self.0.note("dropped");
        }
    }
    #[op]
    async fn heavy(#[resource] log: &Log) -> Heavy {
        Heavy(log.clone())
    }
    #[op(deps = [heavy])]
    async fn reader(_heavy: &Heavy) {
        tokio::time::sleep(secs(1)).await;
    }
    #[op(deps = [heavy, reader])]
    async fn later() {
        tokio::time::sleep(secs(5)).await;
    }

    let log = Log::new();
    let workflow = Workflow::of::<later>().resource(log.clone());
    let run = workflow.run().await.unwrap();
    assert_eq!(log.times("dropped"), [secs(1)]);
    assert!(run.output::<heavy>().err().unwrap().to_string().contains("`keep`"));

    let run = workflow.keep::<heavy>().run().await.unwrap();
    assert!(run.output::<heavy>().is_ok());
    assert_eq!(log.times("dropped").len(), 1);
}

/// Not `Clone`.
#[derive(Debug, PartialEq)]
struct Model(u8);

#[op]
async fn trained() -> Model {
    Model(7)
}

#[tokio::test]
async fn an_output_can_be_taken_out_unless_it_is_shared() {
    let run = Workflow::of::<trained>().run().await.unwrap();
    let error = run.clone().into_output::<trained>().unwrap_err();
    assert!(error.to_string().contains("is shared"), "{error}");
    assert_eq!(*run.report().output_arc::<trained>().unwrap(), Model(7));
    assert_eq!(run.into_output::<trained>().unwrap(), Model(7));
}

#[tokio::test]
async fn only_a_node_that_succeeded_has_an_origin() {
    let origin = async |faults| {
        let result = Workflow::of::<trained>().faults(faults).run().await;
        let report =
            result.as_ref().map_or_else(|error| error.report().unwrap(), |run| run.report());
        report.node("trained").unwrap().origin()
    };
    assert_eq!(origin(opweave::FaultPlan::new()).await, Some(Origin::Computed));
    assert_eq!(origin(opweave::FaultPlan::new().fail("trained", 1)).await, None);
}

#[op]
#[expect(clippy::ptr_arg, reason = "params are taken by their own type")]
fn motto(#[params] text: &String) -> String {
    text.clone()
}

#[tokio::test]
async fn params_that_are_one_value_are_set_by_the_name_of_their_node() {
    for text in ["0644", "a.b=c", "{not: a map}", "[1", ""] {
        for workflow in
            [Workflow::of::<motto>(), Workflow::of::<motto>().params::<motto>("old".into())]
        {
            let run = workflow.set_param("motto", text).run().await.unwrap();
            assert_eq!(run.output::<motto>().unwrap(), text);
        }
    }
}
