//! How a source gives its items, and a reader gets them, whatever the host.

use std::task::{Context, Poll};

use crate::model::failure::Failure;
use crate::model::value::Value;

/// One attempt's way to its streams.
pub(crate) trait Port: Send + Sync {
    /// Takes the `item` that a source has just given, if any. Ready once the next may be asked for, or
    /// with `false` if the source is to stop.
    fn poll_pull(
        &self,
        item: &mut Option<Result<Value, Failure>>,
        cx: &mut Context<'_>,
    ) -> Poll<bool>;

    /// Whether a reader's list comes through [`Port::poll_read`], and not whole among its inputs.
    fn streams_in(&self) -> bool;

    fn poll_read(&self, cx: &mut Context<'_>) -> Poll<Result<Option<Value>, Failure>>;

    /// A reader begins on a whole list. Gives the run's own hold on that, if it has no further use for it.
    fn take_list(&self) -> Option<Value>;
}
