//! A tree as one line of flow YAML, which reads back as the same tree.

use std::fmt::{self, Display, Write};

use super::scalar::{self, Guess};
use super::value::{Content, Style, Tree};
use crate::model::text::Name;

/// It holds the values of environment variables, so that it changes with them. What is shown to
/// people has to look for [`Tree::variables`] first.
impl Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |index: usize| if index == 0 { "" } else { ", " };
        match &self.content {
            Content::Scalar(..) if self.is_null() => f.write_str("null"),
            Content::Scalar(text, style) if needs_quotes(text, *style) => quote(text, f),
            Content::Scalar(text, _) => f.write_str(text),
            Content::List(items) => {
                f.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", comma(index))?;
                }
                f.write_char(']')
            }
            Content::Map(pairs) => {
                f.write_char('{')?;
                for (index, pair) in pairs.iter().enumerate() {
                    write!(f, "{}{}: {}", comma(index), pair.key, pair.value)?;
                }
                f.write_char('}')
            }
        }
    }
}

impl Tree {
    /// A few words on what this is, for "found ..." in a message.
    pub(crate) fn describe(&self) -> String {
        if let Some(written) = self.unexpanded() {
            return format!("`{}`", Name(written));
        }
        match &self.content {
            Content::Scalar(..) if self.is_null() => "no value".to_owned(),
            Content::Scalar(text, _) if text.is_empty() => "empty text".to_owned(),
            Content::Scalar(text, _) => format!("`{}`", Name(text)),
            Content::List(_) => "a list".to_owned(),
            Content::Map(_) => "a map".to_owned(),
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
