//! Why a node or an item has no output.

use std::any::Any;
use std::error::Error;
use std::fmt::{self, Debug, Display, Write};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::duration::Rounded;
use super::text::counted;
use super::value::BoxError;

/// Why a node or an item has no output. Cheap to clone.
///
/// `{}` shows the failure itself, and `{:#}` adds its causes.
#[derive(Clone)]
pub struct Failure(Arc<(FailureKind, Detail)>);

/// The ways in which a node can end without an output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The op returned an error.
    Error,
    /// The op panicked.
    Panic,
    /// The attempt took longer than its timeout.
    Timeout,
    /// A fault plan made the attempt fail.
    Injected,
    /// A guard said no, here or further up.
    Skipped,
    /// A node further up failed.
    Upstream,
    /// The run was stopped.
    Cancelled,
}

type DynError = dyn Error + Send + Sync;

pub(super) enum Detail {
    Text(String),
    Error(Box<dyn AsRef<DynError> + Send + Sync>),
    /// `root` is never itself `Upstream`, so a long chain of blocked nodes nests nothing.
    Upstream {
        node: String,
        root: Failure,
    },
    Items {
        total: usize,
        /// How many failed. On a stream, `failed` has only the first of them.
        count: usize,
        failed: Vec<(usize, Failure)>,
    },
    /// The last failure before a cancel. It is worded when shown, since that runs the user's code.
    CancelledAfter(Failure),
    /// The failure of an attempt whose code outlived this grace period.
    Abandoned(Failure, Duration),
}

impl FailureKind {
    pub(crate) const ALL: [FailureKind; 7] = [
        FailureKind::Error,
        FailureKind::Panic,
        FailureKind::Timeout,
        FailureKind::Injected,
        FailureKind::Skipped,
        FailureKind::Upstream,
        FailureKind::Cancelled,
    ];

    /// The name in lower case, as `--json` prints it.
    pub fn as_str(self) -> &'static str {
        match self {
            FailureKind::Error => "error",
            FailureKind::Panic => "panic",
            FailureKind::Timeout => "timeout",
            FailureKind::Injected => "injected",
            FailureKind::Skipped => "skipped",
            FailureKind::Upstream => "upstream",
            FailureKind::Cancelled => "cancelled",
        }
    }
}

impl Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Failure {
    /// A failure of kind [`FailureKind::Error`], as an op's `Err` gives. Use it to call an op that
    /// takes a `Result<&T, &Failure>` from a unit test.
    pub fn new(error: impl Into<BoxError>) -> Failure {
        Failure::holding(error.into())
    }

    /// Keeps a wrapper such as `anyhow::Error` as it is: boxing it would hide the error inside
    /// from [`Failure::downcast_ref`].
    pub(crate) fn holding(error: impl AsRef<DynError> + Send + Sync + 'static) -> Failure {
        Failure(Arc::new((FailureKind::Error, Detail::Error(Box::new(error)))))
    }

    /// A failure of any kind that has only a message, for unit tests too.
    pub fn with_kind(kind: FailureKind, message: impl Into<String>) -> Failure {
        Failure(Arc::new((kind, Detail::Text(message.into()))))
    }

    pub(crate) fn panic(payload: &(dyn Any + Send)) -> Failure {
        let message = payload.downcast_ref::<&str>().copied();
        match message.or_else(|| payload.downcast_ref::<String>().map(String::as_str)) {
            Some(message) => Failure::with_kind(FailureKind::Panic, format!("panicked: {message}")),
            None => Failure::with_kind(FailureKind::Panic, "panicked"),
        }
    }

    /// What the user's `code` gives, or its panic as a failure.
    #[inline]
    pub(crate) fn catch<T>(code: impl FnOnce() -> T) -> Result<T, Failure> {
        catch_unwind(AssertUnwindSafe(code)).map_err(|payload| {
            let failure = Failure::panic(&*payload);
            drop_quietly(payload);
            failure
        })
    }

    /// Like [`Failure::catch`], for a future.
    pub(crate) async fn catch_async<T>(future: impl Future<Output = T>) -> Result<T, Failure> {
        let mut future = pin!(future);
        poll_fn(|cx| match Failure::catch(|| future.as_mut().poll(cx)) {
            Ok(poll) => poll.map(Ok),
            Err(panic) => Poll::Ready(Err(panic)),
        })
        .await
    }

    pub(crate) fn timeout(limit: Duration) -> Failure {
        Failure::with_kind(FailureKind::Timeout, format!("timed out after {}", Rounded(limit)))
    }

    pub(crate) fn skipped() -> Failure {
        Failure::with_kind(FailureKind::Skipped, "skipped")
    }

    pub(crate) fn cancelled() -> Failure {
        Failure::with_kind(FailureKind::Cancelled, "cancelled")
    }

    /// The failure of a node that was cancelled after an attempt had ended as `self`.
    pub(crate) fn then_cancelled(&self) -> Failure {
        if self.kind() == FailureKind::Cancelled {
            return self.clone();
        }
        Failure(Arc::new((FailureKind::Cancelled, Detail::CancelledAfter(self.clone()))))
    }

    /// The failure of an attempt that ended as `self`, and whose code never let go.
    pub(crate) fn then_abandoned(&self, grace: Duration) -> Failure {
        Failure(Arc::new((self.kind(), Detail::Abandoned(self.clone(), grace))))
    }

    /// The failure of a node that `dep`, which ended as `self`, kept from running.
    pub(crate) fn blocking(&self, dep: &str) -> Failure {
        if self.kind() == FailureKind::Upstream {
            return self.clone();
        }
        let detail = Detail::Upstream { node: dep.to_owned(), root: self.clone() };
        Failure(Arc::new((FailureKind::Upstream, detail)))
    }

    /// The failure of a fan-out. It has the kind of its first failed item.
    pub(crate) fn of_items(total: usize, count: usize, failed: Vec<(usize, Failure)>) -> Failure {
        let kind = failed.first().map_or(FailureKind::Error, |(_, first)| first.kind());
        Failure(Arc::new((kind, Detail::Items { total, count, failed })))
    }

    pub(super) fn detail(&self) -> &Detail {
        &self.0.1
    }

    /// How the node ended. A fan-out has the kind of its first failed item.
    pub fn kind(&self) -> FailureKind {
        self.0.0
    }

    /// The failed items of a fan-out, by index; of a stream, the first 100. Empty for other nodes.
    pub fn items(&self) -> impl ExactSizeIterator<Item = (usize, &Failure)> {
        let failed = match &self.0.1 {
            Detail::Items { failed, .. } => &failed[..],
            _ => &[],
        };
        failed.iter().map(|(index, failure)| (*index, failure))
    }

    /// The op's own error, or the first of its causes, that is an `E`. It looks into
    /// `anyhow::Error` and boxed errors, into the items of a fan-out, and upstream.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        match &self.0.1 {
            Detail::Text(_) | Detail::CancelledAfter(_) | Detail::Abandoned(..) => None,
            Detail::Error(error) => {
                causes((**error).as_ref()).find_map(|cause| cause.downcast_ref())
            }
            Detail::Upstream { root, .. } => root.downcast_ref(),
            Detail::Items { failed, .. } => failed.iter().find_map(|(_, item)| item.downcast_ref()),
        }
    }
}

/// Drops something of the user's. A destructor that panics has been reported by the panic hook, and
/// must not take the run with it. Nor must the destructor of that panic's payload, so it is leaked.
#[inline]
pub(crate) fn drop_quietly<T>(value: T) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(|| drop(value))) {
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    }
}

/// `error` and its sources. The bound ends a chain that leads back to itself.
pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| Failure::catch(|| error.source()).ok()?).take(64)
}

/// Shows an op's error, whose `Display` may panic or fail. That must not end a run or its report.
pub(crate) struct Guarded<'a>(pub(crate) &'a dyn Error);

impl Display for Guarded<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        match Failure::catch(|| write!(text, "{}", self.0)) {
            Ok(Ok(())) => f.write_str(&text),
            Ok(Err(_)) => write!(f, "{text}(the error's `Display` failed)"),
            Err(panic) => write!(f, "{text}(the error's `Display` {panic})"),
        }
    }
}

/// Writes failed items a line per distinct message, so that ten thousand still fit a screen.
fn write_items(
    f: &mut fmt::Formatter<'_>,
    count: usize,
    failed: &[(usize, Failure)],
) -> fmt::Result {
    const MESSAGES: usize = 5;
    const INDICES: usize = 8;
    let mut groups: Vec<(String, Vec<usize>)> = Vec::new();
    let mut others = 0;
    for (index, failure) in failed {
        let message = format!("{failure:#}");
        if let Some((_, indices)) = groups.iter_mut().find(|(known, _)| *known == message) {
            indices.push(*index);
        } else if groups.len() < MESSAGES {
            groups.push((message, vec![*index]));
        } else {
            others += 1;
        }
    }
    for (message, indices) in groups {
        let shown: Vec<String> = indices.iter().take(INDICES).map(usize::to_string).collect();
        write!(f, "\n  item{} {}", if indices.len() == 1 { "" } else { "s" }, shown.join(", "))?;
        if indices.len() > INDICES {
            write!(f, " and {} more", indices.len() - INDICES)?;
        }
        write!(f, ": {message}")?;
    }
    if others > 0 {
        write!(f, "\n  and {} with other errors", counted(others, "item"))?;
    }
    if count > failed.len() {
        write!(f, "\n  and {} later", counted(count - failed.len(), "item"))?;
    }
    Ok(())
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.1 {
            Detail::Text(message) => f.write_str(message)?,
            Detail::Error(error) => write!(f, "{}", Guarded((**error).as_ref()))?,
            Detail::Upstream { node, .. } => write!(f, "`{node}` failed")?,
            Detail::Items { total, count, failed } => {
                write!(f, "{count} of {} failed", counted(*total, "item"))?;
                write_items(f, *count, failed)?;
            }
            Detail::CancelledAfter(last) => {
                write!(f, "cancelled before its retry; it had failed: {last:#}")?;
            }
            Detail::Abandoned(last, grace) => {
                write!(f, "{last}, and was abandoned after {} more", Rounded(*grace))?;
            }
        }
        if f.alternate() {
            causes(self).skip(1).try_for_each(|cause| write!(f, ": {}", Guarded(cause)))?;
        }
        Ok(())
    }
}

impl Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Failure({}: {self:#})", self.kind())
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.0.1 {
            Detail::Error(error) => (**error).as_ref().source(),
            Detail::Upstream { root, .. } => Some(root),
            _ => None,
        }
    }
}
