//! From a file to its texts: plain text, Markdown, and records with a `content` field.

use std::fs::File;
use std::io::{BufReader, Read};
use std::iter;
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use opweave_examples::{Table, read_text};
use serde_json::Value;

use super::markdown;

pub(super) const FORMATS: &str = ".txt, .md, .json, .jsonl or .csv";

/// A text for each record, which is empty if the record has none.
pub(super) type Texts = Box<dyn Iterator<Item = serde_json::Result<String>> + Send>;

/// What reads a file of this name, if anything does.
pub(super) fn reader(path: &Path) -> Option<fn(&Path) -> Result<Texts>> {
    Some(match path.extension()?.to_ascii_lowercase().to_str()? {
        "txt" => |path| Ok(Box::new(iter::once(Ok(read_text(path)?)))),
        "md" => |path| Ok(Box::new(iter::once(Ok(markdown::prose(&read_text(path)?))))),
        "json" | "jsonl" => {
            |path| Ok(json_records(File::open(path).with_context(|| cannot(path))?))
        }
        "csv" => csv_records,
        _ => return None,
    })
}

fn cannot(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

/// Takes an array of records and a record per line alike, whatever the extension says.
fn json_records(bytes: impl Read + Send + 'static) -> Texts {
    let utf8 = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let values = serde_json::Deserializer::from_reader(BufReader::new(utf8)).into_iter();
    Box::new(values.flat_map(|value| match value {
        Ok(Value::Array(records)) => records.iter().map(|record| Ok(content(record))).collect(),
        record => vec![record.map(|record| content(&record))],
    }))
}

fn content(record: &Value) -> String {
    let field = |name: &str| {
        let mut fields = record.as_object()?.iter();
        fields.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?.1.as_str()
    };
    // In GraphGen's records of these types, `content` is no prose.
    let is_prose = !matches!(field("type"), Some("image" | "table" | "equation" | "protein"));
    field("content").filter(|_| is_prose).unwrap_or_default().to_owned()
}

fn csv_records(path: &Path) -> Result<Texts> {
    let table = Table::parse(&read_text(path)?, "content");
    let Table { key, rows, .. } = table.with_context(|| cannot(path))?;
    Ok(Box::new(rows.into_iter().map(move |mut row| Ok(row.cells.swap_remove(key)))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_without_text_keeps_its_place() {
        let json = "\u{feff}[{\"content\":\"a\"}, 7] {\"Content\":\"b\"}\n{\"content\":{}}\n\
            {\"type\":\"image\",\"content\":\"c.png\"}";
        let texts: Vec<_> = json_records(json.as_bytes()).map(Result::unwrap).collect();
        assert_eq!(texts, ["a", "", "b", "", ""]);
    }
}
