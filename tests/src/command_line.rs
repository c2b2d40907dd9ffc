//! `run` in a real process: exit statuses, JSON, signals, pipes, and flags of the user's own.

#[cfg(unix)]
mod second_day;
#[cfg(unix)]
mod signals;

use std::process::{Command, Stdio};

use serde_json::{Value, json};

fn puppet(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_puppet"));
    command.args(args.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The exit status, the JSON and what was said.
fn run(args: &str) -> (i32, Value, String) {
    let output = puppet(&format!("run --json {args}")).output().unwrap();
    let json = serde_json::from_slice(&output.stdout).unwrap_or_default();
    (output.status.code().unwrap(), json, String::from_utf8(output.stderr).unwrap())
}

fn states(json: &Value) -> Value {
    let nodes = json["nodes"].as_array().unwrap().iter();
    nodes.map(|node| (node["id"].as_str().unwrap(), node["state"].clone())).collect()
}

#[test]
fn success_is_0_and_our_flags_stand_beside_the_users() {
    let (status, json, said) = run("work --greeting hello --workers 1");
    assert_eq!((status, &json["ok"]), (0, &json!(true)));
    assert_eq!(states(&json), json!({"work": "succeeded", "cleanup": "succeeded"}));
    assert!(
        said.contains("greeting: hello") && said.contains(json["run_id"].as_str().unwrap()),
        "{said}"
    );
}

#[test]
fn a_failed_run_is_1_and_still_prints_its_json() {
    let (status, json, said) = run("--set work.act=fail");
    assert_eq!((status, &json["ok"], &json["nodes"][0]["attempts"]), (1, &json!(false), &json!(1)));
    assert_eq!(
        states(&json),
        json!({"work": "failed", "publish": "upstream_failed", "cleanup": "succeeded"})
    );
    assert!(said.contains("`work` failed: work broke"), "{said}");
}

#[test]
fn bad_usage_and_a_bad_workflow_are_2() {
    for (args, hint) in [
        ("wrok", "did you mean `work`?"),
        ("p.yaml", "write `--pipeline p.yaml`"),
        ("--set work.act=explode", "explode"),
        ("--set publish.a=1", "takes no params"),
    ] {
        let (status, json, said) = run(args);
        assert_eq!((status, &json["ok"], &json["nodes"]), (2, &json!(false), &json!([])), "{said}");
        assert!(said.contains(hint) && !said.contains("began"), "{said}");
    }
    assert_eq!((run("--workers 0").0, run("--no-such-flag").0), (2, 2));
}

#[test]
fn an_op_that_never_returns_does_not_keep_the_process_alive() {
    let (status, _, said) = run("--stuck");
    assert!(status == 1 && said.contains("abandoned"), "{said}");
}

#[test]
fn a_closed_pipe_is_no_panic() {
    for args in ["run --json", "list", "check", "graph --format svg"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(puppet(args).stdout(writer).output().unwrap().status.code(), Some(0), "{args}");
    }
}

#[test]
fn a_file_of_one_flag_is_not_overwritten_for_another() {
    let folder = tempfile::tempdir().unwrap();
    let text = "pipeline: [{name: work}]";
    std::fs::write(folder.path().join("p.yaml"), text).unwrap();
    for args in [
        "--pipeline p.yaml --report ./p.yaml",
        "--pipeline p.yaml --trace p.yaml",
        "--journal new --report new",
        "--journal new --trace new-wal",
    ] {
        let output = puppet(&format!("run {args}")).current_dir(&folder).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{args}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("give each its own"));
    }
    assert_eq!(std::fs::read_to_string(folder.path().join("p.yaml")).unwrap(), text);
}

#[test]
fn settings_without_effect_are_pointed_out() {
    let folder = tempfile::tempdir().unwrap();
    let text = "grace: 5s\npools: {llm: {size: 1, rate: 9, per: 1s}, lm: 2}\npipeline: [{name: work, pool: llm}, {name: other, op: work}]";
    std::fs::write(folder.path().join("p.yaml"), text).unwrap();
    let output = puppet("run work --pipeline p.yaml --set other.act=fail --llm 2")
        .current_dir(&folder)
        .output()
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    let expected = [
        "no op uses the pool `lm`, so it limits nothing; did you mean `llm`?",
        "p.yaml:1:8: `grace` has no effect, because the program sets it in code",
        "p.yaml:2:9: `pools.llm.size` has no effect, because the program sets it in code",
        "`--set` changes `other`, which is not part of this run",
    ];
    assert_eq!(
        Vec::from_iter(said.lines().filter_map(|line| line.strip_prefix("note: "))),
        expected
    );
}

#[test]
fn a_line_break_in_a_name_forges_no_line_of_progress_or_of_the_table() {
    let output = puppet("run --chain first").args(["--chain", "a\nforged"]).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(said.contains("critical path: first -> a") && !said.contains("\nforged"), "{said}");
}
