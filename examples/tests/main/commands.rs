//! `check`, `list`, `--pipeline`, `--faults`, and progress where there is no terminal.

use crate::support::{Example, command};

const KGQA: &str = env!("CARGO_BIN_EXE_kgqa");

const PIPELINE: &str = "\
max_workers: 2
pools: {llm: {size: 8, rate: 100, per: 1m}}
pipeline:
  - name: read
  - name: statistics
  - name: short
    op: chunk
    params: {chunk_size: 200, chunk_overlap: 10}
  - name: build_kg
    deps: short
    retries: 2
    min_backoff: 1ms
  - name: partition
    deps: [statistics, after_graph]
  - {name: after_graph, op: read, deps: build_kg}
";

fn kgqa() -> Example {
    let kgqa = Example::new(KGQA);
    kgqa.write("p.yaml", PIPELINE);
    kgqa
}

#[track_caller]
fn has_lines(text: &str, expected: &[&str]) {
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut lines = text.lines().map(squeeze);
    for wanted in expected {
        assert!(lines.any(|line| line.contains(wanted)), "`{wanted}` is not next in:\n{text}");
    }
}

#[test]
fn check_says_where_each_setting_came_from() {
    let checked = kgqa().call(&["check", "--pipeline", "p.yaml", "--set", "short.chunk_size=300"]);
    assert_eq!(checked.status, Some(0), "{}", checked.stderr);
    has_lines(
        &checked.stdout,
        &[
            "max_workers 2 p.yaml:1:14",
            "pools.llm 8 p.yaml:2:9",
            "pools.llm.rate 100 per 1m p.yaml:2:9",
            "grace 10s default",
            "short (op chunk), at p.yaml:6:11",
            "inputs.read read (each) #[op]",
            "params.chunk_size 300 --set",
            "params.chunk_overlap 10 p.yaml:8:46",
            "inputs.chunk short (each) inferred",
            "retries 2 p.yaml:11:5",
            "max_backoff 1m default",
            "cache true #[op]",
            "inputs.build_kg build_kg (Reader) inferred: its declared dep is an ancestor",
            "after statistics p.yaml:14:5",
            "params.method bfs default",
            "ok: 6 nodes",
        ],
    );
}

#[test]
fn list_shows_docs_inputs_and_default_params() {
    let listed = kgqa().call(&["list"]).stdout;
    has_lines(
        &listed,
        &["chunk -> Vec<Chunk>", "Cuts the", "each read:", "by default {chunk_size:"],
    );
}

#[test]
fn a_bad_file_is_bad_usage_and_nothing_runs() {
    let kgqa = kgqa();
    kgqa.write("bad.yaml", PIPELINE.replace("chunk_size", "chunk_sise"));
    kgqa.write("faults.yaml", "fail:\n  shrot: 1");
    for (args, cause) in [
        (
            "--pipeline bad.yaml",
            "bad.yaml:8:14: in the params of `short`: unknown key `chunk_sise`",
        ),
        ("--pipeline absent.yaml", "absent.yaml: cannot read the file"),
        (
            "--pipeline p.yaml --faults faults.yaml",
            "faults.yaml:2:3: unknown node `shrot`; did you mean `short`?",
        ),
        (
            "--pipeline p.yaml --set short.chunk_size=big",
            "--set short.chunk_size=big: in the params",
        ),
    ] {
        let refused = kgqa.run(args, 2);
        refused.says(cause);
        assert!(refused.stdout.contains("\"ok\":false") && !refused.stderr.contains("started"));
    }
}

#[test]
fn progress_is_plain_lines_where_there_is_no_terminal() {
    let kgqa = kgqa();
    kgqa.write("faults.yaml", "fail: {build_kg: 1}");
    let finished = kgqa.run("--pipeline p.yaml --faults faults.yaml", 0);
    has_lines(
        &finished.stderr,
        &[
            "] short started",
            "] build_kg started",
            "attempt 1 failed, retry in",
            "] build_kg succeeded after",
            "node state time",
            "partition succeeded",
            "critical path:",
        ],
    );
    // What an op logs comes after the line that says that it started.
    has_lines(&finished.stderr, &["] statistics started", "INFO", "] statistics succeeded"]);
    assert!(!finished.stderr.contains(['\x1b', '\r']));
}

#[test]
fn closed_pipes_are_no_failure() {
    for args in [&["list"][..], &["check"], &["run", "--json"]] {
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        let kgqa = kgqa();
        let mut program = command(KGQA);
        program.args(args).current_dir(&kgqa.folder);
        let status = program.stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap();
        assert_eq!(status.code(), Some(0), "{args:?}");
    }
}
