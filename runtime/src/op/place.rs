//! Where a node was declared.

use std::fmt::{self, Display};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Place<'a> {
    Code {
        file: &'a str,
        line: u32,
    },
    /// In a pipeline file, which words the place itself.
    File(&'a str),
}

impl Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::Code { file, line } => write!(f, "{file}:{line}"),
            Place::File(place) => f.write_str(place),
        }
    }
}
