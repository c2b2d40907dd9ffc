//! Question and answer pairs from documents, by way of a knowledge graph.
//!
//! ```text
//! read ═╦═ chunk ══ build_kg ══ partition ── generate
//!       ╚═ statistics
//! ```
//!
//! Documents and chunks stream along the double lines. A model finds the relations if one is named,
//! and otherwise patterns for English and Chinese do. The ops have GraphGen's names and order.

mod chunks;
mod command;
mod corpus;
mod graph;
mod graphgen;
mod model;
mod pairs;
mod rules;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use opweave::{Context, Reader, Workflow, op};
use opweave_examples::{home, write_file};
use serde::{Deserialize, Serialize};
use tracing::info;

use chunks::{Chunk, ChunkParams};
use corpus::{Document, Statistics};
use graph::{Community, PartitionParams};
use model::{Llm, LlmError, ModelParams};
use pairs::{DataFormat, Method};
use rules::Relation;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct ReadParams {
    /// A file or folder of .txt, .md, .json, .jsonl or .csv. Default: a small built-in corpus.
    #[serde(deserialize_with = "home::optional_path")]
    input_file: Option<PathBuf>,
    /// Several of them, unless `input_file` is given.
    #[serde(deserialize_with = "home::paths")]
    input_path: Vec<PathBuf>,
}

/// Reads the documents.
#[op(stream)]
fn read(#[params] params: &ReadParams) -> impl Iterator<Item = Result<Document>> {
    let inputs = params.input_file.as_ref().map_or(&params.input_path[..], std::slice::from_ref);

    let built_in = if inputs.is_empty() { corpus::built_in() } else { Vec::new() };
    built_in.into_iter().map(Ok).chain(inputs.iter().flat_map(|input| corpus::load(input)))
}

/// Counts the corpus, beside the main line of work.
#[op(deps = [read])]
fn statistics(read: Reader<Document>) -> Result<Statistics> {
    let mut counted = Statistics::default();
    for document in read {
        counted.add(&*document?);
    }
    info!("{counted}");
    Ok(counted)
}

/// Cuts the documents into chunks of whole sentences.
#[op(deps = [read], each = read, flatten)]
fn chunk(read: &Document, #[params] params: &ChunkParams) -> Result<Vec<Chunk>> {
    let ChunkParams { chunk_size, chunk_overlap } = *params;
    ensure!(
        chunk_overlap < chunk_size,
        "chunk_overlap ({chunk_overlap}) must be less than chunk_size ({chunk_size})"
    );
    Ok(chunks::split(read, params))
}

/// Finds the entities and relations of each chunk, with a model or by rules.
// With a journal, `cache` pays for each chunk once, and `uses` makes that once for each model.
#[op(
    deps = [chunk], each = chunk, max_failed_items = "10%",
    cache, uses = [llm.model(params), llm.base_url(params)],
    pool = "llm", cost(requests = u8::from(llm.is_named(params)), tokens = llm.tokens(chunk, params)),
    timeout = "5m", retries = 4, jitter, retry_if = LlmError::may_pass,
)]
async fn build_kg(
    chunk: &Chunk,
    #[params] params: &ModelParams,
    #[resource] llm: &Llm,
    #[context] cx: &Context,
) -> Result<Vec<Relation>, LlmError> {
    match llm.is_named(params) {
        true => llm.extract(chunk, params, cx).await,
        false => Ok(rules::extract(chunk)),
    }
}

/// Joins the relations into one graph, and divides that into connected communities.
#[op(deps = [build_kg])]
fn partition(
    build_kg: Reader<Vec<Relation>>,
    #[params] params: &PartitionParams,
    #[resource] llm: &Llm,
) -> Result<Vec<Community>> {
    let mut relations = Vec::new();
    for found in build_kg {
        relations.extend_from_slice(&found?);
    }
    // A quota that ends near the end fails few enough chunks to be tolerated.
    llm.check()?;
    Ok(graph::communities(&relations, params))
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
struct GenerateParams {
    method: Method,
    data_format: DataFormat,
    #[serde(deserialize_with = "home::path")]
    output: PathBuf,
}

impl Default for GenerateParams {
    fn default() -> Self {
        Self { method: Method::Atomic, data_format: DataFormat::Alpaca, output: "qa.jsonl".into() }
    }
}

/// Writes the pairs as JSON Lines, never over a document, and gives their number.
// The journal follows `output`, so a resumed run writes it again only if it was changed or deleted.
#[op(deps = [partition])]
fn generate(partition: &[Community], #[params] params: &GenerateParams) -> Result<usize> {
    ensure!(
        !partition.is_empty(),
        "the input yields no pair: no relation was found. Without a model, that takes whole \
         English or Chinese sentences, like \"The Rhine flows into the North Sea.\""
    );
    let pairs = params.method.pairs(partition);
    ensure!(
        !pairs.is_empty(),
        "the input yields no pair: this method needs two relations of one entity in a community; \
         raise `max_units_per_community`, or use the method `atomic`"
    );
    let lines: String = pairs.iter().map(|pair| params.data_format.line(pair)).collect();
    let output = &params.output;
    // By its content, since `read` may have run on another day or machine.
    ensure!(
        !corpus::is_document(output),
        "{} holds a document, and may be an input of this run; give `output` another file",
        output.display()
    );
    write_file(output, lines, [])?;
    info!("wrote {} pairs to {}", pairs.len(), output.display());
    Ok(pairs.len())
}

fn main() -> ExitCode {
    command::main(Workflow::all().resource(Llm::from_env()))
}
