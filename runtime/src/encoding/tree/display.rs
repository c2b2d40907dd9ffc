//! A tree as one line of flow YAML, which reads back as the same tree.

use std::fmt::{self, Display, Write};

use super::scalar::{self, Guess};
use super::{Style, Tree, Value};

impl Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |index: usize| if index == 0 { "" } else { ", " };
        match &self.value {
            Value::Scalar(..) if self.is_null() => f.write_str("null"),
            Value::Scalar(text, style) if needs_quotes(text, *style) => quote(text, f),
            Value::Scalar(text, _) => f.write_str(text),
            Value::List(items) => {
                f.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", comma(index))?;
                }
                f.write_char(']')
            }
            Value::Map(entries) => {
                f.write_char('{')?;
                for (index, entry) in entries.iter().enumerate() {
                    write!(f, "{}{}: {}", comma(index), entry.key, entry.value)?;
                }
                f.write_char('}')
            }
        }
    }
}

impl Tree {
    /// A few words on what this is, for "found ..." in a message.
    pub(crate) fn describe(&self) -> String {
        match &self.value {
            Value::Scalar(..) if self.is_null() => "no value".to_owned(),
            Value::Scalar(text, _) if text.is_empty() => "empty text".to_owned(),
            Value::Scalar(text, _) => match text.char_indices().nth(60) {
                Some((end, _)) => format!("`{}..`", text[..end].replace('\n', "\\n")),
                None => format!("`{}`", text.replace('\n', "\\n")),
            },
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
        }
    }
}

fn needs_quotes(text: &str, style: Style) -> bool {
    let is_safe = |c: char| c.is_alphanumeric() || "_-+./ ".contains(c);
    !text.chars().all(is_safe)
        || text.trim() != text
        || text == "-"
        || ["- ", "---", "..."].iter().any(|start| text.starts_with(start))
        || (style == Style::Text && scalar::guess(text) != Guess::Text)
}

fn quote(text: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_char('"')?;
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => write!(f, "{}", c.escape_default())?,
            _ if c.is_control() => write!(f, "\\u{:04x}", u32::from(c))?,
            _ => f.write_char(c)?,
        }
    }
    f.write_char('"')
}
