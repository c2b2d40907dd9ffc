//! Why a stored result was not used.

use std::fmt::{self, Display};

/// Why a node ran although a result of it was stored. `Display` gives the details.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RerunReason {
    pub(crate) kind: RerunKind,
    pub(crate) words: String,
}

/// What sort of [`RerunReason`] it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RerunKind {
    /// Its op, code, output type or `version` changed.
    CodeChanged,
    /// Its params changed.
    ParamsChanged,
    /// Its deps or one of its inputs changed, or a dep that cannot be compared ran again.
    InputsChanged,
    /// A file or folder that it follows changed.
    FilesChanged,
    /// The value of an expression in its `uses` changed.
    UsesChanged,
    /// The result could not be reused whatever had changed, such as one of an `always` op.
    NotReusable,
    /// The stored value did not come back as it was.
    Unreadable,
    /// A cleanup had released the output.
    Released,
    /// `rerun` names the node.
    Asked,
    /// The result was made longer ago than `cache` allows.
    Expired,
}

impl RerunReason {
    /// What sort of reason it is.
    pub fn kind(&self) -> RerunKind {
        self.kind
    }
}

impl Display for RerunReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.words)
    }
}
