//! CSV as spreadsheets write it: any common separator, a title above the header, empty rows.

use anyhow::{Result, bail, ensure};
use unicode_normalization::UnicodeNormalization;

const SEPARATORS: [u8; 4] = *b"|\t;,";
/// How far down the header may be.
const HEADER_WITHIN: usize = 20;
/// A row that is added to the text. `csv` lets an open quote swallow the rest, and then this too.
const END: &str = "\0";

/// The rows below a header. Every row is as wide as the header.
#[derive(Debug)]
pub struct Table {
    /// Column names, trimmed and in lower case.
    pub columns: Vec<String>,
    /// The position of the column that was asked for.
    pub key: usize,
    /// The rows that hold anything.
    pub rows: Vec<Row>,
}

/// One row of a [`Table`].
#[derive(Debug)]
pub struct Row {
    /// Where it starts in the file, from 1.
    pub line: u64,
    /// Its cells, trimmed and with composed accents, so that text that looks equal is equal.
    pub cells: Vec<String>,
}

impl Table {
    /// Reads a table that has the column `key`. The header is the first row to name it, which
    /// also settles the separator.
    pub fn parse(text: &str, key: &str) -> Result<Self> {
        let key = key.trim().nfc().collect::<String>().to_lowercase();
        let is_key = |cell: &String| cell.to_lowercase() == key;
        let headers = SEPARATORS.into_iter().filter_map(|separator| {
            let mut top = rows(text, separator).take(HEADER_WITHIN).enumerate();
            let (index, header) = top.find(|(_, row)| row.cells.iter().any(is_key))?;
            Some((separator, index, header.cells))
        });
        let Some((separator, index, header)) = headers.max_by_key(|(.., header)| header.len())
        else {
            ensure!(!text.trim().is_empty(), "the file is empty");
            bail!("no column is named `{key}`; add a header row that names one");
        };
        let mut columns: Vec<String> = header.iter().map(|name| name.to_lowercase()).collect();
        while columns.last().is_some_and(String::is_empty) {
            columns.pop();
        }
        let keys: Vec<usize> = (0..columns.len()).filter(|&i| columns[i] == key).collect();
        ensure!(keys.len() == 1, "{} columns are named `{key}`; keep one", keys.len());

        let text = without_space_before_quotes(text, separator.into()) + "\n" + END;
        let mut rows: Vec<Row> = rows(&text, separator).collect();
        if let Some(Row { line, .. }) = rows.pop().filter(|last| last.cells != [END]) {
            bail!("a quote on line {line} is never closed");
        }
        rows.drain(..rows.len().min(index + 1));
        for Row { line, cells } in &mut rows {
            let (found, wanted) = (cells.len(), columns.len());
            ensure!(found >= wanted, "line {line} has only {found} of {wanted} cells; fill it up");
            ensure!(
                cells.drain(wanted..).all(|cell| cell.is_empty()),
                "line {line} has {found} cells and the header {wanted}; \
                 put quotes around text that holds a {:?}",
                char::from(separator)
            );
        }
        Ok(Self { columns, key: keys[0], rows })
    }
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    // A flexible reader of text in memory has no way to fail.
    let records = builder.from_reader(text.as_bytes()).into_records().flatten();
    records
        .map(|record| {
            // The reader's position lies before the blank lines that it passed over.
            let (line, byte) = record.position().map_or((1, 0), |at| (at.line(), at.byte()));
            let blank = text.as_bytes()[byte as usize..].iter().take_while(|&&b| b == b'\n');
            let cells = record.iter().map(|cell| cell.trim().nfc().collect()).collect();
            Row { line: line + blank.count() as u64, cells }
        })
        .filter(|row| row.cells.iter().any(|cell| !cell.is_empty()))
}

/// People type `1, "a, b"`, but `csv` takes a quote after a space for text. In a quoted cell the
/// same three characters can only end it, where the space would be trimmed, or begin a `""`.
fn without_space_before_quotes(text: &str, separator: char) -> String {
    let spaced = format!("{separator} \"");
    let parts: Vec<String> = text
        .split(&format!("{spaced}\""))
        .map(|part| part.replace(&spaced, &format!("{separator}\"")))
        .collect();
    parts.join(&format!("{spaced}\""))
}

#[cfg(test)]
mod tests {
    use super::Table;

    #[test]
    fn spreadsheet_habits_give_the_same_cells() {
        for text in [
            "id,content\n1,\"a, \"\"b\"\"\"\n",
            "Export of Monday\n\nID;Content \n;\n1;\"a, \"\"b\"\"\"\n;\n",
            "sep=\t\ncontent\tid\t\n\"a, \"\"b\"\"\"\t1\t\n",
            "id, content\n  \n1, \"a, \"\"b\"\"\"",
        ] {
            let table = Table::parse(text, "content").unwrap();
            let cells: Vec<_> = table.rows.iter().map(|row| &row.cells[table.key]).collect();
            assert_eq!(cells, ["a, \"b\""], "{text}");
        }
    }

    #[test]
    fn cells_keep_their_text_however_accents_and_quotes_are_typed() {
        let text = "content\ne\u{301}\n\"said, \"\"no\"\"\"\n5\" disk";
        let rows = Table::parse(text, "content").unwrap().rows;
        let cells: Vec<_> = rows.iter().map(|row| &row.cells[0]).collect();
        assert_eq!(cells, ["\u{e9}", "said, \"no\"", "5\" disk"]);
    }

    #[test]
    fn what_would_lose_text_is_refused() {
        for (text, cause) in [
            ("id,text\n1,a\n", "no column is named `content`"),
            ("content\n\n\na, b\n", "line 4 has 2 cells and the header 1"),
            ("id,content\n1\n", "line 2 has only 1 of 2 cells"),
            ("id,content\n1,\"a\n2,b\n", "a quote on line 2 is never closed"),
            ("content,Content\na,b\n", "2 columns are named `content`"),
        ] {
            let error = Table::parse(text, "content").unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
