//! Question and answer pairs from documents, by way of a knowledge graph.
//!
//! ```text
//! read ─┬─ chunk ── build_kg (per chunk) ── partition ── generate
//!       ├─────────────────────────────────────────────────┘
//!       └─ statistics
//! ```
//!
//! It is rule-based: patterns for English and Chinese find the relations, and no model is called.
//! The ops have GraphGen's names and order, so its pipeline files for them load as they are.

mod chunks;
mod corpus;
mod graph;
mod pairs;
mod rules;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use opweave::{Workflow, op};
use opweave_examples::{home, write_file};
use serde::{Deserialize, Serialize};
use tracing::info;

use chunks::{Chunk, ChunkParams};
use corpus::{Document, Statistics};
use graph::{Community, PartitionParams};
use pairs::{DataFormat, Method};
use rules::Relation;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct ReadParams {
    /// A file or folder of .txt, .md, .json, .jsonl or .csv. Default: a small built-in corpus.
    #[serde(deserialize_with = "home::optional_path")]
    input_file: Option<PathBuf>,
}

/// Reads the documents.
#[op]
fn read(#[params] params: &ReadParams) -> Result<Vec<Document>> {
    match &params.input_file {
        Some(path) => corpus::load(path),
        None => Ok(corpus::built_in()),
    }
}

/// Counts the corpus, beside the main line of work.
#[op(deps = [read])]
fn statistics(read: &[Document]) -> Statistics {
    let counted = Statistics::of(read);
    info!("{counted}");
    counted
}

/// Cuts the documents into chunks of whole sentences.
#[op(deps = [read])]
fn chunk(read: &[Document], #[params] params: &ChunkParams) -> Result<Vec<Chunk>> {
    let ChunkParams { chunk_size, chunk_overlap } = *params;
    ensure!(
        chunk_overlap < chunk_size,
        "chunk_overlap ({chunk_overlap}) must be less than chunk_size ({chunk_size})"
    );
    Ok(read.iter().flat_map(|document| chunks::split(document, params)).collect())
}

/// Finds the entities and relations of each chunk, by rules.
// A model call would go here: make the function async, give it a `#[resource]` client, and add
// `pool = "llm", retries = 3, timeout = "60s"`. With a journal, `cache` then pays for each chunk
// once.
#[op(deps = [chunk], each = chunk, cache)]
fn build_kg(chunk: &Chunk) -> Vec<Relation> {
    rules::extract(chunk)
}

/// Joins the relations into one graph, and divides that into connected communities.
#[op(deps = [build_kg])]
fn partition(build_kg: &[Vec<Relation>], #[params] params: &PartitionParams) -> Vec<Community> {
    graph::communities(build_kg.iter().flatten(), params)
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
#[op(deps = [partition, read])]
fn generate(
    partition: &[Community],
    read: &[Document],
    #[params] params: &GenerateParams,
) -> Result<usize> {
    ensure!(
        !partition.is_empty(),
        "the input yields no pair: the rules found no relation. They need whole English or \
         Chinese sentences, like \"The Rhine flows into the North Sea.\""
    );
    let pairs = params.method.pairs(partition);
    ensure!(
        !pairs.is_empty(),
        "the input yields no pair: this method needs two relations of one entity in a community; \
         raise `max_units_per_community`, or use the method `atomic`"
    );
    let lines: String = pairs.iter().map(|pair| params.data_format.line(pair)).collect();
    write_file(&params.output, lines, read.iter().filter_map(|document| document.file.as_deref()))?;
    info!("wrote {} rule-based pairs to {}", pairs.len(), params.output.display());
    Ok(pairs.len())
}

fn main() -> ExitCode {
    opweave::cli::main(Workflow::all())
}
