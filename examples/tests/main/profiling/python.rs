//! Real pyzmq and msgpack on the other side, in both directions. `.ci/external` installs them.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Stage, any_endpoint, outcomes, profile, unzip};

fn peer() -> Command {
    let python = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/python/bin/python");
    assert!(Path::new(python).exists(), "run .ci/external first");
    let mut command = Command::new(python);
    command.args(["-c", include_str!("peer.py")]);
    command
}

#[test]
fn python_starts_and_stops_a_running_example() {
    for transport in ["tcp", "ipc"] {
        let mut stage = Stage::spawn("kg", transport);
        let start = |id| json!({ "type": "profiler_start", "run_id": id, "trace_path_template": "{run_id}/{stage}", "later": [1] });
        let stop = json!({ "type": "profiler_stop", "run_id": null });
        let messages = json!([{ "type": "reboot" }, start("stopped"), stop, start("last")]);
        // The stage makes such a file when it obeys the last message.
        let obeyed = stage.trace_path("last").with_file_name(".opweave-*.part");
        let pushed =
            peer().args(["push", &stage.endpoint, &messages.to_string()]).arg(obeyed).status();
        assert!(pushed.unwrap().success());

        assert_eq!(unzip(&stage.trace_path("stopped"))["otherData"]["run_id"], "stopped");
        assert!(stage.finish().contains("unknown message kind `reboot`"));
        assert_eq!(outcomes(&unzip(&stage.trace_path("last")), "generate"), ["succeeded"]);
    }
}

#[test]
fn python_decodes_what_our_client_sends() {
    for transport in ["tcp", "ipc"] {
        let folder = TempDir::new().unwrap();
        let endpoint = any_endpoint(transport, folder.path());
        let mut python = peer()
            .args(["pull", &endpoint, "2"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(python.stdout.take().unwrap()).lines().map(Result::unwrap);
        let to = format!(
            "--endpoint py={} --connect-timeout 60 --send-timeout 60",
            lines.next().unwrap()
        );
        let mut received = || serde_json::from_str::<Value>(&lines.next().unwrap()).unwrap();

        // Longer than 255 bytes, which changes the frame's header.
        let id = "é".repeat(200);
        profile(
            &format!("start --run-id {id} --template t --event-dir e --no-trace --ops a,b {to}"),
            0,
        );
        let expected = json!({
            "type": "profiler_start", "run_id": id, "trace_path_template": "t", "event_dir": "e",
            "enable_torch": false, "config": { "ops": ["a", "b"] },
        });
        assert_eq!(received(), expected);
        profile(&format!("stop {to}"), 0);
        assert_eq!(received(), json!({ "type": "profiler_stop", "run_id": null }));
        assert!(python.wait().unwrap().success());
    }
}
