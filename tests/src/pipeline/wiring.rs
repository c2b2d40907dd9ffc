//! Which stage each parameter reads.

use opweave::{NodeState, Workflow, op};

use super::{output, pf_count, pf_read, problems};

#[tokio::test]
async fn only_listed_stages_run_in_any_order() {
    let yaml = "pipeline: [{name: pf_count}, {name: pf_read}, {name: pf_split}]";
    let run = Workflow::from_yaml(yaml).unwrap().run().await.unwrap();
    assert_eq!(run.output::<pf_count>().unwrap(), &2);
    assert_eq!(run.report().nodes().len(), 3);
}

#[tokio::test]
async fn new_deps_feed_a_parameter_of_their_type_in_this_workflow_alone() {
    let stages = "
pipeline:
  - name: pf_read
  - name: pf_split
  - {name: at_w, op: pf_split, params: {at: w}}
  - name: pf_count
";
    assert_eq!(output::<usize>(&format!("{stages}    deps: at_w"), "pf_count").await, 3);
    assert_eq!(output::<usize>(stages, "pf_count").await, 2);
}

const THREE_TEXTS: &str = "
pipeline:
  - {name: pf_read, params: {text: a}}
  - {name: pf_shout}
  - {name: b, op: pf_read, params: {text: b}}
  - {name: c, op: pf_read, params: {text: c}}
  - name: pf_join
    ";

#[tokio::test]
async fn the_first_rule_that_applies_counts() {
    for (wiring, expected) in [
        ("", "a|A"),
        ("inputs: {left: b}", "b|A"),
        ("inputs: {left: pf_shout, right: pf_read}", "A|a"),
        ("deps: [b, pf_shout, pf_read]", "a|A"),
        // The dep of the same type wins over the declared dep as an ancestor.
        ("deps: [pf_shout, b]", "b|A"),
        ("deps: [pf_shout]", "a|A"),
        // With two candidates nothing is guessed, and the ancestor is left.
        ("deps: [pf_shout, b, c]", "a|A"),
        ("deps: [b, c]\n    inputs: {right: b}", "c|b"),
    ] {
        assert_eq!(
            output::<String>(&format!("{THREE_TEXTS}{wiring}"), "pf_join").await,
            expected,
            "{wiring}"
        );
    }
}

#[test]
fn a_parameter_without_a_clear_source_says_how_to_wire_it() {
    assert_eq!(
        problems(&format!("{THREE_TEXTS}deps: [pf_read, b, c]")),
        ["8:5: `pf_join` needs `String` for its parameter `right`, but `b`, `c` all give one; \
          choose with `inputs: {right: b}`"]
    );
    assert_eq!(
        problems(&format!("{THREE_TEXTS}deps: [b]"))[0],
        "8:5: `pf_join` needs `String` for its parameter `left`, but `left`, `right` could all \
         read `b`; say which with `inputs: {left: b}`"
    );
}

#[tokio::test]
async fn a_renamed_stage_or_another_op_stands_for_a_declared_dep() {
    let renamed = "pipeline: [{name: load, op: pf_read}, {name: pf_shout}]";
    assert_eq!(output::<String>(renamed, "pf_shout").await, "WARP WEFT");
    let replaced = "pipeline: [{name: pf_read}, {name: pf_join}, {name: pf_shout, op: pf_read, params: {text: x}}]";
    assert_eq!(output::<String>(replaced, "pf_join").await, "warp weft|x");
    assert_eq!(
        problems("pipeline: [{name: a, op: pf_read}, {name: b, op: pf_read}, {name: pf_shout}]"),
        [
            "1:67: `pf_shout` depends on `pf_read`, which runs as `a`, `b`; choose under this stage's `deps`"
        ]
    );
}

#[tokio::test]
async fn guards_stay_when_deps_are_replaced() {
    let yaml = "
pipeline:
  - {name: pf_no}
  - {name: text, op: pf_read}
  - {name: pf_guarded, deps: [text]}
  - {name: pf_shout, when: pf_no}
  - {name: pf_split, unless: pf_no}";
    let run = Workflow::from_yaml(yaml).unwrap().run().await.unwrap();
    let states =
        ["pf_guarded", "pf_shout", "pf_split"].map(|id| run.report().node(id).unwrap().state());
    assert_eq!(states, [NodeState::Skipped, NodeState::Skipped, NodeState::Succeeded]);
}

mod north {
    #[opweave::op]
    pub(super) async fn pf_twin() -> u8 {
        1
    }
}

mod south {
    #[opweave::op]
    pub(super) async fn pf_twin() -> u8 {
        2
    }
}

#[op(deps = [south::pf_twin])]
async fn pf_after_twin(pf_twin: u8) -> u8 {
    pf_twin
}

#[tokio::test]
async fn namesakes_are_told_apart_by_module_or_by_the_workflow() {
    let short = "pipeline: [{name: pf_twin}, {name: pf_after_twin}]";
    let found = problems(short);
    assert!(found.len() == 1 && found[0].contains("2 ops are named `pf_twin`"), "{found:?}");
    let run = Workflow::of::<pf_after_twin>().with_yaml(short).unwrap().run().await.unwrap();
    assert_eq!(run.output::<pf_after_twin>().unwrap(), &2);

    let both = "pipeline: [{name: pf_twin, op: north::pf_twin}, {name: s, op: south::pf_twin}, {name: pf_after_twin}]";
    assert_eq!(output::<u8>(both, "pf_after_twin").await, 2);
}

#[tokio::test]
async fn a_file_replaces_the_targets_of_the_workflow_that_it_is_applied_to() {
    let workflow = Workflow::of::<pf_count>().with_yaml("pipeline: [{name: pf_read}]").unwrap();
    assert_eq!(workflow.run().await.unwrap().output::<pf_read>().unwrap(), "warp weft");
}
