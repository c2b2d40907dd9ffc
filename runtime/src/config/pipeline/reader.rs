//! Reads the parts of a settings file one by one, and goes on after a mistake to find the next.

use std::fmt::Display;
use std::path::Path;

use serde::Deserialize;

use crate::encoding::tree::{Pair, Place, Tree, TreeError, from_tree};
use crate::model::problem::{Problem, ProblemKind};
use crate::model::text::{Name, SUGGESTIONS, nearest, suggest};
use crate::report::Error;

/// The longest name of a stage, op, pool or parameter, in bytes.
const MAX_NAME: usize = 256;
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
    /// The text in the file, if it holds environment variables. It is shown in place of the value.
    pub(crate) unexpanded: Option<String>,
}

impl<T> At<T> {
    pub(super) fn new(value: T, place: Place) -> At<T> {
        At { value, place, unexpanded: None }
    }

    /// `value`, which was read from `tree`.
    pub(super) fn of(value: T, tree: &Tree) -> At<T> {
        At { value, place: tree.place().clone(), unexpanded: tree.unexpanded().map(str::to_owned) }
    }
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

    pub(super) fn mismatch(&mut self, pair: &Pair, expected: &str) {
        let (key, found) = (Name(pair.name()), pair.value.describe());
        self.problem(
            pair.value.place(),
            format_args!("`{key}`: expected {expected}, found {found}"),
        );
    }

    pub(super) fn unknown_key(&mut self, pair: &Pair, valid: &[&str]) {
        if self.has_given_up() {
            return;
        }
        let (key, fix) = (Name(pair.name()), suggest(pair.name(), valid.iter().copied()));
        self.problem(pair.key.place(), format_args!("unknown key `{key}`{fix}"));
    }

    /// The pair's value, as a `T`.
    pub(super) fn value<T: Deserialize<'static>>(&mut self, pair: &Pair) -> Option<At<T>> {
        match from_tree(&pair.value) {
            Ok(value) => Some(At::of(value, &pair.value)),
            Err(errors) => {
                for TreeError { place, message, .. } in errors {
                    self.problem(&place, format_args!("`{}`: {message}", Name(pair.name())));
                }
                None
            }
        }
    }

    /// The pairs of a map; no value at all is an empty one. `example` shows what belongs there.
    pub(super) fn map<'a>(&mut self, pair: &'a Pair, example: &str) -> &'a [Pair] {
        if pair.value.entries().is_none() && !pair.value.is_null() {
            self.mismatch(pair, &format!("a map like `{example}`"));
        }
        pair.value.entries().unwrap_or_default()
    }

    pub(super) fn name(&mut self, pair: &Pair) -> Option<At<String>> {
        let text = pair.value.text().filter(|_| !pair.value.is_null()).unwrap_or_default().trim();
        if pair.value.unexpanded().is_some() {
            self.mismatch(pair, "a name without a variable, since names are printed and recorded");
        } else if text.is_empty() {
            self.mismatch(pair, "a name");
        } else if text.len() > MAX_NAME || text.contains(char::is_control) {
            self.mismatch(pair, &format!("a name of one line and at most {MAX_NAME} bytes"));
        } else {
            return Some(At::of(text.to_owned(), &pair.value));
        }
        None
    }

    /// The pair's key, as a name.
    pub(super) fn key(&mut self, pair: &Pair) -> Option<At<String>> {
        self.name(&Pair { key: pair.key.clone(), value: pair.key.clone() })
    }

    /// A list of names, or one name without brackets.
    pub(super) fn names(&mut self, pair: &Pair) -> Option<Vec<At<String>>> {
        let items = pair.value.items().unwrap_or(std::slice::from_ref(&pair.value));
        let name = |item: &Tree| self.name(&Pair { key: pair.key.clone(), value: item.clone() });
        items.iter().map(name).collect::<Vec<_>>().into_iter().collect()
    }
}

/// Whether a top-level key is there only to hold YAML anchors.
pub(super) fn is_free(pair: &Pair) -> bool {
    pair.name().starts_with("x-")
}

/// Whether `key` is missing, and not just misspelt, which is a problem of its own.
pub(super) fn lacks(pairs: &[Pair], key: &str) -> bool {
    pairs.iter().all(|pair| is_free(pair) || nearest(pair.name(), [key]).is_none())
}
