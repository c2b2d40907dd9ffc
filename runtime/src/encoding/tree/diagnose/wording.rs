//! What a diagnosis has found, in words.

use std::fmt::Display;

use super::{Diagnosis, Link, MAX_PROBLEMS};
use crate::encoding::tree::de_error::{self, Cause, Fault, NodeKey};
use crate::encoding::tree::{Place, Tree, TreeError};
use crate::model::text::{nearest, quoted_list, suggest};

impl Diagnosis<'_> {
    /// In the order of their places.
    pub(super) fn errors(&self) -> Vec<TreeError> {
        let mut errors = Vec::new();
        let mut suggested = Vec::new();
        let mut unknown = |key: &Tree, valid: &[&str]| {
            let name = key.text().unwrap_or_default();
            suggested.extend(nearest(name, valid.iter().copied()).map(str::to_owned));
            let fix = match suggest(name, valid.iter().copied()) {
                none if none.is_empty() => "; nothing reads it, so remove it".to_owned(),
                fix => fix,
            };
            self.error(key, format_args!("unknown key `{}`{fix}", name.escape_debug()))
        };
        let mut keys: Vec<_> = (self.pass.unknown.borrow().iter())
            .map(|(&key, &valid)| (self.node(Some(key)), valid))
            .filter(|(key, _)| key.place != Place::Code)
            .collect();
        keys.sort_by_key(|(key, _)| (&key.place, key.text()));
        errors.extend(keys.iter().take(MAX_PROBLEMS).map(|(key, valid)| unknown(key, valid)));
        for (key, close) in &self.dropped_keys {
            errors.push(unknown(key, close.as_deref().as_slice()));
        }
        for (key, cause) in &self.bad_values {
            if let Cause::UnknownKey { valid, .. } = cause {
                errors.push(unknown(key, valid));
            }
        }
        for (node, cause) in &self.bad_values {
            let message = match cause {
                Cause::UnknownKey { .. } => continue,
                Cause::MissingKey(key) if suggested.iter().any(|name| name == key) => continue,
                Cause::Mismatch { expected, .. } => mismatch(node, expected),
                Cause::UnknownVariant { name, valid } => {
                    let close = nearest(name, valid.iter().copied());
                    let fix = close.map(|close| format!("; did you mean `{close}`?"));
                    let valid = quoted_list(*valid);
                    format!("`{name}` is not one of {valid}{}", fix.unwrap_or_default())
                }
                cause => Fault::from(cause.clone()).to_string(),
            };
            errors.push(self.error(node, message));
        }
        errors.sort_by(|a, b| a.place.cmp(&b.place));
        errors.dedup();
        errors
    }

    /// An error at `node` that starts with the keys that lead to it.
    fn error(&self, node: &Tree, message: impl Display) -> TreeError {
        let mut path = String::new();
        let mut at = node;
        while let Some(&link) = self.links.get(&NodeKey::of(at)) {
            let (parent, step) = match link {
                Link::Item(list, index) => (list, format!("[{index}]")),
                Link::Key(map, _) => (map, String::new()),
                Link::Value(map, entry) => (map, format!(".{}", entry.name())),
            };
            path.insert_str(0, &step);
            at = parent;
        }
        match path.strip_prefix('.').unwrap_or(&path) {
            "" => TreeError::new(&node.place, message),
            path => TreeError::new(&node.place, format_args!("`{path}`: {message}")),
        }
    }
}

fn mismatch(node: &Tree, expected: &str) -> String {
    let fix = match (expected, node.text()) {
        (de_error::TEXT, Some("")) => "; write `\"\"` for empty text",
        (de_error::TEXT, _) => "; if it is meant as text, put it in quotes",
        (de_error::LIST, Some(_)) => "; put it in brackets",
        _ => "",
    };
    format!("expected {expected}, found {}{fix}", node.describe())
}
