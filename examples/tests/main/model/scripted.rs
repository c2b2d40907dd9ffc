//! How kgqa takes each kind of answer.

use std::fs;
use std::time::Duration;

use serde_json::json;

use super::provider::{Provider, TOKENS, answer, completion, error};
use crate::support::Example;

const KEY: &str = "sk-made-up-4711";
const INPUT: &str = "--set read.input_file=in.jsonl";

/// Each record is one chunk, in which the rules would find nothing.
fn kgqa(provider: &Provider, records: usize) -> Example {
    let mut kgqa = Example::new(env!("CARGO_BIN_EXE_kgqa"));
    let record = |number| format!("{}\n", json!({ "content": format!("it is <{number}>") }));
    kgqa.write("in.jsonl", (0..records).map(record).collect::<String>());
    kgqa.variables = vec![
        ("SYNTHESIZER_MODEL", "small".into()),
        ("SYNTHESIZER_BASE_URL", provider.base_url.clone()),
        ("SYNTHESIZER_API_KEY", KEY.into()),
    ];
    kgqa
}

#[test]
fn the_model_words_the_question_and_its_usage_settles_the_cost() {
    let provider = Provider::new(|_, request| answer(request));
    let kgqa = kgqa(&provider, 3);
    let finished = kgqa.run(INPUT, 0);
    assert_eq!((finished.spent("tokens"), finished.spent("requests")), (3.0 * TOKENS, 3.0));
    let pair =
        r#"{"input":"","instruction":"1. it is <0>?","output":"it is <0>","sources":["in.jsonl"]}"#;
    assert_eq!(kgqa.take("qa.jsonl").unwrap().lines().next(), Some(pair));
    let request = &provider.requests()[0];
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(
        (&request.body["model"], &request.body["max_completion_tokens"]),
        (&json!("small"), &json!(2048))
    );
}

#[test]
fn params_win_over_variables_and_shape_the_request() {
    let provider = Provider::new(|_, request| answer(request));
    let request = "build_kg.request={max_completion_tokens: null, max_tokens: 9}";
    let finished = kgqa(&provider, 1).call(&[
        "run",
        "--set",
        "read.input_file=in.jsonl",
        "--set",
        "build_kg.model=big",
        "--set",
        request,
    ]);
    assert_eq!(finished.status, Some(0), "{}", finished.stderr);
    let body = &provider.requests()[0].body;
    assert_eq!((&body["model"], &body["max_tokens"]), (&json!("big"), &json!(9)));
    assert_eq!(body.get("max_completion_tokens"), None);
}

#[test]
fn a_chunk_is_paid_for_once_for_each_model_whatever_the_key() {
    let provider = Provider::new(|_, request| answer(request));
    let mut kgqa = kgqa(&provider, 2);
    for (name, value, requests) in [
        ("SYNTHESIZER_API_KEY", "one", 2),
        ("SYNTHESIZER_API_KEY", "another", 2),
        ("SYNTHESIZER_MODEL", "big", 4),
        ("SYNTHESIZER_BASE_URL", &format!("{}?version=2", provider.base_url), 6),
    ] {
        kgqa.variables.push((name, value.into()));
        kgqa.run(&format!("{INPUT} --journal runs.db"), 0);
        assert_eq!(provider.requests().len(), requests, "{name}");
    }
}

#[test]
fn both_forms_of_retry_after_are_waited_for() {
    // Longer than the first backoff, which would otherwise pass for it.
    for wait in ["2", "Sat, 01 Jan 2000 00:00:02 GMT"] {
        let provider = Provider::new(move |number, request| match number {
            0 => {
                let mut response = error(429, "tokens", "slow down");
                let headers = response.headers_mut();
                headers.insert("date", "Sat, 01 Jan 2000 00:00:00 GMT".parse().unwrap());
                headers.insert("retry-after", wait.parse().unwrap());
                response
            }
            _ => answer(request),
        });
        assert_eq!(kgqa(&provider, 1).run(INPUT, 0).spent("tokens"), TOKENS);
        let requests = provider.requests();
        assert!(requests[1].at - requests[0].at >= Duration::from_secs(2), "{wait}");
    }
}

#[test]
fn a_429_uses_up_no_retry() {
    let provider = Provider::new(|number, request| {
        let mut response = if number < 8 { error(429, "requests", "") } else { answer(request) };
        response.headers_mut().insert("retry-after", "0.01".parse().unwrap());
        response
    });
    kgqa(&provider, 1).run(INPUT, 0);
    assert_eq!(provider.requests().len(), 9);
}

#[test]
fn a_bad_key_a_spent_quota_or_a_wrong_model_stops_the_run_at_once() {
    for (status, kind, cause) in [
        (401, "invalid_request_error", "check SYNTHESIZER_API_KEY"),
        (429, "insufficient_quota", "quota is spent"),
        (404, "invalid_request_error", "check the model's name"),
    ] {
        let provider = Provider::new(move |_, _| error(status, kind, "no"));
        let kgqa = kgqa(&provider, 2000);
        kgqa.run(&format!("{INPUT} --workers 1"), 1).says(cause);
        assert_eq!((provider.requests().len(), kgqa.take("qa.jsonl")), (1, None));
    }
}

#[test]
fn a_quota_that_ends_at_the_last_chunk_fails_the_run_and_a_resume_pays_for_that_alone() {
    let provider = Provider::new(|number, request| match number {
        19 => error(429, "insufficient_quota", "no"),
        _ => answer(request),
    });
    let kgqa = kgqa(&provider, 20);
    kgqa.run(&format!("{INPUT} --journal runs.db"), 1).says("quota is spent");
    kgqa.run(&format!("{INPUT} --journal runs.db --resume"), 0).says("wrote 20 pairs");
    assert_eq!(provider.requests().len(), 21);
}

#[test]
fn a_useless_answer_is_one_failed_item_and_is_paid_for() {
    let provider = Provider::new(|_, request| match request.text().trim() {
        "1. it is <0>" => completion(r#"{"relations": []}"#, "length"),
        "1. it is <1>" => completion("Sure! Here are the facts.", "stop"),
        "1. it is <2>" => completion(
            r#"{"relations":[{"sentence":2,"head":"a","tail":"b","question":"c"}]}"#,
            "stop",
        ),
        "1. it is <3>" => completion("", "content_filter"),
        "1. it is <4>" => error(400, "invalid_request_error", "too long"),
        "1. it is <5>" => completion("```json\n{\"relations\": []}\n```", "stop"),
        _ => answer(request),
    });
    let finished = kgqa(&provider, 50).run(INPUT, 0);
    assert_eq!(finished.says("wrote 44 pairs").node("build_kg")["items"]["failed"], 5);
    assert_eq!((provider.requests().len(), finished.spent("tokens")), (50, 49.0 * TOKENS));
    for cause in ["cut off", "malformed: expected value", "no sentence 2", "declined", "too long"] {
        assert!(finished.stdout.contains(cause) || finished.stderr.contains(cause), "{cause}");
    }
}

#[test]
fn a_budget_stops_the_run_and_a_larger_one_goes_on() {
    let provider = Provider::new(|_, request| answer(request));
    let kgqa = kgqa(&provider, 40);
    let args = format!("{INPUT} --journal runs.db --set build_kg.max_tokens=70");
    let spent = kgqa.run(&format!("{args} --token-budget 1000"), 1).says("budget").spent("tokens");
    assert!(spent > 0.0 && spent <= 1000.0, "{spent}");
    kgqa.run(&format!("{args} --token-budget 9000 --resume"), 0).says("wrote 40 pairs");
    assert_eq!(provider.requests().len(), 40);
}

#[test]
fn the_key_is_never_printed_or_stored() {
    for status in [400, 401, 404, 200] {
        let provider = Provider::new(move |_, _| match status {
            200 => completion(&json!({ "relations": KEY }).to_string(), "stop"),
            _ => error(status, "", &format!("what is {KEY}?")),
        });
        let kgqa = kgqa(&provider, 1);
        let run = kgqa.run(&format!("{INPUT} --journal runs.db --report r.html --trace t.json"), 1);
        let check = kgqa.call(&["check"]);
        let files =
            fs::read_dir(&kgqa.folder).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
        let files = files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        for text in files.chain([run.stdout, run.stderr, check.stdout, check.stderr]) {
            assert!(!text.contains(KEY), "{status}: {text}");
        }
    }
}

#[test]
fn half_a_model_is_an_error_and_no_run_by_rules() {
    let kgqa = Example::new(env!("CARGO_BIN_EXE_kgqa"));
    kgqa.run("--set build_kg.model=small", 1).says("needs both `model` and `base_url`");
    kgqa.run("--set build_kg.model=small --set build_kg.base_url=v1", 1).says("is not an address");
}
