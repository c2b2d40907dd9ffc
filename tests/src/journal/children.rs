//! A resume goes on inside a child, and a parent depends on all that its children did.

use std::path::PathBuf;
use std::time::Duration;

use opweave::journal::Journal;
use opweave::{Context, Error, ErrorKind, Pool, Workflow, op};

use super::{Calls, Desk};

#[op]
fn round() -> u32;

/// The round that fails, if any.
struct Breaks(u32);

#[op(deps = [round], pool = "model", cost(usd = 1))]
async fn drafted(
    round: u32,
    #[resource] breaks: &Breaks,
    #[resource] calls: &Calls,
) -> Result<u32, &'static str> {
    calls.note(format!("draft{round}"));
    if round == breaks.0 { Err("broken") } else { Ok(round) }
}

#[op]
async fn polished(#[context] cx: &Context, #[resource] calls: &Calls) -> Result<u32, Error> {
    calls.note("parent");
    let mut total = 0;
    for number in 1..=4 {
        let child = Workflow::of::<drafted>().provide::<round>(number);
        total += cx.run(number.to_string(), &child).await?.output::<drafted>()?;
    }
    Ok(total)
}

fn polishing(breaks: u32, budget: u32) -> Workflow {
    Workflow::of::<polished>()
        .resource(Breaks(breaks))
        .pool("model", Pool::new().budget("usd", budget))
}

#[tokio::test]
async fn a_resume_repeats_no_finished_round_and_then_not_even_the_parent() {
    let desk = Desk::new();
    assert_eq!(desk.run(polishing(3, 99)).await.1, "draft1 draft2 draft3 parent");
    let (report, calls) = desk.resume(polishing(0, 99)).await;
    assert_eq!((report.output::<polished>().unwrap(), &*calls), (&10, "draft3 draft4 parent"));
    let (id, journal) = (report.run_id(), Journal::open(desk.path()).unwrap());
    assert_eq!(desk.run(polishing(0, 99).resume(id)).await.1, "");
    assert_eq!(
        desk.run(polishing(0, 99).resume(id).rerun(["polished"])).await.1,
        "draft1 draft2 draft3 draft4 parent"
    );

    let child = &report.node("polished").unwrap().children()[1];
    assert_eq!(
        (journal.runs().unwrap().len(), journal.output::<drafted>(&child.run_id).unwrap()),
        (1, 2)
    );
    assert_eq!(journal.prune(Duration::ZERO).unwrap().runs, 1);
    assert_eq!(
        desk.sql().query_row("SELECT count(*) FROM runs", [], |row| row.get::<_, i64>(0)).unwrap(),
        0
    );
}

#[tokio::test]
async fn what_children_have_spent_counts_after_a_resume() {
    let desk = Desk::new();
    for (budget, ran) in [(2, "draft1 draft2 parent"), (3, "draft3 parent")] {
        let error = desk.set_up(polishing(0, budget).resume_or_start()).run().await.unwrap_err();
        assert_eq!((error.kind(), &*desk.calls.take()), (ErrorKind::BudgetSpent, ran));
    }
}

#[op]
async fn sheet(#[params] path: &PathBuf, #[resource] calls: &Calls) -> std::io::Result<String> {
    calls.note(path.file_name().unwrap().display());
    std::fs::read_to_string(path)
}

#[op]
async fn sheet_names() -> Vec<String> {
    vec!["a".into(), "b".into()]
}

#[op(deps = [sheet_names as name], each = name)]
async fn imported(
    name: &str,
    #[resource] folder: &PathBuf,
    #[context] cx: &Context,
    #[resource] calls: &Calls,
) -> Result<String, Error> {
    calls.note(format!("import_{name}"));
    let child = Workflow::of::<sheet>().params::<sheet>(folder.join(name));
    Ok(cx.run("sheet", &child).await?.output::<sheet>()?.clone())
}

#[tokio::test]
async fn a_parent_runs_again_when_a_file_or_an_op_of_its_child_has_changed() {
    let desk = Desk::new();
    let _ = (desk.write("a", "1"), desk.write("b", "2"));
    let workflow = Workflow::of::<imported>().resource(desk.folder.path().to_owned());
    let workflow = workflow.clone().resume(desk.run(workflow).await.0.run_id());
    desk.write("b", "22");
    let (report, calls) = desk.run(workflow.clone()).await;
    assert_eq!(
        (&report.output::<imported>().unwrap().concat()[..], &*calls),
        ("122", "b import_b")
    );

    // As if other code had made them: the last op that each item has recorded is no longer the program's.
    let text = "UPDATE items SET seen = CAST(substr(seen, 1, length(seen) - 6) || x'81808001' || substr(seen, -2) AS BLOB) WHERE seen NOT NULL";
    assert!(desk.sql().execute(text, []).unwrap() >= 2);
    assert_eq!(desk.run(workflow).await.1, "import_a import_b");
}
