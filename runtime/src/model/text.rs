//! Helpers for messages: suggestions, lists, and text that is safe on a terminal.

use std::fmt::{self, Display, Write};

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let allowed = (word.chars().count().max(3) / 3 + 1).min(4);
    let word = word.to_lowercase();
    // `retry` for `retries`.
    let stem = word.strip_suffix(|_: char| true).filter(|stem| stem.len() >= 4);
    let has_stem = |candidate: &str| stem.is_some_and(|stem| candidate.starts_with(stem));
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= 4 * allowed)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, candidate)| distance <= allowed || has_stem(candidate))
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// The end of a message about an unknown name: the nearest valid name, else the valid names.
/// It starts with `; `, and is empty when there are no candidates.
pub(crate) fn suggest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str, IntoIter: Clone>,
) -> String {
    let candidates = candidates.into_iter();
    match nearest(word, candidates.clone()) {
        Some(name) => format!("; did you mean `{name}`?"),
        None if candidates.clone().next().is_none() => String::new(),
        None => format!("; choose from {}", quoted_list(candidates)),
    }
}

/// Names in backticks, separated by commas. A long list ends in "and 12 more".
pub(crate) fn quoted_list(names: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 20;
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(SHOWN).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `1 item`, `2 items`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Shows text with its control characters escaped, so that it cannot steer a terminal.
/// Line breaks and tabs pass.
pub(crate) struct Printable<T>(pub(crate) T);

impl<T: Display> Display for Printable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for c in self.0.to_string().chars() {
            if c.is_control() && c != '\n' && c != '\t' {
                write!(f, "{}", c.escape_default())?;
            } else {
                f.write_char(c)?;
            }
        }
        Ok(())
    }
}
