//! What validation finds.

use std::fmt::{self, Display};

use super::text::OneLine;

/// One reason why a workflow cannot run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    kind: ProblemKind,
    place: Option<String>,
    message: String,
}

/// What a [`Problem`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ProblemKind {
    /// A dep, target or fault names no node or op.
    UnknownName,
    /// Two nodes have the same id.
    DuplicateName,
    /// Nodes depend on each other in a circle.
    Cycle,
    /// A parameter has no dep to read, or one of the wrong type.
    Wiring,
    /// An option or limit has a value that cannot work.
    Setting,
    /// A node's params are missing or do not fit their type.
    Params,
    /// A node needs a resource that the workflow does not have.
    Resource,
    /// A file cannot be read or is malformed.
    File,
}

impl Problem {
    pub(crate) fn new(kind: ProblemKind, message: impl Into<String>) -> Problem {
        Problem { kind, place: None, message: message.into() }
    }

    pub(crate) fn at(self, place: impl Display) -> Problem {
        Problem { place: Some(place.to_string()), ..self }
    }

    /// Where it is, if that is known: `file:line` in code, `file:line:column` in a file, or a flag.
    pub fn place(&self) -> Option<&str> {
        self.place.as_deref()
    }

    /// The cause and the fix, without the place. Unlike `Display`, which gives one line of bounded
    /// length, it may hold control characters.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What it is about.
    pub fn kind(&self) -> ProblemKind {
        self.kind
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{}: ", OneLine(place))?;
        }
        OneLine(&self.message).fmt(f)
    }
}

impl std::error::Error for Problem {}
