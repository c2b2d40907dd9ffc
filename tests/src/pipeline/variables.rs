//! `${env:NAME}` in files. A test cannot set a variable, so it uses one of Cargo's or a process.

use std::process::Command;

use super::{output, problems};

fn reading(params: &str) -> String {
    format!("pipeline:\n- name: pf_read\n  params:\n    {params}")
}

#[tokio::test]
async fn a_variable_stands_for_its_value_or_its_default() {
    for (written, expected) in [
        ("${env:CARGO_PKG_NAME}", "opweave-tests"),
        ("<${env:CARGO_PKG_NAME:-x}|${env:PF_UNSET:-a b}>", "<opweave-tests|a b>"),
        ("'${env:PF_UNSET:-[a]: #}'", "[a]: #"),
        ("${env:PF_UNSET:-}", ""),
        ("$${env:CARGO_PKG_NAME} $$ ${other}", "${env:CARGO_PKG_NAME} $$ ${other}"),
    ] {
        let yaml = reading(&format!("text: {written}"));
        assert_eq!(output::<String>(&yaml, "pf_read").await, expected);
    }
    let yaml = reading("{text: a, repeat: \"${env:PF_UNSET:-3}\"}");
    assert_eq!(output::<String>(&yaml, "pf_read").await, "aaa");
}

#[test]
fn a_mistake_says_what_to_do_and_never_shows_the_value() {
    for (yaml, expected) in [
        (
            reading("repeat: ${env:PF_UNSET}"),
            "4:13: the environment variable `PF_UNSET` is not set; set it, or give a default: \
             `${env:PF_UNSET:-value}`",
        ),
        (reading("repeat: ${env:CARGO_PKG_NAME}"), "found `${env:CARGO_PKG_NAME}`"),
        (reading("text: ${env:A"), "expected `${env:NAME}` or"),
        (reading("text: ${env:A:-${env:B}}"), "no variable in the default"),
        (reading("{text: ${env:A}}"), "put `${env:NAME}` in quotes"),
        ("pipeline:\n- name: ${env:CARGO_PKG_NAME}".into(), "a name without a variable"),
        ("x-a:\n  ${env:A}: 1\npipeline: [{name: pf_no}]".into(), "a key cannot hold"),
    ] {
        let found = problems(&yaml);
        assert!(found.len() == 1 && found[0].contains(expected), "{yaml}\n{found:#?}");
        assert!(!found[0].contains("opweave-tests"), "{found:?}");
    }
}

const FILE: &str = "\
max_workers: ${env:WORKERS}
pools:
  llm: ${env:WORKERS}
pipeline:
- name: job
  op: cleanup
  deps: []
  always: false
  timeout: ${env:WORKERS}
  version: ${env:VERSION}
  params:
    act: ${env:ACT}
";

#[test]
fn what_is_printed_or_recorded_is_unexpanded_and_a_changed_value_runs_again() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("p.yaml"), FILE).unwrap();
    let puppet = |args: &str, act: &str, version: &str| {
        let output = Command::new(env!("CARGO_BIN_EXE_puppet"))
            .args(args.split(' ').chain(["--pipeline", "p.yaml"]))
            .envs([("WORKERS", "731"), ("ACT", act), ("VERSION", version)])
            .current_dir(&folder)
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let listing = puppet("check", "flood", "s3cret");
    assert_eq!(listing.matches("${env:").count(), 5, "{listing}");
    assert!(["731", "flood", "s3cret"].iter().all(|value| !listing.contains(value)), "{listing}");

    std::fs::write(folder.path().join("p.yaml"), format!("{FILE}  cache: true\n")).unwrap();
    let runs = |act, version| puppet("run --journal j.db", act, version).contains("cleanup began");
    assert!(runs("succeed", "s3cret") && !runs("succeed", "s3cret"));
    assert!(runs("fail", "s3cret") && runs("succeed", "other"));
    let journal = std::fs::read(folder.path().join("j.db")).unwrap();
    assert!(!journal.windows(6).any(|bytes| bytes == b"s3cret"));
}
