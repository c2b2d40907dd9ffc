//! Journals that the release of format 1 wrote. Each resumes with everything reused that was reused
//! then: what is expected here is what that release did with the same files. If this fails, the migration,
//! the encoding of values, a recipe or the hash of a function has changed, and users' results would be lost.

mod looms;
mod ops;

use std::fs::{self, File};
use std::io;

use flate2::read::GzDecoder;
use opweave::journal::{Journal, RunStatus};

use self::ops::{Trouble, bolt, workflow};
use super::Desk;

const YARNS: &str = "wool flax wool silk hemp";
const BOLT: &str = "WOOL0 FLAX1 WOOL2 SILK3 HEMP4 for 17";

fn unpack(name: &str) -> Desk {
    let desk = Desk::new();
    for suffix in ["", "-wal"] {
        let packed =
            format!("{}/src/journal/format1/{name}.db{suffix}.gz", env!("CARGO_MANIFEST_DIR"));
        if let Ok(packed) = File::open(packed) {
            let mut file = File::create(format!("{}{suffix}", desk.path().display())).unwrap();
            io::copy(&mut GzDecoder::new(packed), &mut file).unwrap();
        }
    }
    desk
}

/// Resumes the only run, and gives what ran.
async fn resume(desk: &Desk) -> String {
    let id = Journal::open(desk.path()).unwrap().runs().unwrap().remove(0).id;
    let (report, calls) = desk.run(workflow(YARNS, Trouble::None).resume(id)).await;
    assert_eq!(report.output::<bolt>().unwrap(), BOLT);
    calls
}

/// Makes a new run, and gives the cached ops that ran.
async fn cached_calls(desk: &Desk, yarns: &str) -> String {
    let (report, calls) = desk.run(workflow(yarns, Trouble::None)).await;
    let fresh = Desk::new().run(workflow(yarns, Trouble::None)).await.0;
    assert_eq!(report.output::<bolt>().unwrap(), fresh.output::<bolt>().unwrap());
    let is_cached = |call: &&str| ["dyed", "price", "rinsed"].iter().any(|op| call.starts_with(op));
    Vec::from_iter(calls.split(' ').filter(is_cached)).join(" ")
}

#[tokio::test]
async fn runs_resume_with_all_that_was_stored() {
    for (name, left) in [
        ("finished", ""),
        ("killed", "bolt woven:HEMP woven:SILK"),
        ("failed-items", "bolt woven:FLAX woven:SILK"),
    ] {
        let desk = unpack(name);
        assert_eq!(resume(&desk).await, left, "{name}");
        assert_eq!(resume(&desk).await, "", "{name}, again");
        assert_eq!(cached_calls(&desk, YARNS).await, "", "{name}, as a cache");
    }
}

#[tokio::test]
async fn the_cache_serves_nodes_and_items() {
    let desk = unpack("cached");
    for (yarns, left) in
        [(YARNS, ""), ("jute wool", ""), ("hemp sisal jute", "dyed:sisal price rinsed")]
    {
        assert_eq!(cached_calls(&desk, yarns).await, left);
        assert_eq!(cached_calls(&desk, yarns).await, "");
    }
    let pruned = Journal::open(desk.path()).unwrap().prune(std::time::Duration::ZERO).unwrap();
    assert_eq!(pruned.runs, 8);
    assert_eq!(cached_calls(&desk, "jute").await, "dyed:jute price rinsed");
}

#[tokio::test]
async fn results_keep_the_code_that_they_took_on() {
    let desk = unpack("cached");
    assert_eq!(cached_calls(&desk, YARNS).await, "");
    // As if another build had been the first to look.
    desk.sql().execute("UPDATE format1_code SET reach = x'00'", []).unwrap();
    assert_eq!(cached_calls(&desk, "jute wool").await, "dyed:jute dyed:wool price rinsed");
}

#[test]
fn looking_does_not_migrate() {
    let desk = unpack("killed");
    let before = fs::read(desk.path()).unwrap();
    let journal = Journal::open(desk.path()).unwrap();
    let run = journal.runs().unwrap().remove(0);
    let woven =
        journal.nodes(&run.id).unwrap().into_iter().find(|node| node.id == "woven").unwrap();
    assert_eq!((run.status, woven.stored_items), (RunStatus::Interrupted, 3));
    assert!(fs::read(desk.path()).unwrap() == before);
    assert_eq!(fs::read_dir(&desk.folder).unwrap().count(), 2);
}

/// The system kills a process that writes past its limit on the size of files, so each limit is a
/// kill at another point of the log.
#[cfg(unix)]
#[tokio::test]
async fn a_kill_in_the_middle_of_the_migration_loses_nothing() {
    if let Some(path) = std::env::var_os(super::VICTIM) {
        return drop(Journal::open(path).unwrap().prune(std::time::Duration::MAX));
    }
    let mut interrupted = 0;
    for blocks in (64..=320).step_by(32) {
        let desk = unpack("failed-items");
        let limits = format!("ulimit -c 0; ulimit -f {blocks}");
        let victim = super::under_limits(
            &limits,
            "a_kill_in_the_middle_of_the_migration_loses_nothing",
            &desk.path(),
        );
        let has_log =
            fs::metadata(format!("{}-wal", desk.path().display())).is_ok_and(|log| log.len() > 0);
        let version: i32 =
            desk.sql().query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap();
        interrupted += usize::from(victim.status.code().is_none() && has_log && version == 1);
        assert_eq!(resume(&desk).await, "bolt woven:FLAX woven:SILK", "{blocks} blocks");
    }
    assert!(interrupted > 0);
}
