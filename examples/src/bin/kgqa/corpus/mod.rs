//! Documents from files: plain text, Markdown, and records with a `content` field.

mod markdown;

use std::fmt::{self, Display};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use opweave_examples::{Table, read_text};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::warn;
use unicode_segmentation::UnicodeSegmentation;
use walkdir::WalkDir;

const FORMATS: &str = ".txt, .md, .json, .jsonl or .csv";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Document {
    /// The file, relative to the input. It is a label: as a `PathBuf` the journal would follow it,
    /// and any edit would repeat all its chunks. Nor has it a record number, which an insertion
    /// would shift for every later record.
    pub(crate) source: String,
    /// Where it was read from, so that no output replaces it. `None` if it is built in.
    pub(crate) file: Option<String>,
    pub(crate) text: String,
}

pub(crate) fn built_in() -> Vec<Document> {
    let files = [
        ("computing.txt", include_str!("computing.txt")),
        ("rivers.txt", include_str!("rivers.txt")),
        ("rivers-zh.txt", include_str!("rivers-zh.txt")),
    ];
    files
        .map(|(source, text)| Document { source: source.into(), file: None, text: text.into() })
        .into()
}

/// Reads a file, or all below a folder in the order of their names. Hidden files are left out.
pub(crate) fn load(input: &Path) -> Result<Vec<Document>> {
    let (mut documents, mut others) = (Vec::new(), Vec::new());
    let walk = WalkDir::new(input).follow_links(true).sort_by_file_name().into_iter();
    let hidden = |entry: &walkdir::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !hidden(entry)) {
        let entry = entry.map_err(|error| anyhow!("cannot read {}: {error}", input.display()))?;
        let path = entry.path();
        if !entry.file_type().is_file() {
            continue;
        }
        let source = match entry.depth() {
            0 => entry.file_name().display().to_string(),
            _ => path.strip_prefix(input)?.display().to_string(),
        };
        let Some(parse) = parser(path) else {
            others.push(source);
            continue;
        };
        let texts = parse(&read_text(path)?);
        let texts = texts.with_context(|| format!("cannot read {}", path.display()))?;
        let texts = texts.into_iter().filter(|text| !text.trim().is_empty());
        let file = Some(path.display().to_string());
        documents.extend(texts.map(|text| Document {
            source: source.clone(),
            file: file.clone(),
            text,
        }));
    }
    ensure!(
        !documents.is_empty(),
        "{} holds no text that kgqa reads; give it {FORMATS}",
        input.display()
    );
    if let Some(first) = others.first() {
        warn!("files left out, as they are not {FORMATS}: {} (the first: {first})", others.len());
    }
    Ok(documents)
}

/// From a file's text to the texts of its documents.
type Parse = fn(&str) -> Result<Vec<String>>;

fn parser(path: &Path) -> Option<Parse> {
    Some(match path.extension()?.to_ascii_lowercase().to_str()? {
        "txt" => |text| Ok(vec![text.to_owned()]),
        "md" => |text| Ok(vec![markdown::prose(text)]),
        "json" | "jsonl" => json_records,
        "csv" => csv_records,
        _ => return None,
    })
}

/// Takes an array of records and a record per line alike, whatever the extension says.
fn json_records(text: &str) -> Result<Vec<String>> {
    let mut records = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter() {
        match value.context("it is not valid JSON")? {
            Value::Array(values) => records.extend(values),
            value => records.push(value),
        }
    }
    let content = |(record, number): (Value, usize)| {
        let mut fields = record.as_object().into_iter().flatten();
        match fields.find(|(key, _)| key.trim().eq_ignore_ascii_case("content")) {
            Some((_, Value::String(text))) => Ok(text.clone()),
            Some(_) => bail!("the `content` of record {number} is not text"),
            None => bail!("record {number} has no `content` field"),
        }
    };
    records.into_iter().zip(1..).map(content).collect()
}

fn csv_records(text: &str) -> Result<Vec<String>> {
    let Table { key, rows, .. } = Table::parse(text, "content")?;
    Ok(rows.into_iter().map(|mut row| row.cells.swap_remove(key)).collect())
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Statistics {
    documents: usize,
    /// A Chinese character counts as a word.
    words: usize,
    characters: usize,
}

impl Statistics {
    pub(crate) fn of(documents: &[Document]) -> Self {
        let total = |count: fn(&str) -> usize| documents.iter().map(|d| count(&d.text)).sum();
        Self {
            documents: documents.len(),
            words: total(|text| text.unicode_words().count()),
            characters: total(|text| text.chars().count()),
        }
    }
}

impl Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { documents, words, characters } = self;
        write!(f, "documents: {documents}, words: {words}, characters: {characters}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_without_text_is_named() {
        assert_eq!(json_records(r#"[{"content":"a"}] {"Content":"b"}"#).unwrap(), ["a", "b"]);
        let error = json_records("{\"content\":\"a\"}\n{\"text\":\"b\"}").unwrap_err();
        assert_eq!(error.to_string(), "record 2 has no `content` field");
    }
}
