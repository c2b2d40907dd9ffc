//! Composing workflows: one sub-pipeline for three tables, and a loop of drafts until one is short enough.
//!
//! `cargo run --bin newsletter -- run --journal runs.db --input max_words=14`

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context as _, bail};
use opweave::{Context, Error, Workflow, op};

const TABLES: [(&str, &str); 3] = [("apples", "12 18 24"), ("pears", "9 7 5"), ("plums", "4 4 10")];

/// Who words the drafts. A test, or a real model, is another implementation.
trait Editor: Send + Sync {
    fn shorten(&self, text: &str) -> String;
}

/// Strikes out one needless word at a time.
struct RedPencil;

impl Editor for RedPencil {
    fn shorten(&self, text: &str) -> String {
        let needless = [" really", " in total", " crates of", " this week"];
        needless
            .iter()
            .find(|words| text.contains(*words))
            .map_or(text.to_owned(), |words| text.replace(words, ""))
    }
}

// The sub-pipeline for one table.

/// A table's cells, which its parent provides.
#[op]
fn cells() -> String;

#[op(deps = [cells])]
fn numbers(cells: &str) -> Result<Vec<u32>, std::num::ParseIntError> {
    cells.split_whitespace().map(str::parse).collect()
}

#[op(deps = [numbers])]
fn total(numbers: &[u32]) -> u32 {
    numbers.iter().sum()
}

// One round of the loop.

/// The last draft, which its parent provides.
#[op]
fn previous() -> String;

#[op(deps = [previous], pool = "editor")]
fn draft(previous: &str, #[resource] editor: &dyn Editor) -> String {
    editor.shorten(previous)
}

// The workflow.

#[op]
fn tables() -> Vec<(String, String)> {
    TABLES.map(|(fruit, sold)| (fruit.to_owned(), sold.to_owned())).into()
}

/// Runs the sub-pipeline for each table.
#[op(deps = [tables as table], each = table)]
async fn sales(table: &(String, String), #[context] cx: &Context) -> Result<String, Error> {
    let (fruit, sold) = table;
    let run = cx.run(fruit, &Workflow::of::<total>().provide::<cells>(sold.clone())).await?;
    Ok(format!("{} crates of {fruit}", run.output::<total>()?))
}

/// How long the newsletter may be.
#[op]
fn max_words() -> usize;

/// Has drafts made until one is short enough. It shares a pool of one with its children.
#[op(deps = [sales, max_words], pool = "editor")]
async fn newsletter(
    sales: &[String],
    max_words: usize,
    #[context] cx: &Context,
) -> anyhow::Result<String> {
    let mut text = format!("We really sold {} in total this week.", sales.join(", "));
    for round in 1..=5 {
        if text.split_whitespace().count() <= max_words {
            return Ok(text);
        }
        let child = Workflow::of::<draft>().provide::<previous>(text);
        let run = cx.run(format!("round {round}"), &child).await.context("a draft has failed")?;
        text = run.output::<draft>()?.clone();
    }
    bail!("five drafts were all longer than {max_words} words; raise `--input max_words=..`")
}

#[op(deps = [newsletter])]
fn publish(newsletter: &str) {
    println!("{newsletter}");
}

fn main() -> ExitCode {
    let workflow = Workflow::of::<publish>().provide::<max_words>(12).pool("editor", 1);
    opweave::cli::main(workflow.resource_dyn::<dyn Editor>(Arc::new(RedPencil)))
}
