//! Real processes that die or run out of space in the middle of a fan-out. The victim is this
//! test binary, running one test with the journal's path in its environment.
#![cfg(unix)]

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use opweave::journal::{Journal, JournalError, RunStatus};
use opweave::{Workflow, op};

use super::{Calls, Desk, VICTIM, under_limits};

const ITEMS: u64 = 120;

#[derive(PartialEq)]
enum Role {
    /// Never finishes its last item, so that the kill cannot come too late.
    Killed,
    Other,
}

#[op]
async fn tickets() -> Vec<u64> {
    (0..ITEMS).collect()
}

#[op(deps = [tickets], each = tickets, concurrency = 4)]
async fn punched(tickets: u64, #[resource] role: &Role, #[resource] calls: &Calls) -> String {
    calls.note(tickets);
    if *role == Role::Killed {
        println!("started {tickets}");
        if tickets == ITEMS - 1 {
            std::future::pending::<()>().await;
        }
    }
    tokio::time::sleep(Duration::from_millis(tickets % 3)).await;
    format!("{tickets:04}").repeat(2000)
}

fn workflow(role: Role) -> Workflow {
    Workflow::of::<punched>().resource(role).resource(Calls::default())
}

/// The positions of the stored items. It reads a copy, to leave the recovery to the resume.
fn committed(desk: &Desk) -> BTreeSet<u64> {
    let copy = Desk::new();
    for file in fs::read_dir(&desk.folder).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.folder.path().join(file.file_name())).unwrap();
    }
    let sql = copy.sql();
    let mut query = sql.prepare("SELECT id & 0xffffffff FROM items").unwrap();
    query.query_map([], |row| row.get::<_, u32>(0)).unwrap().map(|id| id.unwrap().into()).collect()
}

/// Resumes, and gives the number of items that were reused.
async fn resume_and_compare(desk: &Desk, undisturbed: &[String]) -> usize {
    let committed = committed(desk);
    let (report, calls) = desk.resume(workflow(Role::Other)).await;
    assert!(report.output::<punched>().unwrap() == undisturbed);
    let ran: BTreeSet<u64> = calls.split_whitespace().map(|item| item.parse().unwrap()).collect();
    assert_eq!(ran, (0..ITEMS).filter(|item| !committed.contains(item)).collect());
    committed.len()
}

#[tokio::test]
async fn a_killed_run_goes_on_without_repeating_a_committed_item() {
    if let Some(path) = env::var_os(VICTIM) {
        return drop(workflow(Role::Killed).journal(path).run().await);
    }
    let undisturbed = workflow(Role::Other).run().await.unwrap();
    let (mut seed, mut reused) = (0x5eed_u64, 0);
    for round in 0..30 {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let desk = Desk::new();
        let mut victim = Command::new(env::current_exe().unwrap())
            .args(["a_killed_run_goes_on_without_repeating_a_committed_item", "--nocapture"])
            .env(VICTIM, desk.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(victim.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut starts = lines.filter(|line| line.contains("started "));
        let point = starts.nth(((seed >> 33) % ITEMS) as usize);
        let rival = match round {
            0 => Some(desk.set_up(workflow(Role::Other)).resume_latest().run().await),
            _ => None,
        };
        victim.kill().unwrap();
        if let Some(rival) = rival {
            assert!(rival.unwrap_err().to_string().contains("is already running"));
        }
        assert!(victim.wait().unwrap().code().is_none() && point.is_some());
        reused += resume_and_compare(&desk, undisturbed.output::<punched>().unwrap()).await;
    }
    assert!(reused > 0);
}

#[tokio::test]
async fn a_disk_that_fills_up_fails_the_run_and_keeps_what_was_committed() {
    if let Some(path) = env::var_os(VICTIM) {
        let error = workflow(Role::Other).journal(path).run().await.unwrap_err();
        assert!(error.report().is_some() && error.downcast_ref::<JournalError>().is_some());
        return println!("{error}");
    }
    // A limit on the size of files stands in for the disk. Shells count it in 512 or 1,024 bytes.
    let desk = Desk::new();
    let test = "a_disk_that_fills_up_fails_the_run_and_keeps_what_was_committed";
    let victim = under_limits(r#"trap "" XFSZ; ulimit -f 1200"#, test, &desk.path());
    let said = String::from_utf8_lossy(&victim.stdout);
    assert!(victim.status.success() && said.contains("space left on its disk"), "{victim:?}");
    let listed = Journal::open(desk.path()).unwrap().runs().unwrap();
    assert_eq!(listed[0].status, RunStatus::Interrupted);

    let undisturbed = workflow(Role::Other).run().await.unwrap();
    let reused = resume_and_compare(&desk, undisturbed.output::<punched>().unwrap()).await;
    assert!(reused < ITEMS as usize);
}

#[test]
fn pruning_needs_little_room() {
    if let Some(path) = env::var_os(VICTIM) {
        return println!("{:?}", Journal::open(path).unwrap().prune(Duration::ZERO));
    }
    let (desk, runtime) = (Desk::new(), tokio::runtime::Runtime::new().unwrap());
    for _ in 0..8 {
        runtime.block_on(desk.run(workflow(Role::Other)));
    }
    // While somebody has the file open, the log stays as long as it has ever been.
    let onlooker = desk.sql();
    onlooker.execute_batch("SELECT 1 FROM runs").unwrap();
    let size =
        |suffix: &str| fs::metadata(format!("{}{suffix}", desk.path().display())).unwrap().len();
    let before = size("");
    let victim = under_limits("true", "pruning_needs_little_room", &desk.path());
    assert!(String::from_utf8_lossy(&victim.stdout).contains("runs: 8"), "{victim:?}");
    assert!(size("") < before / 20 && size("-wal") < before / 10, "{} {}", size(""), size("-wal"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_thousand_runs_at_once_need_few_descriptors() {
    const RUNS: usize = 1000;

    #[op]
    async fn meet(#[resource] everybody: &std::sync::Arc<tokio::sync::Barrier>) {
        everybody.wait().await;
    }

    if let Some(path) = env::var_os(VICTIM) {
        let everybody = std::sync::Arc::new(tokio::sync::Barrier::new(RUNS));
        let workflow = Workflow::of::<meet>().resource(everybody).journal(path);
        let runs = tokio::task::JoinSet::from_iter((0..RUNS).map(|_| {
            let workflow = workflow.clone();
            async move { drop(workflow.run().await.unwrap()) }
        }));
        return drop(runs.join_all().await);
    }
    let desk = Desk::new();
    let victim =
        under_limits("ulimit -n 64", "a_thousand_runs_at_once_need_few_descriptors", &desk.path());
    assert!(victim.status.success(), "{victim:?}");
    let runs = Journal::open(desk.path()).unwrap().runs().unwrap();
    assert_eq!(runs.iter().filter(|run| run.status == RunStatus::Succeeded).count(), RUNS);
}
