//! Bad conditions give a clear error, and damage nothing.

use std::fs;
use std::time::Duration;

use opweave::journal::{Journal, JournalError, JournalErrorKind as Kind, RunStatus};
use opweave::{ErrorKind, EventKind, FaultPlan, Workflow, op};

use super::Desk;

#[op]
async fn entry() -> u32 {
    1
}

async fn refusal(workflow: Workflow) -> Kind {
    let error = workflow.run().await.unwrap_err();
    assert!(error.report().is_none());
    error.downcast_ref::<JournalError>().unwrap_or_else(|| panic!("{error}")).kind()
}

/// The refusal of the desk's file, which must leave the folder as it was.
async fn refusal_of(desk: &Desk, workflow: Workflow) -> Kind {
    let before = fs::read(desk.path()).unwrap();
    let kind = refusal(desk.set_up(workflow)).await;
    assert!(fs::read(desk.path()).unwrap() == before, "the file was changed");
    assert_eq!(fs::read_dir(&desk.folder).unwrap().count(), 1);
    kind
}

#[tokio::test]
async fn a_file_that_is_not_a_journal_is_left_alone() {
    for text in ["\n", "notes", &"a long letter\n".repeat(999)] {
        let desk = Desk::new();
        fs::write(desk.path(), text).unwrap();
        assert_eq!(refusal_of(&desk, Workflow::of::<entry>()).await, Kind::NotAJournal);
    }
    let desk = Desk::new();
    desk.sql().execute_batch("CREATE TABLE runs (id)").unwrap();
    assert_eq!(refusal_of(&desk, Workflow::of::<entry>()).await, Kind::NotAJournal);
    assert_eq!(refusal(Workflow::of::<entry>().journal(&desk.folder)).await, Kind::NotAJournal);
}

#[tokio::test]
async fn an_empty_file_becomes_a_journal() {
    let desk = Desk::new();
    fs::write(desk.path(), "").unwrap();
    assert!(desk.run(Workflow::of::<entry>()).await.0.is_ok());
}

#[tokio::test]
async fn a_newer_or_read_only_journal_is_left_alone() {
    let desk = Desk::new();
    desk.run(Workflow::of::<entry>()).await;
    desk.sql().pragma_update(None, "user_version", 3).unwrap();
    assert_eq!(refusal_of(&desk, Workflow::of::<entry>()).await, Kind::NewerFormat);

    desk.sql().pragma_update(None, "user_version", 2).unwrap();
    let mut permissions = desk.path().metadata().unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(desk.path(), permissions).unwrap();
    assert_eq!(refusal_of(&desk, Workflow::of::<entry>()).await, Kind::ReadOnly);
    assert_eq!(Journal::open(desk.path()).unwrap().runs().unwrap().len(), 1);
}

#[tokio::test]
async fn a_truncated_journal_is_reported_as_damaged() {
    let desk = Desk::new();
    desk.run(Workflow::of::<entry>()).await;
    fs::write(desk.path(), &fs::read(desk.path()).unwrap()[..5000]).unwrap();
    assert_eq!(refusal_of(&desk, Workflow::of::<entry>()).await, Kind::Damaged);
}

#[tokio::test]
async fn there_must_be_something_to_resume() {
    let (desk, workflow) = (Desk::new(), Workflow::of::<entry>);
    assert_eq!(workflow().resume("x").check().unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(refusal(desk.set_up(workflow().resume("x"))).await, Kind::Missing);
    assert_eq!(refusal(workflow().journal(desk.path().join("deeper"))).await, Kind::NoFolder);
    assert!(!desk.path().exists());

    let (report, _) = desk.run(workflow()).await;
    assert_eq!(refusal_of(&desk, workflow().resume_latest()).await, Kind::NothingToResume);
    let hostile = || workflow().resume("' OR 1 --");
    assert_eq!(refusal_of(&desk, hostile()).await, Kind::UnknownRun);
    let unknown = desk.set_up(hostile()).run().await.unwrap_err().to_string();
    let end = format!("it has no run `' OR 1 --`; choose from `{}`", report.run_id());
    assert!(unknown.ends_with(&end), "{unknown}");
}

#[tokio::test]
async fn a_running_run_cannot_be_resumed_or_pruned() {
    let desk = Desk::new();
    let slow = FaultPlan::new().delay("entry", Duration::from_secs(3600));
    let running = desk.set_up(Workflow::of::<entry>()).faults(slow).start();
    let mut events = running.events();
    while !matches!(events.next().await.unwrap().kind, EventKind::AttemptStarted { .. }) {}

    let journal = Journal::open(desk.path()).unwrap();
    assert_eq!(journal.prune(Duration::ZERO).unwrap().runs, 0);
    let listed = journal.runs().unwrap().remove(0);
    assert_eq!(listed.status, RunStatus::Running);
    let second = desk.set_up(Workflow::of::<entry>().resume(&listed.id));
    assert_eq!(refusal(second.clone()).await, Kind::Claimed);

    running.cancel();
    running.await.unwrap_err();
    assert_eq!(journal.runs().unwrap()[0].status, RunStatus::Cancelled);
    second.run().await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_runs_share_a_journal_from_its_first_moment() {
    let desk = Desk::new();
    let workflow = desk.set_up(Workflow::of::<entry>());
    for run in Vec::from_iter((0..12).map(|_| workflow.start())) {
        run.await.unwrap();
    }
    let runs = Journal::open(desk.path()).unwrap().runs().unwrap();
    assert_eq!(runs.iter().filter(|run| run.status == RunStatus::Succeeded).count(), 12);
}
