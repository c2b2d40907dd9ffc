//! Who may read a journal, what looking leaves behind, and waiting for a lock.
#![expect(clippy::ptr_arg, reason = "params and resources are found by their own type")]

use std::fs;
use std::time::Duration;

use opweave::journal::Journal;
use opweave::{ErrorKind, Workflow, op};

use super::{Calls, Desk};

#[op]
async fn page() -> u32 {
    1
}

#[cfg(unix)]
#[tokio::test]
async fn only_its_owner_can_read_a_new_journal() {
    use std::os::unix::fs::PermissionsExt;

    #[op]
    fn modes(#[resource] journal: &std::path::PathBuf) -> [u32; 3] {
        ["", "-wal", "-shm"].map(|suffix| {
            fs::metadata(format!("{}{suffix}", journal.display())).unwrap().permissions().mode()
                & 0o777
        })
    }

    let desk = Desk::new();
    let (report, _) = desk.run(Workflow::of::<modes>().resource(desk.path())).await;
    assert_eq!(report.output::<modes>().unwrap(), &[0o600; 3]);
}

#[tokio::test]
async fn looking_makes_no_file_even_for_a_moment() {
    let desk = Desk::new();
    let id = desk.run(Workflow::of::<page>()).await.0.run_id().to_owned();
    let folder = fs::File::open(&desk.folder).unwrap();
    folder.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(Journal::open(desk.path()).unwrap().nodes(&id).unwrap().len(), 1);
    assert_eq!(folder.metadata().unwrap().modified().unwrap(), std::time::UNIX_EPOCH);
}

#[tokio::test]
async fn a_deadline_ends_the_wait_for_a_locked_journal() {
    let desk = Desk::new();
    desk.run(Workflow::of::<page>()).await;
    let other = desk.sql();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let workflow = desk.set_up(Workflow::of::<page>()).deadline(Duration::from_millis(20));
    let error = workflow.run().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Deadline);
    assert!(error.to_string().contains("while its journal was being opened"), "{error}");
}

#[op]
async fn borrowed(#[resource] next: &std::sync::atomic::AtomicU32) -> u32 {
    next.fetch_add(1, std::sync::atomic::Ordering::SeqCst)
}

/// Makes the journal refuse the next result, and so all that follows.
#[op(deps = [borrowed])]
async fn used(borrowed: u32, #[resource] journal: &std::path::PathBuf) -> u32 {
    if borrowed == 0 {
        let refusal =
            "CREATE TRIGGER full BEFORE INSERT ON results BEGIN SELECT raise(ABORT, 'full'); END";
        rusqlite::Connection::open(journal).unwrap().execute_batch(refusal).unwrap();
    }
    borrowed
}

#[op(deps = [borrowed, used], always)]
async fn returned(borrowed: u32, #[resource] calls: &Calls) {
    calls.note(borrowed);
}

#[tokio::test]
async fn a_lease_is_released_without_the_journal_and_not_handed_out_again() {
    let desk = Desk::new();
    let workflow = Workflow::of::<(used, returned)>()
        .resource(desk.path())
        .resource(std::sync::atomic::AtomicU32::new(0));
    let (report, calls) = desk.run(workflow.clone()).await;
    assert_eq!((report.is_ok(), calls.as_str()), (false, "0"));
    desk.sql().execute_batch("DROP TRIGGER full").unwrap();
    assert_eq!(desk.resume(workflow).await.1, "1");
}
