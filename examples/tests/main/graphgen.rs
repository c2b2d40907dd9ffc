//! kgqa on files in GraphGen's layout of `nodes`.

use crate::support::Example;

const FILE: &str = "\
global_params: { working_dir: cache }
nodes:
  - id: texts
    op_name: read
    dependencies: []
    params: { input_path: [a.txt, more] }
  - { id: cut, op_name: chunk, dependencies: [texts], params: { chunk_size: 99, separators: [x] } }
  - id: graph
    op_name: build_kg
    type: map_batch
    execution_params: { replicas: 4 }
    dependencies: [cut]
  - { id: parts, op_name: partition, dependencies: [graph], params: { method: dfs } }
  - { id: qa, op_name: generate, dependencies: [parts], save_output: true }
";

fn kgqa(file: &str) -> Example {
    let kgqa = Example::new(env!("CARGO_BIN_EXE_kgqa"));
    kgqa.write("a.txt", "The Rhine flows into the North Sea.");
    kgqa.write("more/b.txt", "Ada Lovelace was born in 1815.");
    kgqa.write("g.yaml", file);
    kgqa
}

#[test]
fn a_file_runs_and_its_idle_settings_are_noted() {
    let kgqa = kgqa(FILE);
    kgqa.run("--pipeline g.yaml", 0).says(
        "note: g.yaml: these settings have no effect here: `global_params.working_dir`, \
         `cut.params.separators`, `graph.type`, `graph.execution_params.replicas`\n",
    );
    assert_eq!(kgqa.take("qa.jsonl").unwrap().lines().count(), 2);
    kgqa.run("--pipeline=g.yaml --set texts.input_file=more", 0);
    assert_eq!(kgqa.take("qa.jsonl").unwrap().lines().count(), 1);
    kgqa.run("--pipeline g.yaml --set qa.output=g.yaml", 1).says("is an input of this run");
}

#[test]
fn each_of_several_outputs_has_its_own_file() {
    let second =
        "{ id: chat, op_name: generate, dependencies: [parts], params: { data_format: ChatML } }";
    let kgqa = kgqa(&format!("{FILE}  - {second}"));
    kgqa.run("--pipeline g.yaml", 0);
    assert!(kgqa.take("qa.jsonl").unwrap().contains("instruction"));
    assert!(kgqa.take("chat.jsonl").unwrap().contains("messages"));
}

#[test]
fn what_kgqa_lacks_is_refused_by_name_and_line() {
    for (from, to, line, name) in [
        ("op_name: build_kg", "op_name: quiz", "g.yaml: line 8:", "no op `quiz`"),
        ("method: dfs", "method: ece", "g.yaml: line 13:", "`ece`"),
        ("chunk_size", "chunk_sise", "g.yaml: line 7:", "`chunk_sise`"),
        ("[cut]", "[cute]", "g.yaml: line 8:", "`cute`"),
        ("type:", "kind:", "line 10", "`kind`"),
    ] {
        kgqa(&FILE.replace(from, to)).run("--pipeline g.yaml", 2).says(line).says(name);
    }
}

/// GraphGen's own file and input, unmodified, from `$OPWEAVE_GRAPHGEN` or beside the repository.
#[cfg(feature = "external")]
mod upstream {
    use std::fs;
    use std::path::{Path, PathBuf};

    #[test]
    fn the_atomic_example_runs() {
        let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/graphgen");
        let folder = std::env::var_os("OPWEAVE_GRAPHGEN").map_or_else(beside, PathBuf::from);
        let read = |name| fs::read_to_string(folder.join("current").join(name)).unwrap();
        let kgqa = super::kgqa(&read("atomic_config.yaml"));
        let input = "examples/input_examples/json_demo.json";
        kgqa.write(input, read(input));
        kgqa.run("--pipeline g.yaml", 0).says("`global_params.graph_backend`");
        assert!(kgqa.take("qa.jsonl").unwrap().contains(r#""sources":["json_demo.json"]"#));
    }
}
