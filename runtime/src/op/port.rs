//! How a source gives its items, and a reader gets them, whatever the host.

use std::task::{Context, Poll};

use crate::model::failure::Failure;
use crate::model::value::Value;

/// What a source is to do next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pull {
    Next,
    /// It has given as many items as the run's `limit`, and succeeds.
    Enough,
    Stop,
}

/// One attempt's way to its streams.
pub(crate) trait Port: Send + Sync {
    /// Takes the `item` that a source has just given, if any. It is pending while there is no room.
    fn poll_pull(
        &self,
        item: &mut Option<Result<Value, Failure>>,
        cx: &mut Context<'_>,
    ) -> Poll<Pull>;

    /// Whether a reader's list comes through [`Port::poll_read`], and not whole among its inputs.
    fn streams_in(&self) -> bool;

    fn poll_read(&self, cx: &mut Context<'_>) -> Poll<Result<Option<Value>, Failure>>;

    /// A reader begins on a whole list. Gives the run's own hold on that, if it has no further use for it.
    fn take_list(&self) -> Option<Value>;
}
