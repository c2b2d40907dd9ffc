//! Writing to the user, and the exit status. A closed pipe is no reason to panic.

use std::fmt::Display;
use std::io::{self, ErrorKind as IoKind, Write};
use std::process::ExitCode;

use crate::model::pool::Costs;
use crate::report::{Error, ErrorKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Success = 0,
    Failed = 1,
    BadUsage = 2,
    Interrupted = 130,
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> ExitCode {
        ExitCode::from(status as u8)
    }
}

/// Writes a line to standard output. A reader that has gone away is no failure; a full disk is.
pub(super) fn print(text: impl Display) -> Status {
    let mut out = io::stdout().lock();
    status_after(writeln!(out, "{text}").and_then(|()| out.flush()))
}

pub(super) fn status_after(printing: io::Result<()>) -> Status {
    match printing {
        Err(cause) if cause.kind() != IoKind::BrokenPipe => {
            error(format_args!("cannot write to standard output: {cause}"));
            Status::Failed
        }
        _ => Status::Success,
    }
}

/// Writes a line to standard error.
pub(super) fn say(text: impl Display) {
    super::progress::write(format!("{text}\n").as_bytes());
}

pub(super) fn error(text: impl Display) {
    say(format_args!("error: {text}"));
}

/// Reports an error, and gives the status that it stands for.
pub(super) fn fail(cause: &Error) -> Status {
    error(cause);
    #[cfg(feature = "journal")]
    if let Some(journal) = cause.downcast_ref().filter(|_| cause.report().is_none()) {
        return status_of(journal);
    }
    if cause.kind() == ErrorKind::Invalid { Status::BadUsage } else { Status::Failed }
}

#[cfg(feature = "journal")]
pub(super) fn no_journal() -> Status {
    error("there is no journal to read; name it with `--journal FILE`");
    Status::BadUsage
}

#[cfg(feature = "journal")]
pub(super) fn journal_failed(cause: &crate::store::journal::JournalError) -> Status {
    error(cause);
    status_of(cause)
}

/// Naming the wrong file or run is bad usage.
#[cfg(feature = "journal")]
fn status_of(error: &crate::store::journal::JournalError) -> Status {
    use crate::store::journal::JournalErrorKind::*;
    match error.kind() {
        Missing | NoFolder | NotAJournal | NewerFormat | UnknownRun | NothingToResume
        | Overtaken | UnknownNode | NotStored => Status::BadUsage,
        _ => Status::Failed,
    }
}

/// Prints the help, or what was wrong with the arguments.
pub(super) fn usage(error: &clap::Error) -> Status {
    let _ = error.print();
    if error.use_stderr() { Status::BadUsage } else { Status::Success }
}

/// As JSON, by unit.
pub(super) fn amounts(costs: &Costs) -> serde_json::Value {
    costs.iter().map(|(unit, amount)| (unit.as_ref(), amount)).collect()
}
