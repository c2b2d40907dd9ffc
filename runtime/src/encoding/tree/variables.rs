//! `${env:NAME}` and `${env:NAME:-default}` in the values of a file.

use std::env::{self, VarError};

use super::scalar;
use super::value::{Content, Source, Style, Tree};
use crate::model::text::Name;

const OPENING: &str = "${env:";

#[derive(Debug, thiserror::Error)]
pub(super) enum VariableError {
    #[error(
        "the environment variable `{0}` is not set; set it, or give a default: `${{env:{0}:-value}}`"
    )]
    Unset(Name<String>),
    #[error("the environment variable `{0}` is not UTF-8 text; set it to text that is")]
    NotText(Name<String>),
    #[error(
        "expected `${{env:NAME}}` or `${{env:NAME:-default}}`, with no variable in the default; \
         for the text itself, write `$${{env:`"
    )]
    Malformed,
    #[error("the environment variables make this text too long; pass the path of a file instead")]
    TooLong,
}

impl Tree {
    /// Replaces the variables in a scalar, up to `max_bytes`. Their values are never parsed as YAML
    /// or expanded again.
    pub(super) fn expand(&mut self, max_bytes: usize) -> Result<(), VariableError> {
        let Content::Scalar(written, style) = self.content.clone() else { return Ok(()) };
        if !written.contains(OPENING) {
            return Ok(());
        }
        let (mut text, mut rest) = (String::new(), &*written);
        let (mut has_variable, mut is_from_file) = (false, true);
        while let Some((before, after)) = rest.split_once(OPENING) {
            if let Some(before) = before.strip_suffix('$') {
                text.extend([before, OPENING]);
                rest = after;
                continue;
            }
            let (inside, after) = after.split_once('}').ok_or(VariableError::Malformed)?;
            let (name, default) = match inside.split_once(":-") {
                Some((name, default)) => (name, Some(default)),
                None => (inside, None),
            };
            let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            if !is_name || inside.contains(OPENING) {
                return Err(VariableError::Malformed);
            }
            text += before;
            match (env::var(name), default) {
                (Err(VarError::NotUnicode(_)), _) => {
                    return Err(VariableError::NotText(Name(name.to_owned())));
                }
                (Ok(value), _) if !value.is_empty() => {
                    text += &value;
                    is_from_file = false;
                }
                (_, Some(default)) => text += default,
                (Ok(_), None) => {}
                (Err(_), None) => return Err(VariableError::Unset(Name(name.to_owned()))),
            }
            if text.len() > max_bytes {
                return Err(VariableError::TooLong);
            }
            (rest, has_variable) = (after, true);
        }
        text += rest;
        // A variable that holds the word `null` holds text.
        let style = if !is_from_file && scalar::is_null(&text) { Style::Text } else { style };
        self.content = Content::Scalar(text.into(), style);
        if has_variable {
            self.source = Source::Variables(written);
        }
        Ok(())
    }

    /// The text of a scalar as the file has it, if it holds variables. Only that may be shown.
    pub(crate) fn unexpanded(&self) -> Option<&str> {
        match &self.source {
            Source::Variables(written) => Some(written),
            _ => None,
        }
    }

    /// The scalars in this tree that hold variables, as the file has them.
    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.descendants().filter_map(Tree::unexpanded)
    }
}
