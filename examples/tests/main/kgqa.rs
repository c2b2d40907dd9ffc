use serde_json::{Value, json};

use crate::support::Example;

const RHINE: &str = "The Rhine flows into the North Sea, slowly.";
const SEA: &str = "The North Sea is a shallow sea.";

fn kgqa() -> Example {
    Example::new(env!("CARGO_BIN_EXE_kgqa"))
}

fn records(kgqa: &Example, name: &str) -> Vec<Value> {
    kgqa.take(name).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_built_in_corpus_gives_the_same_bytes_with_any_number_of_workers() {
    let kgqa = kgqa();
    kgqa.run("--workers 1", 0).says("pairs to qa.jsonl");
    let pairs = kgqa.take("qa.jsonl").unwrap();
    assert!(pairs.contains("When was Ada Lovelace born?") && pairs.contains("黄河注入哪里？"));
    kgqa.run("--workers 8", 0);
    assert_eq!(kgqa.take("qa.jsonl").unwrap(), pairs);
}

#[test]
fn every_input_format_gives_the_same_pair() {
    let kgqa = kgqa();
    let utf16 = format!("\u{feff}{RHINE}\r\n").encode_utf16().flat_map(u16::to_be_bytes).collect();
    for (name, contents) in [
        ("a.txt", utf16),
        ("b.MD", format!("# Rivers\n{}", RHINE.replace("Rhine", "[Rhine](x)")).into_bytes()),
        ("b.md", format!("<center>{}</center>", RHINE.replace("North ", "North<br>")).into()),
        ("c.json", json!([{ "type": "text", "content": RHINE }]).to_string().into()),
        ("d.jsonl", format!("\n{}\n", json!({ "content": RHINE })).into()),
        ("e.csv", format!("Rivers\n\nId;Content\n1;{RHINE}\n;\n").into()),
    ] {
        kgqa.write(name, contents);
        kgqa.run(&format!("--set read.input_file={name}"), 0);
        let question = "What does the Rhine flow into?";
        let pair =
            json!({ "instruction": question, "input": "", "output": RHINE, "sources": [name] });
        assert_eq!(records(&kgqa, "qa.jsonl"), [pair]);
    }
}

#[test]
fn a_pipeline_file_uses_ops_twice_for_two_sets() {
    let kgqa = kgqa();
    kgqa.write("sets.yaml", include_str!("../../pipelines/two-sets.yaml"));
    kgqa.write("docs/a.txt", RHINE);
    kgqa.write("docs/more/b.txt", SEA);
    kgqa.run("--pipeline sets.yaml --set read.input_file=docs", 0);
    let answer = format!("{RHINE} {SEA}");
    let turns = json!([
        { "from": "human", "value": "The Rhine flows into the X, slowly. What is the X?" },
        { "from": "gpt", "value": answer },
    ]);
    let hop = json!({ "conversations": turns, "sources": ["a.txt", "more/b.txt"] });
    assert_eq!(records(&kgqa, "multi_hop.jsonl"), [hop]);
    let messages = json!([
        { "role": "user", "content": "What is known about the North Sea?" },
        { "role": "assistant", "content": format!("{SEA} {RHINE}") },
    ]);
    assert_eq!(records(&kgqa, "aggregated.jsonl")[0]["messages"], messages);
}

#[test]
fn bad_input_is_an_error_that_names_its_cause() {
    let kgqa = kgqa();
    kgqa.write("atomic.yaml", include_str!("../../pipelines/atomic.yaml"));
    kgqa.write("list.txt", "eggs, milk");
    kgqa.write("docs/old.txt", b"caf\xe9");
    kgqa.write("scan.pdf", "%PDF");
    for (args, status, cause) in [
        ("--set read.input_file=list.txt", 1, "the input yields no pair"),
        ("--set read.input_file=docs", 1, "cannot read docs/old.txt"),
        ("--set read.input_file=gone.txt", 1, "cannot read gone.txt"),
        ("--set read.input_file=scan.pdf", 1, "give it .txt, .md, .json, .jsonl or .csv"),
        ("--set chunk.chunk_size=0", 1, "must be less than chunk_size"),
        ("--pipeline atomic.yaml --set generate.method=multi_hop", 1, "max_units_per_community"),
        ("--set partition.method=leiden", 2, "`dfs`"),
        ("--set generate.method=cot", 2, "`multi_hop`"),
    ] {
        kgqa.run(args, status).says(cause);
        assert_eq!(kgqa.take("qa.jsonl"), None);
    }
}

#[test]
fn records_without_text_are_left_out_with_a_count() {
    let kgqa = kgqa();
    let image = json!({ "type": "image", "content": { "img_path": "a.png" } });
    kgqa.write("a.jsonl", format!("{}\n{image}\n{{}}", json!({ "content": RHINE })));
    kgqa.run("--set read.input_file=a.jsonl", 0)
        .says("in `content`: 2 (the first: record 2 of a.jsonl)");
    assert_eq!(records(&kgqa, "qa.jsonl").len(), 1);

    kgqa.write("a.jsonl", image.to_string());
    kgqa.run("--set read.input_file=a.jsonl", 1).says("a.jsonl holds no text");
    kgqa.write("a.jsonl", format!("{}\n{{oops", json!({ "content": RHINE })));
    kgqa.run("--set read.input_file=a.jsonl", 1).says("cannot read a.jsonl").says("line 2");
    assert_eq!(kgqa.take("qa.jsonl"), None);
}

#[test]
fn no_document_or_chunk_is_held_until_the_input_ends() {
    let checked = kgqa().call(&["check"]);
    let said = checked.stdout + &checked.stderr;
    assert!(said.contains("ok: 6 nodes") && !said.contains("held whole"), "{said}");
}

#[test]
fn an_edit_repeats_the_extraction_of_its_own_chunk_alone() {
    let kgqa = kgqa();
    let text: String =
        (0..9).map(|n| format!("Pump P{n} uses valve V{n}, and no other.\n\n")).collect();
    kgqa.write("docs/a.txt", &text);
    kgqa.write("docs/b.txt", RHINE);
    let args = "--journal runs.db --set read.input_file=docs \
        --set chunk.chunk_size=60 --set chunk.chunk_overlap=0";
    assert_eq!(kgqa.run(args, 0).node("build_kg")["attempts"], 10);
    assert_eq!(kgqa.run(args, 0).node("build_kg")["attempts"], 0);
    kgqa.write("docs/a.txt", text.replace("valve V4", "the spare valve V4"));
    assert_eq!(kgqa.run(args, 0).node("build_kg")["attempts"], 1);
    assert!(kgqa.take("qa.jsonl").unwrap().contains("the spare valve"));
}

#[test]
fn a_resume_follows_an_edited_input_and_a_deleted_output() {
    let kgqa = kgqa();
    kgqa.write("docs/a.txt", RHINE);
    let args = "--journal runs.db --set read.input_file=docs";
    let first: Value = serde_json::from_str(&kgqa.run(args, 0).stdout).unwrap();
    let resume = || kgqa.run(&format!("{args} --resume {}", first["run_id"].as_str().unwrap()), 0);
    assert_eq!(resume().node("generate")["attempts"], 0);
    kgqa.write("docs/b.txt", SEA);
    resume();
    let pairs = kgqa.take("qa.jsonl").unwrap();
    assert!(pairs.contains(SEA), "{pairs}");
    assert_eq!(resume().node("build_kg")["attempts"], 0);
    assert_eq!(kgqa.take("qa.jsonl").unwrap(), pairs);
}
