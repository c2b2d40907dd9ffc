//! What is wrong with a tree, in words.

use super::de_error::{self, Cause};
use super::error::{Detail, Place, TreeError};
use super::links::Links;
use super::scalar;
use super::value::{Source, Tree};
use crate::model::text::{Name, nearest, quoted_list, suggest};

/// One error for each key or value and its cause, in the order of their places.
pub(super) fn errors<'a>(links: &Links<'a>, found: &[(&'a Tree, Cause)]) -> Vec<TreeError> {
    let suggested = Vec::from_iter(found.iter().filter_map(|(_, cause)| match cause {
        Cause::UnknownKey { key, valid } => nearest(key, valid.iter().copied()),
        _ => None,
    }));
    // A key that is misspelt is not missing too.
    let is_news =
        |cause: &Cause| !matches!(cause, Cause::MissingKey(key) if suggested.contains(key));
    let error = |(tree, cause): &(&'a Tree, Cause)| {
        let (path, message) = (links.path(tree), message(tree, cause));
        let message = if path.is_empty() { message } else { format!("`{path}`: {message}") };
        TreeError { path, detail: detail(cause), ..TreeError::new(&tree.place, message) }
    };
    let mut errors = Vec::from_iter(found.iter().filter(|(_, cause)| is_news(cause)).map(error));
    errors.sort_by(|a, b| a.place.cmp(&b.place));
    errors.dedup();
    errors
}

fn detail(cause: &Cause) -> Detail {
    match cause {
        Cause::UnknownKey { valid, .. } => Detail::UnknownKey { valid: valid.clone() },
        Cause::MissingKey(key) => Detail::MissingKey(key),
        Cause::SameKey { first, second } => {
            Detail::SameKey { first: first.as_str().into(), second: second.as_str().into() }
        }
        _ => Detail::Other,
    }
}

fn message(tree: &Tree, cause: &Cause) -> String {
    match cause {
        Cause::UnknownKey { key, valid } => {
            let fix = match suggest(key, valid.iter().copied()) {
                none if none.is_empty() => "; nothing reads it, so respell or remove it".to_owned(),
                fix => fix,
            };
            format!("unknown key `{}`{fix}", Name(key))
        }
        Cause::Mismatch { expected, .. } => {
            format!("expected {expected}, found {}{}", tree.describe(), fix(tree, expected))
        }
        Cause::UnknownVariant { name, valid } => {
            let close = nearest(name, valid.iter().copied());
            let fix = close.map(|close| format!("; did you mean `{close}`?")).unwrap_or_default();
            let name = Name(tree.unexpanded().unwrap_or(name));
            format!("`{name}` is not one of {}{fix}", quoted_list(*valid))
        }
        // The type's own message may quote what a variable holds, in any spelling.
        Cause::Other(_) if tree.variables().next().is_some() => format!(
            "the type refuses this value, for a reason that is not shown since it may give away {}; \
             to see it, write the value in the file",
            quoted_list(tree.variables().map(Name)),
        ),
        cause => cause.to_string(),
    }
}

fn fix(tree: &Tree, expected: &str) -> String {
    let octal = tree.text().filter(|_| tree.unexpanded().is_none()).and_then(scalar::octal_digits);
    match (expected, tree.text(), &tree.source, octal) {
        (.., Source::NotYaml(cause), _) => format!(", which is {cause}"),
        (de_error::TEXT, Some(""), ..) => "; write `\"\"` for empty text".to_owned(),
        (de_error::TEXT, ..) => "; if it is meant as text, put it in quotes".to_owned(),
        (de_error::LIST, Some(_), ..) => "; put it in brackets".to_owned(),
        (.., Some(digits)) if tree.place != Place::Code => {
            let digits = Name(digits);
            format!("; a leading zero may mean octal, so write `{digits}` or `0o{digits}`")
        }
        _ => String::new(),
    }
}
