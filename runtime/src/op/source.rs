//! How the items of a source get from its function to the engine.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_core::Stream;

use super::body::Work;
use super::call::{Attempted, Call, FailedAttempt};
use super::list::Split;
use super::port::{Port, Pull};
use crate::model::failure::Failure;
use crate::model::race::block_on;
use crate::model::value::Value;

/// Takes the type off one item.
type Erase<T> = fn(T) -> Attempted;

/// Where a source sends its items. Each method gives what the attempt comes back with.
pub struct Outlet(Arc<dyn Port>);

impl Outlet {
    /// The outlet of this attempt.
    pub fn of(call: &Call) -> Outlet {
        Outlet(Arc::clone(call.port()))
    }

    /// For an iterator from a plain `fn`.
    pub fn iter_blocking<I: IntoIterator>(self, items: I, erase: Erase<I::Item>) -> Attempted {
        let (mut items, mut item) = (items.into_iter(), None);
        loop {
            if let Some(end) = end_of(block_on(|cx| self.0.poll_pull(&mut item, cx))) {
                return end;
            }
            item = items.next().map(|next| outcome(erase(next)));
            if item.is_none() {
                return Ok(Arc::new(()));
            }
        }
    }

    /// For an iterator from an `async fn`.
    pub async fn iter<I: IntoIterator>(self, items: I, erase: Erase<I::Item>) -> Attempted {
        let mut items = items.into_iter();
        self.send(|_| Poll::Ready(items.next().map(erase))).await
    }

    /// For a `Stream`.
    pub async fn stream<S: Stream>(self, items: S, erase: Erase<S::Item>) -> Attempted {
        let mut items = pin!(items);
        self.send(|cx| items.as_mut().poll_next(cx).map(|item| item.map(erase))).await
    }

    /// For a `Vec` from a plain `fn`.
    pub fn list_blocking<T>(self, items: Vec<T>, erase: Erase<T>) -> Attempted {
        let mut rest = Rest { port: Arc::clone(&self.0), items: items.into_iter(), erase };
        self.iter_blocking(&mut rest.items, erase)
    }

    /// For a `Vec` from an `async fn`.
    pub async fn list<T>(self, items: Vec<T>, erase: Erase<T>) -> Attempted {
        let mut rest = Rest { port: Arc::clone(&self.0), items: items.into_iter(), erase };
        self.iter(&mut rest.items, erase).await
    }

    /// For code that returns a `Vec` as if it were no source.
    pub(crate) fn after(self, work: Work, split: Split) -> Work {
        match work {
            Work::Done(list) => {
                Work::Done(list.and_then(|list| self.list_blocking(split(list), Ok)))
            }
            Work::Async(list) => {
                Work::Async(Box::pin(async move { self.list(split(list.await?), Ok).await }))
            }
            Work::Delayed(wait, then) => {
                Work::Delayed(wait, Box::new(move || self.after(then(), split)))
            }
        }
    }

    async fn send(
        self,
        mut poll_next: impl FnMut(&mut Context<'_>) -> Poll<Option<Attempted>>,
    ) -> Attempted {
        let mut item = None;
        loop {
            if let Some(end) = end_of(poll_fn(|cx| self.0.poll_pull(&mut item, cx)).await) {
                return end;
            }
            // Before the item is made, since an attempt may be dropped at any await, and the item with it.
            tokio::task::coop::consume_budget().await;
            item = poll_fn(&mut poll_next).await.map(outcome);
            if item.is_none() {
                return Ok(Arc::new(()));
            }
        }
    }
}

fn end_of(pull: Pull) -> Option<Attempted> {
    match pull {
        Pull::Next => None,
        Pull::Enough => Some(Ok(Arc::new(()))),
        Pull::Stop => Some(Err(FailedAttempt::interrupted())),
    }
}

fn outcome(item: Attempted) -> Result<Value, Failure> {
    item.map_err(|failed| failed.into_parts().0)
}

/// The elements of a `Vec` that were not asked for yet. They exist already and may be leases, so
/// they are handed over however the attempt ends.
struct Rest<T> {
    port: Arc<dyn Port>,
    items: std::vec::IntoIter<T>,
    erase: Erase<T>,
}

impl<T> Drop for Rest<T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        let mut cx = Context::from_waker(Waker::noop());
        for value in (&mut self.items).map(self.erase).filter_map(Result::ok) {
            _ = self.port.poll_pull(&mut Some(Ok(value)), &mut cx);
        }
    }
}
