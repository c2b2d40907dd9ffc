//! The error of a workflow.

use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use super::Report;
use crate::model::failure::Failure;
use crate::model::problem::{Problem, ProblemKind};
use crate::model::record::Stop;
use crate::model::text::Printable;
use crate::model::value::BoxError;
use crate::op::Op;

/// Why a workflow could not run, or why its run did not succeed. Cheap to clone.
///
/// `Display` and `Debug` both give the whole story: every problem, or every failure with its causes
/// and what it blocked. So returning it from `main` reads well.
///
/// ```
/// use opweave::{ErrorKind, Workflow, op};
///
/// #[op]
/// fn port() -> Result<u16, std::num::ParseIntError> {
///     "eighty".parse()
/// }
///
/// # #[tokio::main] async fn main() {
/// let error = Workflow::of::<port>().run().await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Failed);
/// assert!(error.downcast_ref::<std::num::ParseIntError>().is_some());
/// # }
/// ```
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    detail: Detail,
    /// Further lines, from whoever supervised the run.
    notes: Vec<String>,
}

/// What sort of [`Error`] it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The workflow cannot run as it is. See [`Error::problems`].
    Invalid,
    /// Something that the run needs could not be had, such as a resource or the journal.
    Setup,
    /// A node failed.
    Failed,
    /// The run was cancelled.
    Cancelled,
    /// The run's deadline passed.
    Deadline,
    /// A pool's budget is used up. Resume the run with a larger one.
    BudgetSpent,
    /// Contact with a run on Temporal was lost. It may still be going on, so do not start another:
    /// attach to it.
    Disconnected,
    /// The output that was asked for is not there.
    NoOutput,
}

#[derive(Clone)]
enum Detail {
    Problems(Arc<[Problem]>),
    Run(Report),
    Cause(Failure),
}

/// The most problems that an error spells out.
const PROBLEMS_SHOWN: usize = 50;

impl Error {
    pub(crate) fn invalid(problems: Vec<Problem>) -> Error {
        Error {
            kind: ErrorKind::Invalid,
            detail: Detail::Problems(problems.into()),
            notes: Vec::new(),
        }
    }

    /// The error for one setting that cannot work.
    pub(crate) fn bad_setting(message: impl ToString) -> Error {
        Error::invalid(vec![Problem::new(ProblemKind::Setting, message.to_string())])
    }

    /// An error without a report.
    pub(crate) fn new(kind: ErrorKind, cause: impl Into<BoxError>) -> Error {
        Error { kind, detail: Detail::Cause(Failure::new(cause)), notes: Vec::new() }
    }

    pub(crate) fn no_runtime() -> Error {
        let message =
            "a workflow runs on tokio; start it inside a runtime, such as `#[tokio::main]`";
        Error::new(ErrorKind::Setup, message)
    }

    pub(super) fn no_output(message: String) -> Error {
        Error::new(ErrorKind::NoOutput, message)
    }

    pub(super) fn of_run(report: Report) -> Error {
        let kind = match report.facts().stopped_by {
            Some(Stop::Deadline) => ErrorKind::Deadline,
            Some(Stop::Cancel) => ErrorKind::Cancelled,
            Some(Stop::BudgetSpent) => ErrorKind::BudgetSpent,
            Some(Stop::FailFast | Stop::Store) | None => ErrorKind::Failed,
        };
        Error { kind, detail: Detail::Run(report), notes: Vec::new() }
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Error {
        Error { kind, ..self }
    }

    pub(crate) fn with_note(mut self, note: impl Into<String>) -> Error {
        self.notes.push(note.into());
        self
    }

    /// This failure, as the end of a run whose deadline has passed since.
    pub(crate) fn too_late_to_restart(self) -> Error {
        self.with_kind(ErrorKind::Deadline)
            .with_note("its deadline passed before it could be restarted")
    }

    /// What sort of error it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// How each node ended, or `None` if nothing ran or contact with the run was lost.
    pub fn report(&self) -> Option<&Report> {
        match &self.detail {
            Detail::Run(report) => Some(report),
            _ => None,
        }
    }

    /// Everything that is wrong with an invalid workflow. Empty for other errors.
    pub fn problems(&self) -> &[Problem] {
        match &self.detail {
            Detail::Problems(problems) => problems,
            _ => &[],
        }
    }

    /// The output of an op that succeeded although the run did not.
    ///
    /// # Errors
    ///
    /// See [`Report::output`]. If nothing ran, this error itself.
    pub fn output<O: Op>(&self) -> Result<&O::Output, Error> {
        self.report().ok_or_else(|| self.clone())?.output::<O>()
    }

    /// The first error of a failed op, or cause of one, that is an `E`. For the error of a certain
    /// node, see [`NodeReport::failure`](crate::NodeReport::failure).
    ///
    /// It also finds what kept a run from starting: the error of a resource, a `JournalError` or a
    /// `TemporalError`. After a run on Temporal, the errors of ops have lost their types.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        match &self.detail {
            Detail::Problems(_) => None,
            Detail::Run(report) => {
                report.failures().find_map(|(_, failure)| failure.downcast_ref())
            }
            Detail::Cause(cause) => {
                cause.downcast_ref().or_else(|| cause.downcast_ref::<Failure>()?.downcast_ref())
            }
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.detail.fmt(f)?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

impl Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Detail::Run(report) => report.write_failure(f),
            Detail::Cause(cause) => write!(f, "{}", Printable(format_args!("{cause:#}"))),
            Detail::Problems(problems) if problems.len() == 1 => write!(f, "{}", problems[0]),
            Detail::Problems(problems) => {
                write!(f, "the workflow has {} problems", problems.len())?;
                problems
                    .iter()
                    .take(PROBLEMS_SHOWN)
                    .try_for_each(|problem| write!(f, "\n  {problem}"))?;
                if problems.len() > PROBLEMS_SHOWN {
                    write!(f, "\n  and {} more", problems.len() - PROBLEMS_SHOWN)?;
                }
                Ok(())
            }
        }
    }
}

impl Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

// No `source`: the message holds the causes already, and there may be several.
impl std::error::Error for Error {}
