//! Reads the parts of a settings file one by one, and goes on after a mistake to find the next.

use std::fmt::Display;
use std::path::Path;

use serde::Deserialize;

use crate::encoding::tree::{Entry, Place, Tree, TreeError, from_tree};
use crate::model::problem::{Problem, ProblemKind};
use crate::model::text::{nearest, suggest};
use crate::report::Error;

/// The longest name of a stage, op, pool or parameter, in bytes.
const MAX_NAME: usize = 256;
/// Looking for the nearest name takes a pass over all names, so only so many problems get one.
const SUGGESTIONS: usize = 50;
/// Reading stops after so many problems, which aliases could otherwise multiply into millions.
const MAX_PROBLEMS: usize = 200;

/// Where a file's text comes from.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    /// The text, and what places call it.
    Text(&'a str, &'a str),
    File(&'a Path),
}

/// A value, and where it was written.
#[derive(Debug, Clone)]
pub(crate) struct At<T> {
    pub(crate) value: T,
    pub(crate) place: Place,
}

/// Each method gives `None`, or less than was written, only after noting a problem.
#[derive(Default)]
pub(super) struct Reader {
    pub(super) problems: Vec<Problem>,
}

impl Reader {
    pub(super) fn open(source: Source<'_>) -> Result<(Reader, Tree), Error> {
        let mut errors = Vec::new();
        let tree = match source {
            Source::Text(text, name) => Tree::parse(text, name, &mut errors),
            Source::File(path) => Tree::read(path, &mut errors),
        };
        let mut reader = Reader::default();
        for error in errors.iter().chain(tree.as_ref().err()) {
            reader.problem(&error.place, &error.message);
        }
        match tree {
            Ok(tree) => Ok((reader, tree)),
            Err(_) => Err(Error::invalid(reader.problems)),
        }
    }

    /// Fails with the problems, if there are any, in the order of the file.
    pub(super) fn finish(mut self) -> Result<(), Error> {
        if self.problems.is_empty() {
            return Ok(());
        }
        let is_partial = self.has_given_up();
        self.problems.sort_by_cached_key(|problem| {
            let mut numbers = problem.place()?.rsplit(':').map(|part| part.parse::<u32>().ok());
            let (column, line) = (numbers.next()??, numbers.next()??);
            Some((line, column))
        });
        // A mistake behind an anchor is found once for each of its aliases.
        self.problems.dedup();
        if is_partial {
            let message = "there may be more problems; fix these first";
            self.problems.push(Problem::new(ProblemKind::File, message));
        }
        Err(Error::invalid(self.problems))
    }

    pub(super) fn report(&mut self, kind: ProblemKind, place: &Place, message: impl Display) {
        if !self.has_given_up() {
            self.problems.push(Problem::new(kind, message.to_string()).at(place));
        }
    }

    pub(super) fn has_given_up(&self) -> bool {
        self.problems.len() >= MAX_PROBLEMS
    }

    pub(super) fn problem(&mut self, place: &Place, message: impl Display) {
        self.report(ProblemKind::File, place, message);
    }

    pub(super) fn is_suggesting(&self) -> bool {
        self.problems.len() < SUGGESTIONS
    }

    /// Reports that `name` is none of the `valid` ones.
    pub(super) fn unknown_name<'a>(
        &mut self,
        name: &At<String>,
        valid: impl IntoIterator<Item = &'a str, IntoIter: Clone>,
        message: impl Display,
    ) {
        let fix = self.is_suggesting().then(|| suggest(&name.value, valid));
        let message = format_args!("{message}{}", fix.unwrap_or_default());
        self.report(ProblemKind::UnknownName, &name.place, message);
    }

    pub(super) fn mismatch(&mut self, entry: &Entry, expected: &str) {
        let (key, found) = (entry.name(), entry.value.describe());
        self.problem(
            entry.value.place(),
            format_args!("`{key}`: expected {expected}, found {found}"),
        );
    }

    pub(super) fn unknown_key(&mut self, entry: &Entry, valid: &[&str]) {
        if self.has_given_up() {
            return;
        }
        let (key, fix) = (entry.name(), suggest(entry.name(), valid.iter().copied()));
        // Escaping shows a no-break space, which makes a key look right that is not.
        let key = key.escape_debug();
        self.problem(entry.key.place(), format_args!("unknown key `{key}`{fix}"));
    }

    /// The entry's value, as a `T`.
    pub(super) fn value<T: Deserialize<'static>>(&mut self, entry: &Entry) -> Option<At<T>> {
        match from_tree(&entry.value) {
            Ok(value) => Some(At { value, place: entry.value.place().clone() }),
            Err(errors) => {
                for TreeError { place, message } in errors {
                    self.problem(&place, format_args!("`{}`: {message}", entry.name()));
                }
                None
            }
        }
    }

    /// The entries of a map; no value at all is an empty one. `example` shows what belongs there.
    pub(super) fn map<'a>(&mut self, entry: &'a Entry, example: &str) -> &'a [Entry] {
        if entry.value.entries().is_none() && !entry.value.is_null() {
            self.mismatch(entry, &format!("a map like `{example}`"));
        }
        entry.value.entries().unwrap_or_default()
    }

    pub(super) fn name(&mut self, entry: &Entry) -> Option<At<String>> {
        let text = entry.value.text().filter(|_| !entry.value.is_null()).unwrap_or_default().trim();
        if text.is_empty() {
            self.mismatch(entry, "a name");
        } else if text.len() > MAX_NAME || text.contains(char::is_control) {
            self.mismatch(entry, &format!("a name of one line and at most {MAX_NAME} bytes"));
        } else {
            return Some(At { value: text.to_owned(), place: entry.value.place().clone() });
        }
        None
    }

    /// The entry's key, as a name.
    pub(super) fn key(&mut self, entry: &Entry) -> Option<At<String>> {
        self.name(&Entry { key: entry.key.clone(), value: entry.key.clone() })
    }

    /// A list of names, or one name without brackets.
    pub(super) fn names(&mut self, entry: &Entry) -> Option<Vec<At<String>>> {
        let items = entry.value.items().unwrap_or(std::slice::from_ref(&entry.value));
        let name = |item: &Tree| self.name(&Entry { key: entry.key.clone(), value: item.clone() });
        items.iter().map(name).collect::<Vec<_>>().into_iter().collect()
    }
}

/// Whether a top-level key is there only to hold YAML anchors.
pub(super) fn is_free(entry: &Entry) -> bool {
    entry.name().starts_with("x-")
}

/// Whether `key` is missing, and not just misspelt, which is a problem of its own.
pub(super) fn lacks(entries: &[Entry], key: &str) -> bool {
    entries.iter().all(|entry| is_free(entry) || nearest(entry.name(), [key]).is_none())
}
