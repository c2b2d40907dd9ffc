//! GraphGen's own pipeline files, unmodified, against ops with its names and declared deps.
//!
//! The files are in `../shared/graphgen` beside the repository, or in `$OPWEAVE_GRAPHGEN`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opweave::{Context, Workflow, op};
use serde_json::{Value, json};

/// Each node that has ended, with its params.
type Log = Arc<Mutex<Vec<(String, Value)>>>;

/// Stages that are upstream take longer, so a missing edge changes the order of the log.
async fn record(cx: &Context, log: &Log, params: &Value, seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    log.lock().unwrap().push((cx.node_id().to_owned(), params.clone()));
}

macro_rules! recording_ops {
    ($($name:ident($($dep:ident: $input:ident)?) -> $output:ident in $seconds:literal;)*) => {$(
        struct $output;

        #[op(deps = [$($dep)?])]
        async fn $name(
            $($dep: &$input,)?
            #[params] params: &Value,
            #[resource] log: &Log,
            #[context] cx: &Context,
        ) -> $output {
            $(let _: &$input = $dep;)?
            record(cx, log, params, $seconds).await;
            $output
        }
    )*};
}

recording_ops! {
    read() -> Documents in 128;
    chunk(read: Documents) -> Chunks in 64;
    search(read: Documents) -> Results in 32;
    build_kg(chunk: Chunks) -> Graph in 16;
    extract(chunk: Chunks) -> Records in 8;
    quiz_and_judge(build_kg: Graph) -> Judged in 4;
    partition(build_kg: Graph) -> Communities in 2;
    generate(partition: Communities) -> Pairs in 1;
}

async fn recorded(file: &str) -> Value {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/graphgen");
    let folder = std::env::var_os("OPWEAVE_GRAPHGEN").map_or_else(beside, PathBuf::from);
    let log = Log::default();
    // Naming the ops keeps others of the same names in this binary out of the question.
    let ops = Workflow::of::<(search, extract, quiz_and_judge, generate)>().resource(log.clone());
    ops.with_yaml_file(folder.join(file)).unwrap().run().await.unwrap();
    json!(*log.lock().unwrap())
}

#[tokio::test(start_paused = true)]
async fn atomic() {
    assert_eq!(
        recorded("atomic_config.yaml").await,
        json!([
            ["read", {"input_file": "resources/input_examples/json_demo.json"}],
            ["chunk", {"chunk_size": 1024, "chunk_overlap": 100}],
            ["build_kg", null],
            ["partition", {"method": "dfs", "method_params": {"max_units_per_community": 1}}],
            ["generate", {"method": "atomic", "data_format": "Alpaca"}],
        ])
    );
}

#[tokio::test(start_paused = true)]
async fn in_aggregated_partition_waits_for_the_quiz_and_still_reads_the_graph() {
    assert_eq!(
        recorded("aggregated_config.yaml").await,
        json!([
            ["read", {"input_file": "resources/input_examples/jsonl_demo.jsonl"}],
            ["chunk", {"chunk_size": 1024, "chunk_overlap": 100}],
            ["build_kg", null],
            ["quiz_and_judge", {"quiz_samples": 2, "re_judge": false}],
            ["partition", {"method": "ece", "method_params": {
                "max_units_per_community": 20,
                "min_units_per_community": 5,
                "max_tokens_per_community": 10240,
                "unit_sampling": "max_loss",
            }}],
            ["generate", {"method": "aggregated", "data_format": "ChatML"}],
        ])
    );
}

#[tokio::test(start_paused = true)]
async fn extraction() {
    assert_eq!(
        recorded("schema_guided_extraction_config.yaml").await,
        json!([
            ["read", {"input_file": "resources/input_examples/extract_demo.txt"}],
            ["chunk", {"chunk_size": 20480, "chunk_overlap": 2000, "separators": []}],
            ["extract", {
                "method": "schema_guided",
                "schema_file": "graphgen/templates/extraction/schemas/legal_contract.json",
            }],
        ])
    );
}
