//! Every option at once: documents become chunks, answers, rows and records.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;
use std::sync::Arc;

use opweave::{Context, Failure, Reader, Workflow, op};

trait Chat: Send + Sync {
    fn model(&self) -> &str;
    fn ask(&self, text: &str) -> Result<String, String>;
}

struct Shouting;

impl Chat for Shouting {
    fn model(&self) -> &str {
        "shouting"
    }

    fn ask(&self, text: &str) -> Result<String, String> {
        if text == "rude" { Err("refused".to_owned()) } else { Ok(text.to_uppercase()) }
    }
}

struct Chunk {
    text: String,
}

struct Pair(String);

#[op(stream)]
fn doc(#[params] path: &PathBuf) -> io::Result<impl Iterator<Item = io::Result<String>>> {
    Ok(BufReader::new(File::open(path)?).lines())
}

#[op(deps = [doc], each = doc, flatten)]
fn chunk(doc: &str) -> Vec<Chunk> {
    doc.split_whitespace().map(|text| Chunk { text: text.to_owned() }).collect()
}

#[op(deps = [chunk], each = chunk, pool = "llm", cost(tokens = chunk.text.len() / 4 + 300),
     key = llm.model(), uses = [llm.model()], max_failed_items = 1)]
async fn answer(
    chunk: &Chunk,
    #[resource] llm: &dyn Chat,
    #[context] _cx: &Context,
) -> Result<String, String> {
    llm.ask(&chunk.text)
}

#[op(deps = [chunk, answer], each = [chunk, answer], flatten)]
fn pair(chunk: &Chunk, answer: &str) -> Option<Pair> {
    (chunk.text != answer).then(|| Pair(format!("{}={answer}", chunk.text)))
}

#[op(deps = [pair as pairs], each = pairs, batch = 32, cost(rows = pairs.len()))]
async fn row(pairs: &[&Pair]) -> Result<Vec<String>, String> {
    Ok(pairs.iter().map(|pair| format!("<{}>", pair.0)).collect())
}

#[op(deps = [doc, row as rows], each = doc, gather = rows)]
fn record(rows: &[&str], doc: &str) -> String {
    format!("{doc}: {}", rows.concat())
}

#[op(deps = [record as records])]
async fn write(mut records: Reader<String>) -> Result<Vec<String>, Failure> {
    let mut written = Vec::new();
    while let Some(record) = records.next().await? {
        written.push(record.to_string());
    }
    Ok(written)
}

#[tokio::test(start_paused = true)]
async fn each_document_becomes_a_record() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("docs.txt");
    std::fs::write(&path, "a b\n\nLOUD rude c\n").unwrap();
    let workflow = Workflow::of::<write>().params::<doc>(path).pool("llm", 2);
    let run = workflow.resource_dyn::<dyn Chat>(Arc::new(Shouting)).run().await.unwrap();
    assert_eq!(run.output::<write>().unwrap(), &["a b: <a=A><b=B>", ": ", "LOUD rude c: <c=C>"]);
}
