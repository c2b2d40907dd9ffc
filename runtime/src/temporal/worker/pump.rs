//! Moves items between a channel and the store, for as long as its attempt lasts.

use std::convert::Infallible;
use std::future::pending;
use std::mem;

use super::channel::{Channel, Given};
use crate::model::portable::Portable;
use crate::temporal::blob::Blob;
use crate::temporal::store::{RunStore, StoreError};
use crate::temporal::values::ValueError;
use crate::temporal::wire::{Done, Ending, Reply};

/// How many bytes of a page a reader has at hand.
const READ_AHEAD: u64 = 8 << 20;

const PAGES_GONE: &str = "its worker was lost, and what it had read is gone; set a `store` (a shared \
    folder or S3), with which a reader can start again";

pub(super) struct Pump<'a> {
    pub(super) channel: &'a Channel,
    pub(super) store: &'a RunStore,
    /// Tells the job from all others of the run.
    pub(super) job: String,
}

impl Pump<'_> {
    /// Gives the attempt's reply once all that it has given is ready to be sent.
    pub(super) async fn around(&self, attempt: impl Future<Output = Reply>) -> Reply {
        let attempt = async {
            let reply = tokio::select! {
                reply = attempt => reply,
                never = self.feed_reader() => match never {},
            };
            self.channel.change(|state| {
                state.is_closed = true;
                if matches!(reply, Reply::Done(Done::Attempted { ending: Ending::End, .. })) {
                    state.check_length();
                }
            });
            reply
        };
        let (reply, ()) = tokio::join!(attempt, self.store_items());
        match self.channel.state().fault.clone() {
            Some(fault) => Reply::Done(Done::failed_attempt(fault.failure, fault.retry)),
            None => reply,
        }
    }

    async fn store_items(&self) {
        loop {
            let taken = self.channel.until(|state| {
                (state.is_closed || !state.unstored.is_empty())
                    .then(|| mem::take(&mut state.unstored))
            });
            let taken = taken.await;
            if taken.is_empty() {
                return;
            }
            let bytes: usize =
                taken.iter().map(|it| it.item.as_ref().map_or(0, Vec::len) + 1).sum();
            // All are queued before the first is waited for, so that they share a pack.
            let puts = Vec::from_iter(taken.into_iter().map(|Given { count, digest, item }| {
                (count, digest, item.map(|bytes| self.store.put_item(bytes)))
            }));
            let mut stored = Vec::new();
            for (count, digest, put) in puts {
                let item = match put {
                    Ok(put) => match put.await {
                        Ok(blob) => Ok(blob),
                        Err(error @ StoreError::Oversized(_)) => {
                            Err(ValueError::sending("an item")(error).failure)
                        }
                        Err(error) => {
                            let fault = ValueError::sending("an item")(error);
                            return self.channel.change(|state| state.fail(fault));
                        }
                    },
                    Err(failure) => Err(failure),
                };
                stored.push(Given { count, digest, item });
            }
            self.channel.change(|state| {
                state.unstored_bytes -= bytes;
                stored.into_iter().for_each(|given| state.stored(given));
            });
        }
    }

    async fn feed_reader(&self) -> Infallible {
        if self.channel.order.reads
            && let Err(fault) = self.feed_pages().await
        {
            self.channel.change(|state| state.fail(fault));
        }
        pending().await
    }

    async fn reader_waits(&self) {
        self.channel.until(|state| state.reader.is_some().then_some(())).await;
    }

    async fn feed_pages(&self) -> Result<(), ValueError> {
        for number in 0.. {
            self.reader_waits().await;
            self.channel.change(|state| state.asked = number + 1);
            let Some(page) = self.page(number).await? else { break };
            let mut rest = &page[..];
            while !rest.is_empty() {
                let mut bytes = 0;
                let fits = |blob: &&Blob| {
                    bytes += blob.length();
                    bytes <= READ_AHEAD
                };
                let (some, later) = rest.split_at(rest.iter().take_while(fits).count().max(1));
                let items =
                    self.store.get_all(some).await.map_err(ValueError::reading("an item"))?;
                self.reader_waits().await;
                self.channel.change(|state| state.unread.extend(items));
                rest = later;
            }
        }
        self.channel.change(|state| state.end = state.supply.end.clone());
        Ok(())
    }

    /// `None` after the last. A page is in the store before the reader sees it, so a reader that
    /// starts again finds all that the run has let go of.
    async fn page(&self, number: u64) -> Result<Option<Vec<Blob>>, ValueError> {
        let at_hand = self.channel.until(|state| {
            let supply = &state.supply;
            let latest = supply.page.as_ref().filter(|_| number + 1 == supply.pages);
            match number < supply.pages {
                true => Some(Some(latest.or(supply.earlier.get(number as usize)).cloned())),
                false => supply.end.is_some().then_some(None),
            }
        });
        let Some(at_hand) = at_hand.await else { return Ok(None) };
        let name = format!("{}-{number}", self.job);
        Ok(Some(match (at_hand, self.store.has_store()) {
            (Some(page), true) => {
                self.store
                    .put_read(&name, &page)
                    .await
                    .map_err(ValueError::sending("its items"))?;
                page
            }
            (Some(page), false) => page,
            (None, true) => {
                self.store.get_read(&name).await.map_err(ValueError::reading("its items"))?
            }
            (None, false) => return Err(Portable::error(PAGES_GONE).into()),
        }))
    }
}
