//! A file takes in the cleanups of its stages.

use opweave::{Workflow, op};

use super::problems;
use crate::support::{Log, ids};

#[op]
async fn pf_rent() -> u32 {
    7
}

#[op(deps = [pf_rent])]
async fn pf_use(pf_rent: u32, #[resource] log: &Log) -> u32 {
    tokio::time::sleep(crate::support::secs(5)).await;
    log.note("used");
    pf_rent + 1
}

#[op(deps = [pf_rent])]
async fn pf_audit() {}

#[op(deps = [pf_rent as lease, pf_use, pf_audit], always)]
async fn pf_release(lease: u32, #[resource] log: &Log) {
    log.note(format!("released {lease}"));
}

#[op(deps = [pf_release], always)]
async fn pf_farewell() {}

async fn nodes(yaml: &str) -> Vec<String> {
    let run = Workflow::from_yaml(yaml).unwrap().resource(Log::new()).run().await.unwrap();
    ids(run.report()).into_iter().map(String::from).collect()
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_cleanup_runs_after_its_listed_deps_and_costs_no_output() {
    let log = Log::new();
    let workflow = Workflow::from_yaml("pipeline: [{name: car, op: pf_rent}, {name: pf_use}]");
    let run = workflow.unwrap().resource(log.clone()).run().await.unwrap();
    assert_eq!(ids(run.report()), ["car", "pf_farewell", "pf_release", "pf_use"]);
    assert_eq!(log.times("released 7"), log.times("used"));
    assert_eq!(run.output::<pf_use>().unwrap(), &8);
}

#[tokio::test]
async fn a_file_can_leave_a_cleanup_out_or_replace_it() {
    let with = |top: &str, stage: &str| format!("{top}\npipeline: [{{name: pf_rent}}, {stage}]");
    assert_eq!(nodes(&with("skip_cleanups: pf_release", "")).await, ["pf_rent"]);
    let last = "skip_cleanups: [cleanups::pf_farewell]";
    assert_eq!(nodes(&with(last, "")).await, ["pf_release", "pf_rent"]);
    let renamed = "{name: hand_in, op: pf_release, deps: pf_rent}";
    assert_eq!(nodes(&with(last, renamed)).await, ["hand_in", "pf_rent"]);
    assert_eq!(
        nodes(&with(last, "{name: pf_release, op: pf_no}")).await,
        ["pf_release", "pf_rent"]
    );
}

#[tokio::test]
async fn a_lease_that_nothing_would_release_is_refused() {
    let twice = "pipeline:\n- {name: a, op: pf_rent}\n- {name: b, op: pf_rent}\n";
    let release = |lease| format!("- {{name: free_{lease}, op: pf_release, deps: {lease}}}\n");
    for (yaml, expected) in [
        (
            twice.to_owned(),
            "2:10: the cleanup `pf_release` reads `pf_rent`, which runs as `a`, `b`",
        ),
        (format!("{twice}{}", release("a")), "3:10: nothing releases what `b` takes"),
        (
            "skip_cleanups: pf_relase\npipeline: [{name: pf_rent}]".into(),
            "1:16: unknown cleanup `pf_relase`; did you mean `pf_release`?",
        ),
        ("skip_cleanups: pf_rent\npipeline: [{name: pf_rent}]".into(), "`pf_rent` is no cleanup"),
    ] {
        let found = problems(&yaml);
        assert!(found.len() == 1 && found[0].contains(expected), "{yaml}\n{found:#?}");
    }
    let both = format!("{twice}{}{}", release("a"), release("b"));
    assert_eq!(nodes(&both).await, ["a", "b", "free_a", "free_b", "pf_farewell"]);
}
