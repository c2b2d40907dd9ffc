//! `graph` and `--report`.

use crate::support::Example;

fn kgqa() -> Example {
    Example::new(env!("CARGO_BIN_EXE_kgqa"))
}

#[test]
fn the_picture_in_the_docs_is_current() {
    let drawn = kgqa().call(&["graph", "--format", "svg"]).stdout;
    let hint = "write it again with `kgqa graph --format svg`";
    assert!(drawn.lines().eq(include_str!("../../../docs/images/kgqa.svg").lines()), "{hint}");
}

#[test]
fn graph_draws_what_the_targets_need() {
    let drawn = kgqa().call(&["graph", "chunk"]).stdout;
    let nodes = "flowchart LR\n    n0(\"read<br>stream\")\n    n1[[\"chunk\"]]\n    n0 ==>";
    assert!(drawn.starts_with(nodes) && !drawn.contains("n2"), "{drawn}");
    assert_eq!(kgqa().call(&["graph", "chunks"]).says("`chunk`").status, Some(2));
}

#[test]
fn a_failed_run_has_a_report_too() {
    let kgqa = kgqa();
    kgqa.run("--report run.html --set read.input_file=gone.txt", 1).says("report: run.html");
    assert!(kgqa.take("run.html").unwrap().contains("cannot read gone.txt"));
}

#[test]
fn a_report_that_cannot_be_written_is_refused_before_the_run() {
    let kgqa = kgqa();
    kgqa.run("--report missing/run.html", 2).says("cannot write the report to missing/run.html");
    assert_eq!(kgqa.take("qa.jsonl"), None);
}

#[test]
fn the_report_of_a_restarted_run_says_so() {
    let kgqa = kgqa();
    kgqa.run("--report run.html --max-failures 1 --set generate.output=.", 1);
    let page = kgqa.take("run.html").unwrap();
    assert!(page.contains(r#""restarts":1"#) && page.contains(r#""origin":"reused""#));
}
