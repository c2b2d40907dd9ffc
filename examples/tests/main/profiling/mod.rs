//! Profiling from the command line, with `kgqa` as the process to profile.

#[cfg(feature = "external")]
mod python;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};

use flate2::read::GzDecoder;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Example, Finished, command};

const KGQA: &str = env!("CARGO_BIN_EXE_kgqa");

/// A running `kgqa`. Its last op writes to a named pipe, so it runs until that is read.
struct Stage {
    name: &'static str,
    endpoint: String,
    child: Child,
    stderr: BufReader<ChildStderr>,
    folder: TempDir,
}

impl Stage {
    /// `transport` is `tcp` or `ipc`.
    fn spawn(name: &'static str, transport: &str) -> Stage {
        let folder = TempDir::new().unwrap();
        assert!(Command::new("mkfifo").arg("out").current_dir(&folder).status().unwrap().success());
        let mut child = command(KGQA)
            .args(["run", "--set", "generate.output=out", "--profile-dir", "prof", "--stage", name])
            .args(["--control", &any_endpoint(transport, folder.path())])
            .current_dir(&folder)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stderr = BufReader::new(child.stderr.take().unwrap());
        let mut lines = stderr.by_ref().lines().map(Result::unwrap);
        let endpoint =
            lines.find_map(|line| line.strip_prefix("profiler control: ").map(str::to_owned));
        Stage { name, endpoint: endpoint.unwrap(), child, stderr, folder }
    }

    fn argument(&self) -> String {
        format!("{}={}", self.name, self.endpoint)
    }

    fn trace_path(&self, run_id: &str) -> PathBuf {
        let name =
            format!("prof/{run_id}/{}_pid{}_rank0.trace.json.gz", self.name, self.child.id());
        self.folder.path().join(name)
    }

    /// Lets the run end, and gives the rest of what it said.
    fn finish(&mut self) -> String {
        fs::read(self.folder.path().join("out")).unwrap();
        let said = std::io::read_to_string(&mut self.stderr).unwrap();
        assert!(self.child.wait().unwrap().success(), "{said}");
        said
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn any_endpoint(transport: &str, folder: &Path) -> String {
    match transport {
        "tcp" => "tcp://127.0.0.1:*".to_owned(),
        _ => format!("ipc://{}/control.sock", folder.display()),
    }
}

fn unzip(path: &Path) -> Value {
    serde_json::from_reader(GzDecoder::new(File::open(path).unwrap())).unwrap()
}

/// The outcomes of a node's attempts.
fn outcomes<'a>(trace: &'a Value, node: &str) -> Vec<&'a Value> {
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let attempts = events.filter(|event| event["cat"] == "attempt" && event["name"] == node);
    attempts.map(|attempt| &attempt["args"]["outcome"]).collect()
}

#[track_caller]
fn profile(args: &str, status: i32) -> Finished {
    let args: Vec<&str> = ["profile"].into_iter().chain(args.split_whitespace()).collect();
    let finished = Example::new(KGQA).call(&args);
    assert_eq!(finished.status, Some(status), "{}", finished.stderr);
    finished
}

#[test]
fn one_broadcast_profiles_two_processes_and_a_name_picks_one() {
    let mut stages = [Stage::spawn("ingest", "tcp"), Stage::spawn("train", "ipc")];
    let both = format!(
        "--endpoint {} {} --connect-timeout 60 --send-timeout 60",
        stages[0].argument(),
        stages[1].argument()
    );

    profile(&format!("start --run-id both {both}"), 0).says("ingest: sent\ntrain: sent");
    profile(&format!("stop {both}"), 0);
    for stage in &stages {
        assert_eq!(unzip(&stage.trace_path("both"))["otherData"]["stage"], stage.name);
    }

    profile(&format!("start --run-id one --stage train --event-dir log {both}"), 0);
    let said = stages.each_mut().map(Stage::finish);
    let [ingest, train] = &stages;
    assert!(!ingest.folder.path().join("prof/one").exists());
    assert_eq!(outcomes(&unzip(&train.trace_path("one")), "generate"), ["succeeded"]);
    let log = train.folder.path().join(format!("prof/log/events_train_{}.jsonl", train.child.id()));
    assert!(fs::read_to_string(log).unwrap().contains(r#""event_name":"run_ended""#));
    assert!(said[1].contains("rank0.trace.json.gz"), "{}", said[1]);
}

#[test]
fn each_stage_is_reported_and_the_status_tells_the_worst() {
    let live = Stage::spawn("live", "ipc");
    let stages = format!(
        "--endpoint {} --endpoint dead=ipc://absent.sock --connect-timeout 60",
        live.argument()
    );
    profile(&format!("start {stages}"), 1)
        .says("dead: unreachable after 6 tries")
        .says("live: sent");
    profile(&format!("stop {stages} --stage lvie"), 2).says("unknown stage; did you mean `live`?");
    profile("stop --endpoint tcp://127.0.0.1:1", 2).says("name the stage");
    profile("stop --endpoint a=127.0.0.1:1", 2).says("is not an endpoint");
}

#[test]
fn a_fault_file_fails_the_first_sends() {
    let stage = Stage::spawn("s", "tcp");
    let file = stage.folder.path().join("faults.yaml");
    let args =
        format!("--endpoint {} --connect-timeout 60 --faults {}", stage.argument(), file.display());
    fs::write(&file, "messages_to_fail: [profiler_start]\nnum_fail_sends: 3\n").unwrap();
    profile(&format!("start --run-id r {args}"), 0).says("s: sent, on try 4");
    profile(&format!("stop {args}"), 0).says("s: sent\n");
    assert!(stage.trace_path("r").exists());

    fs::write(&file, "messages_to_fail: [profiler_strat]\n").unwrap();
    profile(&format!("start {args}"), 2).says("did you mean `profiler_start`?");
}

#[test]
fn trace_records_a_whole_run_however_it_ends() {
    let kgqa = Example::new(KGQA);
    let run = kgqa.run("--trace plain.json", 0);
    let trace: Value = serde_json::from_str(&kgqa.take("plain.json").unwrap()).unwrap();
    assert_eq!(outcomes(&trace, "build_kg").len(), run.node("build_kg")["attempts"]);

    kgqa.run("--trace failed.json.gz --set read.input_file=absent", 1);
    kgqa.run("--trace failed.json.gz no_such_node", 2);
    assert_eq!(outcomes(&unzip(&kgqa.folder.path().join("failed.json.gz")), "read"), ["error"]);
}

#[test]
fn a_trace_that_cannot_be_written_is_reported_once_and_fails_nothing() {
    let full_disk = cfg!(target_os = "linux").then_some("/dev/full");
    for path in ["absent/trace.json"].into_iter().chain(full_disk) {
        let said = Example::new(KGQA).run(&format!("--trace {path}"), 0).stderr;
        assert_eq!(said.matches(&format!("cannot write `{path}`")).count(), 1, "{said}");
    }
}

#[test]
fn control_is_not_opened_to_other_machines_unasked() {
    Example::new(KGQA).run("--control tcp://0.0.0.0:0", 2).says("--control-public");
}
