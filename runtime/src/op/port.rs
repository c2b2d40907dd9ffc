//! How a source gives its items, and a reader gets them, whatever the host.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_core::Stream;

use crate::model::failure::Failure;
use crate::model::race::block_on;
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

/// What a source does with its items. The methods give whether it came to their end.
pub(crate) struct Outlet(pub(super) Arc<dyn Port>);

type Item = Result<Value, Failure>;

impl Outlet {
    /// For a plain `fn`.
    pub(crate) fn send_blocking(&self, mut items: impl Iterator<Item = Item>) -> bool {
        let mut item = None;
        while block_on(|cx| self.0.poll_pull(&mut item, cx)) {
            item = items.next();
            if item.is_none() {
                return true;
            }
        }
        false
    }

    pub(crate) async fn send_iter(&self, mut items: impl Iterator<Item = Item>) -> bool {
        self.send(|_| Poll::Ready(items.next())).await
    }

    pub(crate) async fn send_stream<S: Stream>(
        &self,
        items: S,
        erase: impl Fn(S::Item) -> Item,
    ) -> bool {
        let mut items = pin!(items);
        self.send(|cx| items.as_mut().poll_next(cx).map(|item| item.map(&erase))).await
    }

    async fn send(
        &self,
        mut poll_next: impl FnMut(&mut Context<'_>) -> Poll<Option<Item>>,
    ) -> bool {
        let mut item = None;
        while poll_fn(|cx| self.0.poll_pull(&mut item, cx)).await {
            // Before the item is made, since an attempt may be dropped at any await, and the item with it.
            tokio::task::coop::consume_budget().await;
            item = poll_fn(&mut poll_next).await;
            if item.is_none() {
                return true;
            }
        }
        false
    }
}
