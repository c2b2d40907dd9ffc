//! Several workflows in one journal, and which run a resume without an id means.

use std::time::Duration;

use opweave::journal::{Journal, JournalError, JournalErrorKind, NodeStatus, RunStatus};
use opweave::{EventKind, FaultPlan, NodeState, Workflow, op};

use super::Desk;

#[op]
async fn spin() -> u8 {
    1
}

#[op(deps = [spin])]
async fn weave(spin: u8) -> u8 {
    spin
}

#[op]
async fn dye() {}

fn statuses(desk: &Desk) -> Vec<RunStatus> {
    Journal::open(desk.path()).unwrap().runs().unwrap().iter().map(|run| run.status).collect()
}

#[tokio::test]
async fn the_run_of_another_workflow_is_not_taken() {
    let desk = Desk::new();
    desk.fail_at("weave", Workflow::of::<weave>()).await;
    let error = desk.set_up(Workflow::of::<dye>().resume_latest()).run().await.unwrap_err();
    assert!(error.to_string().contains("no unfinished run of this workflow"), "{error}");

    desk.fail_at("dye", Workflow::of::<(spin, dye)>()).await;
    desk.resume(Workflow::of::<weave>()).await;
    assert_eq!(statuses(&desk), [RunStatus::Succeeded, RunStatus::Failed]);
}

#[tokio::test]
async fn leaving_out_a_failed_node_does_not_finish_the_run() {
    let desk = Desk::new();
    desk.fail_at("weave", Workflow::of::<weave>()).await;
    let (report, _) = desk.resume(Workflow::of::<spin>()).await;
    assert_eq!(statuses(&desk), [RunStatus::Partial]);
    let nodes = Journal::open(desk.path()).unwrap().nodes(report.run_id()).unwrap();
    let nodes = Vec::from_iter(nodes.iter().map(|node| node.status));
    assert_eq!(nodes, [NodeStatus::Settled(NodeState::Succeeded), NodeStatus::Pending]);

    desk.resume(Workflow::of::<weave>()).await;
    assert_eq!(statuses(&desk), [RunStatus::Succeeded]);
    desk.run(Workflow::of::<spin>().resume(report.run_id())).await;
    assert_eq!(statuses(&desk), [RunStatus::Succeeded], "what is left out now was done");
}

#[tokio::test]
async fn an_older_run_is_not_taken_while_the_latest_is_running() {
    let desk = Desk::new();
    desk.fail_at("spin", Workflow::of::<spin>()).await;
    let slow = FaultPlan::new().delay("spin", Duration::from_secs(3600));
    let running = desk.set_up(Workflow::of::<spin>()).faults(slow).start();
    let mut events = running.events();
    while !matches!(events.next().await.unwrap().kind, EventKind::AttemptStarted { .. }) {}
    let error = desk.set_up(Workflow::of::<spin>().resume_latest()).run().await.unwrap_err();
    assert!(error.to_string().contains("is already running"), "{error}");
}

#[tokio::test]
async fn a_resume_with_a_target_too_many_can_be_taken_back() {
    let desk = Desk::new();
    desk.fail_at("weave", Workflow::of::<weave>()).await;
    desk.fail_at("weave", Workflow::of::<weave>()).await;
    let faults = FaultPlan::new().fail("weave", 1).fail("dye", 1);
    desk.run(Workflow::of::<(weave, dye)>().faults(faults).resume_latest()).await;
    desk.resume(Workflow::of::<weave>()).await;
    assert_eq!(statuses(&desk), [RunStatus::Failed, RunStatus::Succeeded]);
}

#[tokio::test]
async fn a_run_that_a_later_success_has_overtaken_is_resumed_only_by_its_id() {
    let desk = Desk::new();
    let failing = Workflow::of::<weave>().faults(FaultPlan::new().fail("weave", 1));
    let first = desk.run(failing.clone()).await.0.run_id().to_owned();
    desk.run(Workflow::of::<(spin, dye)>()).await;
    let (again, _) = desk.run(failing.resume_latest()).await;
    assert_eq!(again.run_id(), first, "that success has not done `weave`");

    let second = desk.run(Workflow::of::<weave>()).await.0.run_id().to_owned();
    let error = desk.set_up(Workflow::of::<weave>().resume_latest()).run().await.unwrap_err();
    assert_eq!(error.downcast_ref::<JournalError>().unwrap().kind(), JournalErrorKind::Overtaken);
    assert!(
        error.to_string().contains(&format!("`{first}` was overtaken by run `{second}`")),
        "{error}"
    );
    assert!(desk.run(Workflow::of::<weave>().resume(first)).await.0.is_ok());
}
