//! What can go wrong between a program and Temporal, apart from its ops.

use std::error::Error as StdError;
use std::fmt::{self, Debug};
use std::time::Duration;

use crate::model::duration::Rounded;
use crate::report::{Error, ErrorKind};

/// A failure to start, follow or serve a run on Temporal. It is the cause of an [`Error`] of the
/// kind [`Setup`](ErrorKind::Setup) or [`Disconnected`](ErrorKind::Disconnected), which
/// [`Error::downcast_ref`] gives.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TemporalError {
    /// No address led to a Temporal server.
    #[error(
        "cannot reach Temporal:{}\ncheck the address, or start a server with `temporal server start-dev`",
        lines(addresses)
    )]
    #[non_exhaustive]
    Unreachable {
        /// Each address, with what happened there.
        addresses: Vec<Refusal>,
    },
    /// No eligible worker appeared within `startup_timeout`.
    #[error(
        "no eligible worker on the queue `{queue}` within {}{}{}\nstart one with this program's `worker` command; workers of another release of opweave have another queue",
        Rounded(*waited),
        if workers.is_empty() { String::new() } else { format!(":{}", lines(workers)) },
        cause.as_ref().map(|cause| format!("\nasking after the workers failed: {cause}")).unwrap_or_default()
    )]
    #[non_exhaustive]
    NoWorker {
        /// The Temporal task queue that was watched.
        queue: String,
        /// For how long.
        waited: Duration,
        /// Each worker that was seen, with the reason why it would not do.
        workers: Vec<Refusal>,
        /// Why the last request to list or ping them failed, if it did.
        cause: Option<String>,
    },
    /// The server knows no such run.
    #[error("Temporal has no run `{run_id}` in the namespace `{namespace}`")]
    #[non_exhaustive]
    UnknownRun {
        /// The id that was asked for.
        run_id: String,
        /// Where it was looked for.
        namespace: String,
    },
    /// The run has not been heard of for `startup_timeout`. It goes on when it can.
    #[error(
        "no word from the run `{run_id}` for {}: {cause}\nit goes on once the server and a worker are back; attach to it again by its id",
        Rounded(*waited)
    )]
    #[non_exhaustive]
    LostContact {
        /// The id to attach with.
        run_id: String,
        /// For how long.
        waited: Duration,
        /// What happened to the last request.
        cause: String,
    },
    /// The server, the store or a worker refused or failed a request.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    Failed {
        /// What was tried.
        action: String,
        /// Why it failed.
        cause: String,
    },
}

/// An address or a worker, and why it would not do. `Display` gives both.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub(super) name: String,
    pub(super) cause: String,
}

impl Refusal {
    /// The address, or the worker's name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`: {}", self.name, self.cause)
    }
}

impl TemporalError {
    pub(super) fn failed(action: impl Into<String>, cause: impl ToString) -> Self {
        Self::Failed { action: action.into(), cause: cause.to_string() }
    }
}

impl From<TemporalError> for Error {
    fn from(error: TemporalError) -> Self {
        let is_lost = matches!(error, TemporalError::LostContact { .. });
        Error::new(if is_lost { ErrorKind::Disconnected } else { ErrorKind::Setup }, error)
    }
}

/// Reads like `Display`, for `main` shows its error with `Debug`.
impl Debug for TemporalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

fn lines(lines: &[Refusal]) -> String {
    lines.iter().map(|line| format!("\n  - {line}")).collect()
}

/// The innermost cause. Transport errors wrap the one useful sentence in several empty ones.
pub(super) fn root_cause(mut error: &(dyn StdError + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
