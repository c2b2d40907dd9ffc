//! A small journal of format 1, with a `version`, and a list of bytes.

use opweave::{Workflow, op};
use serde::{Deserialize, Serialize};

use crate::journal::{Calls, Desk};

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

#[op(deps = [looms], each = looms, cache, uses = [])]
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
    std::fs::write(desk.path(), include_bytes!("looms.db")).unwrap();
    let (report, calls) = desk.resume(workflow(2)).await;
    assert_eq!(calls, "");
    assert_eq!(
        report.output::<cloth>().unwrap(),
        r#"[("loom 1", Some(0.5)), ("loom 2", Some(1.0))] [-1, -2]"#
    );
    assert_eq!(desk.run(workflow(1)).await.1, "looms threads");
}
