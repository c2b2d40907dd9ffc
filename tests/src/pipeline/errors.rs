//! What a mistake in a file is told.

use opweave::{ErrorKind, ProblemKind, Workflow};

use super::problems;

#[test]
fn independent_problems_come_together_in_the_order_of_the_file() {
    let yaml = "\
max_worker: 2
pipeline:
  - name: pf_read
    params: {repeet: 2, pause: soon}
    retrys: 1
  - name: pf_splt
  - name: pf_count
    timeout: 1
    timeout: 2
  - name: pf_shout
    deps: [pf_raed]
  - name: pf_read
  - {name: a, op: pf_no, deps: b}
  - {name: b, op: pf_no, deps: a}
";
    assert_eq!(
        problems(yaml),
        [
            "1:1: unknown key `max_worker`; did you mean `max_workers`?",
            "4:14: in the params of `pf_read`: unknown key `repeet`; did you mean `repeat`?",
            "4:32: in the params of `pf_read`: `pause`: expected a duration like `30s`, `500ms` or `1m 30s`, found `soon`",
            "5:5: unknown key `retrys`; did you mean `retries`?",
            "6:11: unknown op `pf_splt`; did you mean `pf_split`?",
            "9:5: duplicate key `timeout`, first given at 8:5; keep one",
            "11:12: `pf_shout` has the unknown dep `pf_raed`; did you mean `pf_read`?",
            "12:11: duplicate stage `pf_read`, first listed at 3:11; to use an op twice, give this stage another `name` and `op: pf_read`",
            "13:12: dependency cycle: a -> b -> a",
        ]
    );
}

#[test]
fn each_mistake_gets_one_message() {
    let stage = |keys: &str| format!("pipeline:\n- name: pf_read\n- {{{keys}}}");
    for (yaml, expected) in [
        (String::new(), "the file is empty"),
        ("# nothing\n---\n".into(), "the file is empty"),
        ("pipeline:".into(), "1:1: the pipeline is empty"),
        ("pipeline: []".into(), "1:1: the pipeline is empty"),
        ("max_workers: 2".into(), "there is no `pipeline`"),
        ("pipelines: [{name: pf_read}]".into(), "did you mean `pipeline`?"),
        ("- name: pf_read".into(), "no `pipeline:` line"),
        ("pipeline: [pf_read]".into(), "1:12: expected a stage like `- name: pf_read`"),
        ("pipeline: {pf_read: {}}".into(), "expected a list of stages"),
        ("pipeline: [{name: pf_read]".into(), "not valid YAML"),
        ("pipeline: [{nmae: pf_read}, {name: pf_shout}]".into(), "did you mean `name`?"),
        ("pipeline:\n- name: pf_no\n  \u{a0}retries: 1".into(), "unknown key `\\u{a0}retries`"),
        (stage("op: pf_no"), "3:3: this stage has no `name`"),
        (stage("nmae: pf_no"), "did you mean `name`?"),
        (stage("name: pf_count"), "`pf_count` depends on `pf_split`, which is not listed"),
        (stage("name: pf_count, dep: x"), "did you mean `deps`?"),
        (
            stage("name: pf_shout, deps: [pf_no]"),
            "3:27: `pf_shout` depends on `pf_no`, which is not listed",
        ),
        (stage("name: pf_guarded"), "`pf_no`, which is not listed"),
        (
            stage("name: pf_shout, deps: []"),
            "it has no deps; add such a stage to its `deps`, or write `inputs: {text: pf_read}`",
        ),
        (
            stage("name: pf_count, deps: pf_read"),
            "needs `Vec<String>` for its parameter `words`, but no dep is left that gives one (`pf_read` gives `String`)",
        ),
        (
            stage("name: pf_count, inputs: {words: pf_read}"),
            "needs `Vec<String>` for its parameter `words`, but `pf_read` gives `String`",
        ),
        (stage("name: pf_shout, inputs: {txt: pf_read}"), "did you mean `text`?"),
        (stage("name: pf_no, when: pf_read"), "needs `bool` for its guard"),
        (stage("name: pf_no, deps: pf_no"), "dependency cycle: pf_no -> pf_no"),
        (stage("name: pf_no, params: {a: 1}"), "takes no params"),
        (stage("name: pf_no, retry: 3"), "did you mean `retries`?"),
        (stage("name: pf_no, retries: -1"), "3:26: `retries`: expected a whole number from 0"),
        (stage("name: pf_no, timeout: 0"), "a `timeout` of zero"),
        (stage("name: pf_no, concurrency: 2"), "does not fan out"),
        (stage("name: pf_no, each: pf_read"), "`each` is part of an op's code"),
        (
            stage("name: pf_no") + "\nmax_workers: 0",
            "4:14: `max_workers`: expected a whole number from 1 up",
        ),
        (stage("name: pf_no") + "\npools: {llm: {rate: 3}}", "`rate` and `per` together"),
    ] {
        let found = problems(&yaml);
        assert!(found.len() == 1 && found[0].contains(expected), "{yaml}\n{found:#?}");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let error = Workflow::from_yaml_file(folder.path().join("absent.yaml")).unwrap_err();
    assert_eq!((error.kind(), error.problems()[0].kind()), (ErrorKind::Invalid, ProblemKind::File));
    assert!(error.to_string().contains("absent.yaml: cannot read the file"), "{error}");
}

#[test]
fn a_key_or_name_forges_no_line_and_floods_no_log() {
    let huge = "k".repeat(1 << 20);
    for key in ["a\\nok: 3 nodes", "a\\u2028b", &huge] {
        for yaml in [
            format!("? \"{key}\"\n: 1\npipeline: [{{name: pf_no}}]"),
            format!("pipeline: [{{name: pf_no, ? \"{key}\": 1}}]"),
            format!("pipeline: [{{name: pf_read, params: {{? \"{key}\": 1, ? \"{key}\": 2}}}}]"),
            format!("pipeline: [{{name: \"{key}\"}}]"),
        ] {
            for problem in problems(&yaml) {
                assert!(problem.len() < 500 && !problem.contains(['\n', '\u{2028}']), "{problem}");
            }
        }
    }
    let mut graph = Workflow::builder();
    graph.node_blocking("a\nok: 1 node", (), |()| Ok(())).pool(huge);
    let error = graph.build().check().unwrap_err().to_string();
    assert!(error.len() < 1000 && error.contains("`a\\nok: 1 node` needs the pool"), "{error}");
}
