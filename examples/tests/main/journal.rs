//! The controller, the journal and the cache from the command line.

use serde_json::{Value, json};

use crate::support::{Example, Finished};

fn kgqa() -> Example {
    let kgqa = Example::new(env!("CARGO_BIN_EXE_kgqa"));
    kgqa.write("docs/a.txt", "Port Avel lies on the River Senn. Mira Holt founded Port Avel.");
    kgqa.write("docs/b.txt", "The Grey Mill stands in Port Avel. Tomas Reed owns the Grey Mill.");
    kgqa.write("docs/c.txt", "The River Senn flows into Lake Orrin. Lake Orrin borders Westmark.");
    kgqa
}

const JOURNALLED: &str = "--journal runs.db --set read.input_file=docs";

fn json_of(finished: &Finished) -> Value {
    serde_json::from_str(&finished.stdout).unwrap()
}

/// The nodes that made an attempt.
fn ran(finished: &Finished) -> Vec<String> {
    let run = json_of(finished);
    let nodes = run["nodes"].as_array().unwrap().iter().filter(|node| node["attempts"] != 0);
    let mut ids: Vec<String> = nodes.map(|node| node["id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids
}

#[test]
fn editing_a_document_repeats_the_extraction_of_its_changed_chunks_alone() {
    let kgqa = kgqa();
    assert_eq!(kgqa.run(JOURNALLED, 0).node("build_kg")["attempts"], 3);
    assert_eq!(kgqa.run(JOURNALLED, 0).node("build_kg")["items"]["reused"], 3);

    kgqa.write("docs/b.txt", "The Grey Mill stands in Westmark. Tomas Reed owns the Grey Mill.");
    let extraction = kgqa.run(JOURNALLED, 0).node("build_kg");
    assert_eq!((&extraction["attempts"], &extraction["items"]["reused"]), (&json!(1), &json!(2)));
    let cached = kgqa.take("qa.jsonl").unwrap();
    kgqa.run("--set read.input_file=docs", 0);
    assert_eq!(cached, kgqa.take("qa.jsonl").unwrap());
}

#[test]
fn changing_a_param_repeats_its_node_and_what_that_changes() {
    let kgqa = kgqa();
    let id = json_of(&kgqa.run(JOURNALLED, 0))["run_id"].as_str().unwrap().to_owned();
    let resume =
        |setting: &str| kgqa.run(&format!("{JOURNALLED} --resume {id} --set {setting}"), 0);

    // Each document still makes one chunk.
    let same_chunks = resume("chunk.chunk_size=900");
    assert_eq!(ran(&same_chunks), ["chunk", "partition", "read"]);
    same_chunks.says("ran again: its params changed");
    let other_chunks = resume("chunk.chunk_size=40 --set chunk.chunk_overlap=0");
    // Other chunks give the same relations, so the pairs stay.
    assert_eq!(ran(&other_chunks), ["build_kg", "chunk", "partition", "read"]);
}

#[test]
fn a_resume_follows_an_edited_document_unless_told_to_reuse() {
    let kgqa = kgqa();
    let id = json_of(&kgqa.run(JOURNALLED, 0))["run_id"].as_str().unwrap().to_owned();
    let resume = |more: &str| kgqa.run(&format!("{JOURNALLED} --resume {id}{more}"), 0);
    kgqa.write("docs/b.txt", "The Grey Mill stands in Westmark.");
    let edited = resume("");
    edited.says("`read` redoes its stream, because `docs` changed").says("`--reuse read`");
    assert_eq!(edited.node("build_kg")["attempts"], 1);

    kgqa.write("docs/b.txt", "The Grey Mill stands in  Westmark. ");
    assert_eq!(ran(&resume(" --reuse read")), [""; 0]);
    assert_eq!(ran(&resume("")), [""; 0]);
    kgqa.run(&format!("{JOURNALLED} --reuse raed"), 2).says("did you mean `read`?");
}

#[test]
fn a_failed_run_is_listed_resumed_and_pruned() {
    let kgqa = kgqa();
    kgqa.write("faults.yaml", "fail: { generate: 1 }");
    let id = json_of(&kgqa.run(&format!("{JOURNALLED} --faults faults.yaml"), 1))["run_id"].clone();
    let runs = |more: &[&str]| kgqa.call(&[&["runs", "--journal", "runs.db"], more].concat());
    assert_eq!(json_of(&runs(&["--json"]))["runs"][0]["status"], "failed");
    assert!(runs(&[id.as_str().unwrap()]).stdout.contains("generate    failed"));

    let resumed = kgqa.run(&format!("{JOURNALLED} --resume"), 0);
    assert_eq!((&json_of(&resumed)["run_id"], ran(&resumed).join(" ")), (&id, "generate".into()));
    kgqa.run(&format!("{JOURNALLED} --resume"), 2).says("no unfinished run");
    assert_eq!(runs(&["--prune", "1h"]).stdout, "removed 0 runs and 0 cached results\n");
    assert_eq!(runs(&["--prune", "0s"]).stdout, "removed 1 run and 4 cached results\n");
}

#[test]
fn naming_the_wrong_file_or_run_is_bad_usage() {
    let kgqa = kgqa();
    kgqa.run("--journal docs/a.txt", 2).says("`docs/a.txt`: this is not an opweave journal");
    kgqa.run("--resume", 2).says("there is no journal to resume from");
    assert_eq!(kgqa.call(&["runs", "--journal", "runs.db"]).says("no such file").status, Some(2));
    for workers in ["0", "8..2", "0..2", "2..", "many"] {
        kgqa.run(&format!("--workers {workers}"), 2).says("a range such as `2..8`");
    }
}

#[test]
fn the_states_of_a_restarted_run_are_listed() {
    let kgqa = kgqa();
    let states = |failures: u32, status| {
        kgqa.write("faults.yaml", format!("fail: {{ generate: {failures} }}"));
        let finished = kgqa.run("--faults faults.yaml --max-failures 1 --workers 2..8", status);
        assert_eq!(finished.node("partition")["reused"], true);
        let states: Vec<String> =
            serde_json::from_value(json_of(&finished)["states"].clone()).unwrap();
        states.join(" ")
    };
    let restarted = "INITIALIZING SCHEDULING RUNNING RESTARTING SCHEDULING RUNNING SHUTTING_DOWN";
    assert_eq!(states(1, 0), format!("{restarted} FINISHED"));
    assert_eq!(states(2, 1), format!("{restarted} ERRORED"));
}

#[test]
fn check_says_which_files_a_resume_follows() {
    let said = kgqa().call(&["check"]).stdout;
    let note = "`generate` follows the files in `params.output`, but no folder there";
    assert!(said.contains(note), "{said}");
}

#[test]
fn a_resume_says_up_front_what_it_resumes_and_what_differs() {
    let kgqa = kgqa();
    kgqa.write("faults.yaml", "fail: { generate: 1 }");
    let failed = kgqa.run(&format!("{JOURNALLED} --faults faults.yaml"), 1);
    failed.says("repeat this command with `--resume ");
    kgqa.run(JOURNALLED, 0);
    let id = json_of(&failed)["run_id"].as_str().unwrap().to_owned();
    kgqa.run(&format!("{JOURNALLED} --resume"), 2).says(&format!("`{id}` was overtaken by run"));
    kgqa.write("one.txt", "Port Avel lies on the River Senn.");
    kgqa.run(&format!("build_kg --journal runs.db --resume {id} --set read.input_file=one.txt"), 0)
        .says("left out: `generate`, `partition`, `statistics`; `read`: its params changed");

    let listed = json_of(&kgqa.call(&["runs", "--journal", "runs.db", "--json", &id]));
    assert_eq!((&listed["nodes_done"], &listed["nodes_total"]), (&json!(3), &json!(4)));
    assert_eq!(listed["status"], "partial");
    let extraction =
        listed["nodes"].as_array().unwrap().iter().find(|node| node["id"] == "build_kg");
    assert_eq!(extraction.unwrap()["items"], 1);
}

#[test]
fn a_cache_and_a_fault_that_do_nothing_are_noted() {
    let kgqa = kgqa();
    kgqa.write("faults.yaml", "fail: { partition: 1 }");
    kgqa.run("build_kg --faults faults.yaml", 0)
        .says("note: the fault plan names `partition`, which does not run")
        .says("note: without a journal, `cache` does nothing for `build_kg`");
}

/// A limit on the size of files stands in for a full disk.
#[cfg(unix)]
#[test]
fn after_a_failed_write_the_run_says_what_a_resume_will_find() {
    let folder = tempfile::TempDir::new().unwrap();
    std::fs::create_dir(folder.path().join("docs")).unwrap();
    for number in 0..1000 {
        let text = format!("Port Avel{number} lies on the River Senn{number}.");
        std::fs::write(folder.path().join(format!("docs/{number}.txt")), text).unwrap();
    }
    let run = |limits: &str, flags: &str| {
        let script = format!(r#"{limits}; exec "$0" run {JOURNALLED} {flags}"#);
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-c", &script, env!("CARGO_BIN_EXE_kgqa")])
            .current_dir(&folder)
            .output()
            .unwrap()
    };
    let said = String::from_utf8(run(r#"trap "" XFSZ; ulimit -f 900"#, "").stderr).unwrap();
    let resumed: Value = serde_json::from_slice(&run("true", "--resume --json").stdout).unwrap();
    let nodes = resumed["nodes"].as_array().unwrap();
    let whole = nodes.iter().filter(|node| node["reused"] == true).count();
    assert!(
        said.contains(&format!("could not take all of its work: it has {whole} of 6 nodes")),
        "{said}"
    );
    let items = &nodes.iter().find(|node| node["id"] == "build_kg").unwrap()["items"]["reused"];
    assert_eq!(said.contains(&format!("and {items} item")), items != 0, "{said}");
}
