//! What can go wrong with a journal file.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

use super::file::FORMAT_VERSION;
use crate::data::text::Printable;

/// A journal could not be opened, read or written. What it held before is unharmed.
#[derive(Debug, Clone)]
pub struct JournalError {
    path: PathBuf,
    kind: JournalErrorKind,
}

/// The cause of a [`JournalError`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JournalErrorKind {
    /// There is no file at the path.
    #[error("there is no such file; check the path")]
    Missing,
    /// The file's folder does not exist.
    #[error("its folder does not exist; create the folder, or check the path")]
    NoFolder,
    /// The file holds something else.
    #[error("this is not an opweave journal; name a journal, or a file that does not exist yet")]
    NotAJournal,
    /// The file has this format version, which is too new.
    #[error(
        "it has format version {0}, and this program reads version {FORMAT_VERSION}; upgrade opweave, or use another file"
    )]
    NewerFormat(i64),
    /// The file or its folder cannot be written.
    #[error("it or its folder is read-only; allow writing, or copy the journal elsewhere")]
    ReadOnly,
    /// No space is left.
    #[error("the disk is full; free some space, then resume the run")]
    DiskFull,
    /// SQLite found the file to be corrupt.
    #[error("the file is damaged; restore it from a copy, or start a new journal")]
    Damaged,
    /// Another program kept the file locked.
    #[error("another program keeps it locked; end that program, then try again")]
    Locked,
    /// No run has this id.
    #[error("it has no run `{}`{hint}", Printable(id))]
    #[non_exhaustive]
    UnknownRun {
        /// The id that was asked for.
        id: String,
        /// Ids that the journal does have, in words.
        hint: String,
    },
    /// Every run in the journal has succeeded, or there is none.
    #[error("it has no unfinished run to resume; start a new run, or name the run to resume")]
    NothingToResume,
    /// A live process is working on the run of this id.
    #[error("run `{}` is already running; wait for it to end, or stop its process", Printable(.0))]
    Claimed(String),
    /// Any other failure of the file system or of SQLite, in their words.
    #[error("{0}; check the file, and the space left on its disk")]
    Io(String),
}

impl JournalError {
    /// The journal's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The cause.
    pub fn kind(&self) -> &JournalErrorKind {
        &self.kind
    }
}

impl Display for JournalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "journal `{}`: {}", Printable(self.path.display()), self.kind)
    }
}

impl std::error::Error for JournalError {}

/// A cause that has no path yet. Apart from the public kind, to keep SQLite out of the API.
#[derive(Debug, Clone)]
pub(super) struct Cause(JournalErrorKind);

pub(super) type Result<T> = std::result::Result<T, Cause>;

impl Cause {
    pub(super) fn at(self, path: &Path) -> JournalError {
        JournalError { path: path.to_owned(), kind: self.0 }
    }
}

impl From<JournalErrorKind> for Cause {
    fn from(kind: JournalErrorKind) -> Self {
        Self(kind)
    }
}

impl From<rusqlite::Error> for Cause {
    fn from(error: rusqlite::Error) -> Self {
        Self(match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => JournalErrorKind::NotAJournal,
            Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => JournalErrorKind::ReadOnly,
            Some(ErrorCode::DiskFull) => JournalErrorKind::DiskFull,
            Some(ErrorCode::DatabaseCorrupt) => JournalErrorKind::Damaged,
            Some(ErrorCode::DatabaseBusy) => JournalErrorKind::Locked,
            _ => JournalErrorKind::Io(error.to_string()),
        })
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        Self(match error.kind() {
            NotFound => JournalErrorKind::Missing,
            PermissionDenied | ReadOnlyFilesystem => JournalErrorKind::ReadOnly,
            StorageFull | QuotaExceeded => JournalErrorKind::DiskFull,
            _ => JournalErrorKind::Io(error.to_string()),
        })
    }
}
