//! An example on two worker processes gives the same bytes as in one process.

#[path = "../../../tests/src/temporal/server.rs"]
mod server;

use std::process::{Command, Stdio};

use serde_json::Value;

use self::server::{Process, Server};
use crate::support::Example;

#[test]
fn crossval_gives_the_same_on_two_workers() {
    let (program, file) = (env!("CARGO_BIN_EXE_crossval"), "model.json");
    let example = Example::new(program);
    example.run("", 0);
    let local = example.take(file).unwrap();

    let address = Server::shared().address();
    let _workers = ["a", "b"].map(|name| {
        let mut worker = Command::new(program);
        worker.args(["worker", "--temporal", &address, "--name", name, "--slots", "2"]);
        Process(worker.current_dir(&example.folder).stderr(Stdio::null()).spawn().unwrap())
    });
    let flags = format!("--temporal {address} --workers 2..8 --client ping_timeout=10s");
    let run: Value = serde_json::from_str(&example.run(&flags, 0).stdout).unwrap();
    assert!(example.take(file).unwrap() == local);
    let busy = run["workers"].as_array().unwrap().iter().filter(|worker| worker["attempts"] != 0);
    assert_eq!(Vec::from_iter(busy.map(|worker| &worker["name"])), ["a", "b"]);
}
