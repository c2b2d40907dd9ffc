//! Ctrl-C, SIGTERM and SIGHUP.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, Command, Stdio};

use serde_json::{Value, json};

use super::{puppet, states};

const HANG: &str = "run --json --set work.act=hang";

/// A process whose standard error is being read.
struct Running(Child, BufReader<ChildStderr>);

impl Running {
    fn new(mut command: Command) -> Running {
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(child.stderr.take().unwrap());
        Running(child, said)
    }

    /// The puppet as the child of a program such as `nohup`.
    fn under(wrapper: &[&str], args: &str) -> Running {
        let mut command = Command::new(wrapper[0]);
        command.args(&wrapper[1..]).arg(env!("CARGO_BIN_EXE_puppet")).args(args.split(' '));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Running::new(command)
    }

    fn after(&mut self, line: &str) -> &Child {
        let mut lines = self.1.by_ref().lines();
        assert!(lines.any(|said| said.unwrap() == line), "it never said `{line}`");
        &self.0
    }

    /// Closes its standard input, and gives its exit status and the states of its nodes.
    fn end(self) -> (Option<i32>, Value) {
        let output = self.0.wait_with_output().unwrap();
        (output.status.code(), states(&serde_json::from_slice(&output.stdout).unwrap()))
    }
}

fn send(signal: &str, to: &Child) {
    let kill = Command::new("sh").arg("-c").arg(format!("kill -{signal} {}", to.id())).status();
    assert!(kill.unwrap().success());
}

fn interrupt_until_it_exits(child: &mut Child) -> Option<i32> {
    while child.try_wait().unwrap().is_none() {
        send("INT", child);
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    child.wait().unwrap().code()
}

fn cancelled_with(cleanup: &str) -> (Option<i32>, Value) {
    (Some(130), json!({"work": "cancelled", "publish": "cancelled", "cleanup": cleanup}))
}

/// The tests may run under `nohup` themselves, and their children then ignore a hangup.
fn hangups_arrive() -> bool {
    !Command::new("sh").args(["-c", "kill -HUP $$"]).status().unwrap().success()
}

fn stop_signals() -> impl Iterator<Item = &'static str> {
    ["INT", "TERM"].into_iter().chain(hangups_arrive().then_some("HUP"))
}

#[test]
fn the_first_signal_cancels_and_runs_cleanup() {
    for signal in stop_signals() {
        let mut run = Running::new(puppet(&format!("{HANG} --set cleanup.act=fail")));
        send(signal, run.after("work began"));
        assert_eq!(run.end(), cancelled_with("failed"), "{signal}");
    }
}

#[test]
fn a_second_interrupt_exits_without_waiting_for_cleanup() {
    let mut run = Running::new(puppet(&format!("{HANG} --set cleanup.act=hang")));
    send("INT", run.after("work began"));
    run.after("cleanup began");
    assert_eq!(interrupt_until_it_exits(&mut run.0), Some(130));
    run.after("exiting; cleanup may not have finished");
}

#[test]
fn a_hangup_does_not_cut_cleanup_short() {
    let mut run = Running::new(puppet(&format!("{HANG} --set cleanup.act=listen")));
    send("TERM", run.after("work began"));
    run.after("cleanup began");
    for _ in 0..10 {
        send("HUP", &run.0);
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    assert_eq!(run.end(), cancelled_with("succeeded"));
}

#[test]
fn a_run_under_nohup_goes_on() {
    let mut run = Running::under(&["nohup"], "run --json --set work.act=listen");
    send("HUP", run.after("work began"));
    let all = json!({"work": "succeeded", "publish": "succeeded", "cleanup": "succeeded"});
    assert_eq!(run.end(), (Some(0), all));
}

#[test]
#[cfg(target_os = "linux")]
fn the_two_signals_of_timeout_are_one_interrupt() {
    let args = format!("{HANG} --set cleanup.act=listen");
    let mut run = Running::under(&["timeout", "--preserve-status", "1h"], &args);
    // This is how `timeout` learns that the time is up.
    send("ALRM", run.after("work began"));
    run.after("cleanup began");
    assert_eq!(run.end(), cancelled_with("succeeded"));
}

#[test]
fn a_cleanup_may_print_after_its_readers_have_gone() {
    for signal in stop_signals() {
        let folder = tempfile::tempdir().unwrap();
        let mut command = puppet(&format!("{HANG} --set cleanup.act=print"));
        command.current_dir(&folder);
        let mut run = Running::new(command);
        run.after("work began");
        let Running(mut child, said) = run;
        drop((said, child.stdout.take()));
        send(signal, &child);
        assert_eq!(child.wait().unwrap().code(), Some(130), "{signal}");
        assert!(folder.path().join("done").exists(), "{signal}");
    }
}

#[test]
fn signals_work_while_standard_error_is_blocked() {
    let mut child = puppet("run --set work.act=flood --set cleanup.act=wave").spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "flooding");
    send("TERM", &child);
    assert_eq!(lines.next().unwrap().unwrap(), "waving");
    assert_eq!(interrupt_until_it_exits(&mut child), Some(130));
}
