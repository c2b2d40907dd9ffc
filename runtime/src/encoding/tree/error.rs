//! Places, and problems that have one.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::path::KeyPath;
use crate::model::text::OneLine;

/// Where a value was given. Places in one file sort by position.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    /// Lines and columns count from 1. Line 0 stands for the file as a whole.
    File {
        name: Arc<str>,
        line: u32,
        column: u32,
    },
    Code,
    /// The whole flag, such as `--set chunk.size=3`.
    Flag(Arc<str>),
}

impl Place {
    pub(crate) fn whole_file(name: &str) -> Self {
        Self::File { name: name.into(), line: 0, column: 0 }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { name, line: 0, .. } => f.write_str(name),
            Self::File { name, line, column } => write!(f, "{name}:{line}:{column}"),
            Self::Code => f.write_str("code"),
            Self::Flag(flag) => f.write_str(flag),
        }
    }
}

/// A problem with a value: `kg.yaml:7:19: `limits.size`: expected a whole number, found `big``.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct TreeError {
    pub(crate) place: Place,
    /// The key path, the cause and the fix.
    pub(crate) message: String,
    /// Of the value, or of the map that has or lacks the key.
    pub(super) path: KeyPath,
    pub(super) detail: Detail,
}

/// The cause of an error, where code acts on it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Detail {
    UnknownKey {
        valid: Vec<&'static str>,
    },
    MissingKey(&'static str),
    /// Two keys of a map are aliases of one field.
    SameKey {
        first: Box<str>,
        second: Box<str>,
    },
    Other,
}

impl TreeError {
    pub(crate) fn new(place: &Place, message: impl Display) -> Self {
        let message = OneLine(message).to_string();
        Self { place: place.clone(), message, path: KeyPath::default(), detail: Detail::Other }
    }
}

impl Display for TreeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Code => f.write_str(&self.message),
            place => write!(f, "{}: {}", OneLine(place), self.message),
        }
    }
}

impl std::error::Error for TreeError {}
