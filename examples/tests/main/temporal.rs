//! Examples on two worker processes give the same bytes as in one process.

#[path = "../../../tests/src/temporal/server.rs"]
mod server;

use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use self::server::{Process, Server};
use crate::model::provider::{Provider, TOKENS, answer};
use crate::support::{Example, command};

#[test]
fn crossval_gives_the_same_on_two_workers() {
    let (program, file) = (env!("CARGO_BIN_EXE_crossval"), "model.json");
    let mut example = Example::new(program);
    // Some of its ops have `store = false`.
    example.variables =
        vec![("OPWEAVE_ENCRYPTION_KEY", "the warp and the weft of this test".into())];
    example.run("", 0);
    let local = example.take(file).unwrap();

    let address = Server::shared().address();
    let _workers = ["a", "b"].map(|name| {
        let mut worker = Command::new(program);
        worker.args(["worker", "--temporal", &address, "--name", name, "--slots", "2"]);
        worker.envs(example.variables.iter().cloned());
        Process(worker.current_dir(&example.folder).stderr(Stdio::null()).spawn().unwrap())
    });
    let flags = format!("--temporal {address} --workers 2..8 --client ping_timeout=10s");
    let run: Value = serde_json::from_str(&example.run(&flags, 0).stdout).unwrap();
    assert!(example.take(file).unwrap() == local);
    let busy = run["workers"].as_array().unwrap().iter().filter(|worker| worker["attempts"] != 0);
    assert_eq!(Vec::from_iter(busy.map(|worker| &worker["name"])), ["a", "b"]);
}

#[test]
fn kgqa_asks_a_model_from_two_workers_under_one_rate_of_tokens() {
    let provider = Provider::new(|_, request| answer(request));
    let mut kgqa = Example::new(env!("CARGO_BIN_EXE_kgqa"));
    let record = |number| format!("{{\"content\": \"it is <{number}>\"}}\n");
    kgqa.write("in.jsonl", (0..45).map(record).collect::<String>());
    kgqa.variables = vec![
        ("SYNTHESIZER_MODEL", "small".into()),
        ("SYNTHESIZER_BASE_URL", provider.base_url.clone()),
    ];
    let settings = "--set read.input_file=in.jsonl --set build_kg.max_tokens=10";
    kgqa.run(settings, 0);
    let local = kgqa.take("qa.jsonl").unwrap();

    let address = Server::shared().address();
    let _workers = ["a", "b"].map(|name| {
        let mut worker = command(env!("CARGO_BIN_EXE_kgqa"));
        worker.args(["worker", "--temporal", &address, "--name", name, "--slots", "1"]);
        worker.envs(kgqa.variables.iter().cloned()).env("SYNTHESIZER_API_KEY", name);
        Process(worker.current_dir(&kgqa.folder).stderr(Stdio::null()).spawn().unwrap())
    });
    kgqa.write(
        "rated.yaml",
        "pools: { llm: { rates: { tokens: { limit: 1400, per: 1s } } } }
pipeline: [{ name: read }, { name: chunk }, { name: build_kg }, { name: partition }, { name: generate }]",
    );
    let flags = format!("--temporal {address} --workers 2..8 --client ping_timeout=10s");
    let finished = kgqa.run(&format!("--pipeline rated.yaml {settings} {flags}"), 0);
    assert!(kgqa.take("qa.jsonl").unwrap() == local);
    assert_eq!(finished.spent("tokens"), 45.0 * TOKENS);

    // The rate lets 20 answers through in a second, so the 45 reach into a third.
    let requests = &provider.requests()[45..];
    assert!(requests[44].at - requests[0].at > Duration::from_millis(1_500));
    for key in ["Bearer a", "Bearer b"] {
        assert!(requests.iter().any(|request| request.headers["authorization"] == key), "{key}");
    }
}
