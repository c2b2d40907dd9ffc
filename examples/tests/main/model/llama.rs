//! A real server with real weights: llama.cpp, and SmolLM2 with 135 million parameters.
//! So small a model proves the protocol, not the quality of the pairs.

use std::env;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::server::{Server, free_port};
use crate::support::Example;

const SENTENCE: &str = "Marie Curie discovered radium.";

fn has_loaded(mut server: TcpStream) -> bool {
    let mut status = [0; 12];
    server.write_all(b"GET /health HTTP/1.0\r\n\r\n").is_ok()
        && server.read_exact(&mut status).is_ok()
        && status.ends_with(b"200")
}

#[test]
fn an_answer_a_cut_off_answer_and_a_bad_key() {
    let weights = env::var_os("SMOLLM2_GGUF").expect("`.ci/external` sets SMOLLM2_GGUF");
    let port = free_port();
    let mut llama = Command::new(env::var_os("LLAMA_SERVER").unwrap_or("llama-server".into()));
    let flags = format!("--host 127.0.0.1 --port {port} --api-key right -c 2048 -np 1 --temp 0 -m");
    llama.args(flags.split(' ')).arg(weights).stderr(Stdio::null());
    let _llama = Server::start(&mut llama, port, has_loaded);

    let mut kgqa = Example::new(env!("CARGO_BIN_EXE_kgqa"));
    kgqa.write("a.txt", SENTENCE);
    kgqa.variables = vec![
        ("SYNTHESIZER_MODEL", "smollm2".into()),
        ("SYNTHESIZER_BASE_URL", format!("http://127.0.0.1:{port}/v1")),
        ("SYNTHESIZER_API_KEY", "right".into()),
    ];
    let input = "--set read.input_file=a.txt";

    // The estimate is above `max_tokens`, so less than that is the server's own count.
    let spent = kgqa.run(&format!("{input} --set build_kg.max_tokens=500"), 0).spent("tokens");
    assert!(spent > 50.0 && spent < 500.0, "{spent}");
    let pairs = kgqa.take("qa.jsonl").unwrap();
    let pair: Value = pairs.lines().next().unwrap().parse().unwrap();
    assert_eq!(pair["output"], SENTENCE);

    kgqa.run(&format!("{input} --set build_kg.max_tokens=4"), 1).says("was cut off");

    kgqa.variables.push(("SYNTHESIZER_API_KEY", "wrong".into()));
    let refused = kgqa.run(input, 1);
    assert_eq!(refused.says("401 Unauthorized").node("build_kg")["attempts"], 1);
}
