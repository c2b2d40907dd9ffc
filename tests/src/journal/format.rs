//! A journal written by format version 1 must go on resuming. If this fails, the schema, the value
//! encoding, a recipe or the hash of an op's code has changed: users' results would be lost.

use opweave::{Workflow, op};
use serde::{Deserialize, Serialize};

use super::{Calls, Desk};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/journal/version-1.db");

#[derive(Serialize, Deserialize)]
struct Looms {
    count: u8,
}

#[op(version = "a")]
async fn looms(#[params] params: &Looms, #[resource] calls: &Calls) -> Vec<u8> {
    calls.note("looms");
    (1..=params.count).collect()
}

#[op(deps = [looms], each = looms)]
async fn threads(looms: u8, #[resource] calls: &Calls) -> (String, Option<f64>) {
    calls.note("threads");
    (format!("loom {looms}"), Some(f64::from(looms) / 2.0))
}

#[op(deps = [looms], each = looms, cache)]
async fn widths(looms: u8, #[resource] calls: &Calls) -> i64 {
    calls.note("widths");
    -i64::from(looms)
}

#[op(deps = [threads, widths])]
async fn cloth(threads: &[(String, Option<f64>)], widths: &[i64]) -> String {
    format!("{threads:?} {widths:?}")
}

fn workflow(count: u8) -> Workflow {
    Workflow::of::<cloth>().params::<looms>(Looms { count })
}

#[tokio::test]
async fn a_journal_of_version_1_resumes_and_serves_as_a_cache() {
    let desk = Desk::new();
    std::fs::write(desk.path(), std::fs::read(FIXTURE).unwrap()).unwrap();
    let (report, calls) = desk.resume(workflow(2)).await;
    assert_eq!(calls, "");
    assert_eq!(
        report.output::<cloth>().unwrap(),
        r#"[("loom 1", Some(0.5)), ("loom 2", Some(1.0))] [-1, -2]"#
    );
    assert_eq!(desk.run(workflow(1)).await.1, "looms threads");
}

#[tokio::test]
#[ignore = "writes the fixture; for a new format version, under a new name"]
async fn write_the_fixture() {
    let desk = Desk::new();
    desk.fail_at("cloth", workflow(2)).await;
    std::fs::copy(desk.path(), FIXTURE).unwrap();
}
