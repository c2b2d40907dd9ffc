//! Helpers for messages: suggestions, lists, and text that is safe on a terminal.

use std::fmt::{self, Display, Write};

/// Looking for the nearest name takes a pass over all names, so only so many messages get one.
pub(crate) const SUGGESTIONS: usize = 50;

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    // Comparing takes the square of the length, and nobody misspells a name this long.
    if word.len() > 256 {
        return None;
    }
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
    let shown: Vec<String> =
        names.by_ref().take(SHOWN).map(|name| format!("`{}`", Name(name))).collect();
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

/// Shows text as one line of bounded length, so that it can neither forge a line nor flood a log.
pub(crate) struct OneLine<T>(pub(crate) T);

impl<T: Display> Display for OneLine<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_short(f, &self.0.to_string(), 2000, breaks_a_line)
    }
}

/// Shows a key, name or value inside a message: briefly, and with the characters escaped that make
/// a wrong name look right, such as a no-break space.
#[derive(Debug)]
pub(crate) struct Name<T>(pub(crate) T);

impl<T: Display> Display for Name<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_unseen = |c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}');
        write_short(f, &self.0.to_string(), 120, |c| breaks_a_line(c) || (c != ' ' && is_unseen(c)))
    }
}

/// Control characters, Unicode's line breaks, and the marks that reorder what follows.
fn breaks_a_line(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes at most `limit` bytes of `text`. The middle goes, since the end of a message is its fix.
fn write_short(
    f: &mut fmt::Formatter<'_>,
    text: &str,
    limit: usize,
    is_escaped: impl Fn(char) -> bool,
) -> fmt::Result {
    let parts = match text.len() > limit {
        true => {
            let end = text.ceil_char_boundary(text.len() - limit / 2);
            [&text[..text.floor_char_boundary(limit / 2)], "…", &text[end..]]
        }
        false => [text, "", ""],
    };
    parts.into_iter().flat_map(str::chars).try_for_each(|c| match is_escaped(c) {
        true => write!(f, "{}", c.escape_default()),
        false => f.write_char(c),
    })
}

/// Columns that line up, and are safe on a terminal.
pub(crate) fn table<const N: usize>(
    heads: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows = rows.map(|row| row.map(|cell| OneLine(cell).to_string()));
    let rows: Vec<[String; N]> = [heads.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
