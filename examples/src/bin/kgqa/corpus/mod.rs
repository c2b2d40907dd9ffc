//! Documents from files and folders, one at a time.

mod formats;
mod markdown;

use std::fmt::{self, Display};
use std::iter;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use tracing::warn;
use unicode_segmentation::UnicodeSegmentation;
use walkdir::{DirEntry, WalkDir};

use formats::{FORMATS, Texts};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Document {
    /// The file, relative to the input. It is a label: as a `PathBuf` the journal would follow it,
    /// and any edit would repeat all its chunks. Nor has it a record number, which an insertion
    /// would shift for every later record.
    pub(crate) source: String,
    pub(crate) text: String,
}

pub(crate) fn built_in() -> Vec<Document> {
    let files = [
        ("computing.txt", include_str!("computing.txt")),
        ("rivers.txt", include_str!("rivers.txt")),
        ("rivers-zh.txt", include_str!("rivers-zh.txt")),
    ];
    files.map(|(source, text)| Document { source: source.into(), text: text.into() }).into()
}

/// The file, or all below the folder in the order of their names. Hidden files are left out.
fn walk(input: &Path) -> impl Iterator<Item = walkdir::Result<DirEntry>> + use<> {
    let is_hidden = |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let entries = WalkDir::new(input).follow_links(true).sort_by_file_name().into_iter();
    entries
        .filter_entry(move |entry| entry.depth() == 0 || !is_hidden(entry))
        .filter(|entry| entry.as_ref().map_or(true, |entry| entry.file_type().is_file()))
}

/// Whether [`load`] would find text in this file, other than pairs that were written to a `.txt`.
pub(crate) fn is_document(path: &Path) -> bool {
    let texts = formats::reader(path).filter(|_| path.is_file()).and_then(|read| read(path).ok());
    let mut texts = texts.into_iter().flatten().map_while(Result::ok);
    texts.any(|text| !text.trim().is_empty() && !text.starts_with("{\""))
}

/// Reads no more of `input` than the next document needs. It ends at the first error.
pub(crate) fn load(input: &Path) -> impl Iterator<Item = Result<Document>> + use<> {
    let mut loader = Loader {
        input: input.to_owned(),
        files: walk(input),
        open: None,
        has_text: false,
        other_files: LeftOut::default(),
        empty_records: LeftOut::default(),
    };
    let mut is_over = false;
    iter::from_fn(move || {
        let next = if is_over { None } else { loader.next().transpose() };
        is_over = !matches!(next, Some(Ok(_)));
        next
    })
}

struct Loader<F> {
    input: PathBuf,
    files: F,
    open: Option<OpenFile>,
    has_text: bool,
    other_files: LeftOut,
    empty_records: LeftOut,
}

struct OpenFile {
    path: PathBuf,
    source: String,
    texts: iter::Enumerate<Texts>,
}

impl<F: Iterator<Item = walkdir::Result<DirEntry>>> Loader<F> {
    fn next(&mut self) -> Result<Option<Document>> {
        loop {
            if let Some(document) = self.next_in_file()? {
                self.has_text = true;
                return Ok(Some(document));
            }
            let Some(entry) = self.files.next() else { break };
            let input = self.input.display();
            self.open(entry.map_err(|error| anyhow!("cannot read {input}: {error}"))?)?;
        }
        self.empty_records.warn("records left out, as they have no text in `content`");
        ensure!(
            self.has_text,
            "{} holds no text that kgqa reads; give it {FORMATS}",
            self.input.display()
        );
        self.other_files.warn(&format!("files left out, as they are not {FORMATS}"));
        Ok(None)
    }

    fn next_in_file(&mut self) -> Result<Option<Document>> {
        let Some(OpenFile { path, source, texts }) = &mut self.open else { return Ok(None) };
        for (index, text) in texts {
            let text = text.map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
            if !text.trim().is_empty() {
                return Ok(Some(Document { source: source.clone(), text }));
            }
            self.empty_records.add(|| format!("record {} of {source}", index + 1));
        }
        self.open = None;
        Ok(None)
    }

    fn open(&mut self, entry: DirEntry) -> Result<()> {
        let source = match entry.depth() {
            0 => entry.file_name().display().to_string(),
            _ => entry.path().strip_prefix(&self.input)?.display().to_string(),
        };
        let path = entry.into_path();
        match formats::reader(&path) {
            Some(read) => {
                self.open = Some(OpenFile { texts: read(&path)?.enumerate(), path, source })
            }
            None => self.other_files.add(|| source),
        }
        Ok(())
    }
}

#[derive(Default)]
struct LeftOut {
    count: usize,
    first: Option<String>,
}

impl LeftOut {
    fn add(&mut self, name: impl FnOnce() -> String) {
        self.count += 1;
        self.first.get_or_insert_with(name);
    }

    fn warn(&self, what: &str) {
        if let Some(first) = &self.first {
            warn!("{what}: {} (the first: {first})", self.count);
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Statistics {
    documents: usize,
    /// A Chinese character counts as a word.
    words: usize,
    characters: usize,
}

impl Statistics {
    pub(crate) fn add(&mut self, document: &Document) {
        self.documents += 1;
        self.words += document.text.unicode_words().count();
        self.characters += document.text.chars().count();
    }
}

impl Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { documents, words, characters } = self;
        write!(f, "documents: {documents}, words: {words}, characters: {characters}")
    }
}
