//! What can go wrong with a journal file.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

use crate::model::text::Printable;

pub(super) const FORMAT_VERSION: i64 = 2;

/// A journal could not be opened, read or written. What it held before is unharmed.
#[derive(Debug, Clone)]
pub struct JournalError {
    path: PathBuf,
    cause: Cause,
}

/// What sort of [`JournalError`] it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JournalErrorKind {
    /// There is no file at the path.
    Missing,
    /// The file's folder does not exist.
    NoFolder,
    /// The file holds something else.
    NotAJournal,
    /// The file has a format version that is too new.
    NewerFormat,
    /// The file or its folder cannot be written.
    ReadOnly,
    /// No space is left.
    DiskFull,
    /// SQLite found the file to be corrupt.
    Damaged,
    /// Another program kept the file locked.
    Locked,
    /// No run has the id.
    UnknownRun,
    /// The run has no such node.
    UnknownNode,
    /// The journal lacks the value that was asked for, or it has another type.
    NotStored,
    /// The journal has no unfinished run of this workflow.
    NothingToResume,
    /// A later run has succeeded in what the latest unfinished one has left to do.
    Overtaken,
    /// A live process is working on the run.
    Claimed,
    /// Any other failure of the file system or of SQLite.
    Io,
}

impl JournalError {
    /// The journal's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What sort of error it is.
    pub fn kind(&self) -> JournalErrorKind {
        match self.cause {
            Cause::Missing => JournalErrorKind::Missing,
            Cause::NoFolder => JournalErrorKind::NoFolder,
            Cause::NotAJournal => JournalErrorKind::NotAJournal,
            Cause::NewerFormat(_) => JournalErrorKind::NewerFormat,
            Cause::ReadOnly => JournalErrorKind::ReadOnly,
            Cause::DiskFull => JournalErrorKind::DiskFull,
            Cause::Damaged => JournalErrorKind::Damaged,
            Cause::Locked | Cause::GaveUp => JournalErrorKind::Locked,
            Cause::UnknownRun { .. } => JournalErrorKind::UnknownRun,
            Cause::NoNode(_) => JournalErrorKind::UnknownNode,
            Cause::NoValue(_) => JournalErrorKind::NotStored,
            Cause::NothingToResume { .. } => JournalErrorKind::NothingToResume,
            Cause::Overtaken { .. } => JournalErrorKind::Overtaken,
            Cause::Claimed(_) => JournalErrorKind::Claimed,
            Cause::TooManyItems | Cause::Io(_) => JournalErrorKind::Io,
        }
    }
}

impl Display for JournalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "journal `{}`: {}", Printable(self.path.display()), self.cause)
    }
}

impl std::error::Error for JournalError {}

/// A [`JournalError`] that has no path yet.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Cause {
    #[error("there is no such file; check the path")]
    Missing,
    #[error("its folder does not exist; create the folder, or check the path")]
    NoFolder,
    #[error("this is not an opweave journal; name a journal, or a file that does not exist yet")]
    NotAJournal,
    #[error(
        "it has format version {0}, and this program reads version {FORMAT_VERSION}; upgrade opweave, or use another file"
    )]
    NewerFormat(i64),
    #[error("it or its folder is read-only; allow writing, or copy the journal elsewhere")]
    ReadOnly,
    #[error("the disk is full; free some space, then resume the run")]
    DiskFull,
    #[error("the file is damaged; restore it from a copy, or start a new journal")]
    Damaged,
    #[error("another program keeps it locked; end that program, then try again")]
    Locked,
    #[error("the run was stopped while another program kept it locked")]
    GaveUp,
    #[error("it has no run `{}`{hint}", Printable(id))]
    UnknownRun { id: String, hint: String },
    #[error(
        "it has no unfinished run of this workflow; start a new run, or name the run to resume{}",
        latest.as_ref().map(|id| format!(", such as the latest, `{}`", Printable(id))).unwrap_or_default()
    )]
    NothingToResume { latest: Option<String> },
    #[error(
        "its latest unfinished run `{}` was overtaken by run `{}`, which has succeeded; start a new \
         run, or name the run to resume, which may overwrite the later one's work",
        Printable(run),
        Printable(by)
    )]
    Overtaken { run: String, by: String },
    #[error("run `{}` is already running; wait for it to end, or stop its process", Printable(.0))]
    Claimed(String),
    #[error("it has no node {0}")]
    NoNode(String),
    #[error("{0}")]
    NoValue(String),
    #[error("it takes at most 2 billion items of one node; split the input")]
    TooManyItems,
    #[error("{0}; check the file, and the space left on its disk")]
    Io(String),
}

pub(super) type Result<T> = std::result::Result<T, Cause>;

impl Cause {
    pub(crate) fn at(self, path: &Path) -> JournalError {
        JournalError { path: path.to_owned(), cause: self }
    }
}

impl From<rusqlite::Error> for Cause {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Self::NotAJournal,
            Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => Self::ReadOnly,
            Some(ErrorCode::DiskFull) => Self::DiskFull,
            Some(ErrorCode::DatabaseCorrupt) => Self::Damaged,
            Some(ErrorCode::DatabaseBusy) => Self::Locked,
            _ => Self::Io(error.to_string()),
        }
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            NotFound => Self::Missing,
            PermissionDenied | ReadOnlyFilesystem => Self::ReadOnly,
            StorageFull | QuotaExceeded => Self::DiskFull,
            _ => Self::Io(error.to_string()),
        }
    }
}
