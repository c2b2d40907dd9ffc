//! Options and limits from a file, and what wins over them.

use std::time::Duration;

use opweave::{ErrorKind, FaultPlan, NodeState, Workflow, op};
use serde::Deserialize;

use super::{Source, pf_read, pf_split};

/// Four stages of ten seconds each.
fn sleepers(top: &str, options: &str) -> String {
    let stage = |n| format!("- {{name: s{n}, op: pf_read, params: {{pause: 10}}, {options}}}\n");
    format!("{top}\npipeline:\n{}", (0..4).map(stage).collect::<String>())
}

async fn seconds(workflow: Workflow) -> u64 {
    workflow.run().await.unwrap().report().elapsed().as_secs()
}

#[tokio::test(start_paused = true)]
async fn limits_apply_and_code_wins_whichever_comes_first() {
    for (top, options) in [("max_workers: 1", ""), ("pools: {llm: 1}", "pool: llm")] {
        let yaml = sleepers(top, options);
        let code = |workflow: Workflow| workflow.max_workers(2).pool("llm", 2);
        let file = || Workflow::from_yaml(&yaml).unwrap();
        assert_eq!(seconds(file()).await, 40);
        assert_eq!(seconds(code(file())).await, 20);
        assert_eq!(seconds(code(Workflow::of::<pf_read>()).with_yaml(&yaml).unwrap()).await, 20);
        // A second file replaces the first.
        assert_eq!(
            seconds(file().with_yaml(sleepers("pools: {llm: 4}", options)).unwrap()).await,
            10
        );
    }
    // Code keeps its setting even where a file that is then replaced said the same.
    let agreed = Workflow::of::<pf_read>().max_workers(1).with_yaml(sleepers("max_workers: 1", ""));
    assert_eq!(seconds(agreed.unwrap().with_yaml(sleepers("", "")).unwrap()).await, 40);
    let rated = sleepers("pools: {llm: {rate: 2, per: 1m}}", "pool: [llm]");
    assert_eq!(seconds(Workflow::from_yaml(rated).unwrap()).await, 70);
    let late = Workflow::from_yaml(sleepers("deadline: 5s", "")).unwrap().run().await;
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Deadline);
}

#[tokio::test(start_paused = true)]
async fn a_stage_overrides_its_attribute() {
    let attempts = async |options: &str| {
        let yaml = format!(
            "pipeline: [{{name: pf_read}}, {{name: pf_split}}, {{name: pf_count, {options}}}]"
        );
        let workflow =
            Workflow::from_yaml(yaml).unwrap().faults(FaultPlan::new().fail("pf_count", 9));
        let report = workflow.run().await.unwrap_err().report().unwrap().clone();
        (report.node("pf_count").unwrap().attempts(), report.elapsed().as_secs())
    };
    assert_eq!(attempts("").await, (2, 0));
    assert_eq!(attempts("retries: 0").await, (1, 0));
    assert_eq!(attempts("retries: 3, min_backoff: 2, max_backoff: 5s").await, (4, 2 + 4 + 5));

    let error =
        Workflow::from_yaml(sleepers("", "timeout: 500ms")).unwrap().run().await.unwrap_err();
    assert_eq!(error.report().unwrap().elapsed(), Duration::from_millis(500));
}

#[op(deps = [pf_split as word], each = word, max_failed_items = 0)]
async fn pf_picky(word: &str) -> Result<(), String> {
    if word == "warp" { Err("no warp".into()) } else { Ok(()) }
}

#[tokio::test]
async fn a_stage_sets_how_many_items_may_fail() {
    for (tolerance, state) in
        [("1", NodeState::Succeeded), ("50%", NodeState::Succeeded), ("49%", NodeState::Failed)]
    {
        let yaml = format!(
            "pipeline: [{{name: pf_read}}, {{name: pf_split}}, {{name: pf_picky, max_failed_items: {tolerance}}}]"
        );
        let result = Workflow::from_yaml(yaml).unwrap().run().await;
        let report =
            result.as_ref().map_or_else(|error| error.report().unwrap(), |run| run.report());
        assert_eq!(report.node("pf_picky").unwrap().state(), state, "{tolerance}");
    }
}

#[tokio::test]
async fn code_replaces_params_whole_and_settings_merge_on_top() {
    let file = || {
        Workflow::from_yaml("pipeline: [{name: pf_read, params: {text: f, repeat: 3}}]").unwrap()
    };
    let code = || file().params::<pf_read>(Source { text: "c".into(), ..Source::default() });
    let text = async |workflow: Workflow| {
        workflow.run().await.unwrap().output::<pf_read>().unwrap().clone()
    };
    assert_eq!(text(file()).await, "fff");
    assert_eq!(text(file().set_param("pf_read.text", "0")).await, "000");
    assert_eq!(text(code()).await, "c");
    assert_eq!(text(code().set_param("pf_read.repeat", "2")).await, "cc");
}

#[derive(Deserialize)]
struct Range {
    from: u8,
    to: u8,
}

#[op(pool = "pf_db")]
async fn pf_needy(#[params] range: &Range, #[resource] factor: &u8) -> u8 {
    (range.to - range.from) * factor
}

#[tokio::test]
async fn what_code_may_still_add_is_left_to_check() {
    let bare = Workflow::from_yaml("pipeline: [{name: pf_needy}]").unwrap();
    assert_eq!(bare.check().unwrap_err().problems().len(), 3);

    let partial = "pipeline: [{name: pf_needy, params: {from: 1}}]";
    assert!(Workflow::from_yaml(partial).unwrap_err().to_string().contains("`to` is missing"));
    let workflow =
        bare.pool("pf_db", 1).resource(2_u8).set_param("pf_needy.to", "4").with_yaml(partial);
    assert_eq!(workflow.unwrap().run().await.unwrap().output::<pf_needy>().unwrap(), &6);
}

#[test]
fn a_param_among_a_stages_keys_is_pointed_to_params() {
    let error = Workflow::from_yaml("pipeline: [{name: pf_read, input_folder: docs}]").unwrap_err();
    assert!(error.to_string().contains("a param of the op goes under `params:`"), "{error}");
}
