//! A source's or a reader's way to its stream, on a worker: what waits between the op and the run.
//!
//! The op may be behind the run, if the job has come from a worker that was lost. A source then
//! drops the items that the run has already, and checks that they are the same.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use crate::encoding::codec::Content;
use crate::model::failure::{Failure, drop_quietly};
use crate::model::portable::Portable;
use crate::model::sync::lock;
use crate::model::value::Value;
use crate::op::{OpDef, Port, Pull, ValueType};
use crate::temporal::blob::Blob;
use crate::temporal::values::{ValueError, decode, encode};
use crate::temporal::wire::{Flowed, StreamOrder, Supply};

/// A source waits while so many of its bytes are on their way to the store, or to the run.
const MAX_UNSTORED: usize = 8 << 20;
const MAX_UNSENT: usize = 512_000;

const OTHER_ITEMS: &str = "it was started again after its worker was lost, and did not give the same \
    items in the same order; a source on Temporal has to, so sort what it lists";
const LOST_LEASES: &str =
    "its worker was lost, and it cannot start again, since its items are leases";

/// An item of a source: how many it has given with this one, and the digest of those.
pub(super) struct Given<T> {
    pub(super) count: u64,
    pub(super) digest: u64,
    pub(super) item: Result<T, Portable>,
}

impl Given<Blob> {
    fn weight(&self) -> usize {
        10 + self.item.as_ref().map_or_else(|failure| 2 * failure.weight(), Blob::weight)
    }
}

#[derive(Default)]
pub(super) struct State {
    pub(super) supply: Supply,
    given: u64,
    digest: u64,
    pub(super) unstored: Vec<Given<Vec<u8>>>,
    /// Also counts those that are being stored.
    pub(super) unstored_bytes: usize,
    unsent: VecDeque<Given<Blob>>,
    unsent_weight: usize,

    /// How many pages the reader has asked for.
    pub(super) asked: u64,
    pub(super) unread: VecDeque<Vec<u8>>,
    pub(super) end: Option<Result<(), Portable>>,

    /// Where the op waits: as a source, and as a reader.
    giver: Option<Waker>,
    pub(super) reader: Option<Waker>,
    /// When it last got on with its stream; `None` while it waits for that.
    busy_since: Option<Instant>,
    is_stopped: bool,
    /// The op has returned.
    pub(super) is_closed: bool,
    /// Why the attempt fails, whatever the op returns.
    pub(super) fault: Option<ValueError>,
}

impl State {
    fn may_give(&self) -> bool {
        self.given < self.supply.credit
            && self.unstored_bytes < MAX_UNSTORED
            && self.unsent_weight < MAX_UNSENT
    }

    fn has_given_enough(&self) -> bool {
        self.supply.is_enough && self.given >= self.supply.taken
    }

    /// Whether the run has this item already.
    fn is_taken(&mut self, count: u64, digest: u64) -> bool {
        if count == self.supply.taken && digest != self.supply.digest {
            self.fail(Portable::error(OTHER_ITEMS).into());
        }
        count <= self.supply.taken
    }

    pub(super) fn fail(&mut self, fault: ValueError) {
        self.fault.get_or_insert(fault);
        (self.unsent, self.unsent_weight) = Default::default();
    }

    pub(super) fn stored(&mut self, given: Given<Blob>) {
        if !self.is_taken(given.count, given.digest) && self.fault.is_none() {
            self.unsent_weight += given.weight();
            self.unsent.push_back(given);
        }
    }

    /// For a source that has said that it has no more.
    pub(super) fn check_length(&mut self) {
        if self.given < self.supply.taken {
            self.fail(Portable::error(OTHER_ITEMS).into());
        }
    }

    /// What a source has made is handed over after a stop even without room, since it may be a lease.
    fn sendable(&self) -> impl Iterator<Item = &Given<Blob>> {
        let is_over = self.is_stopped || self.supply.is_enough;
        self.unsent.iter().take_while(move |given| is_over || given.count <= self.supply.credit)
    }
}

/// What a request about a source or a reader would be told now.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum News {
    Nothing,
    /// More may follow soon.
    Some,
    Complete,
}

pub(super) struct Channel {
    pub(super) order: StreamOrder,
    gives: Option<ValueType>,
    reads: Option<ValueType>,
    digest_key: [u8; 32],
    state: Mutex<State>,
    /// Wakes those in [`Channel::until`].
    changed: Notify,
    /// Wakes the requests that wait for news.
    news: watch::Sender<()>,
}

impl Channel {
    pub(super) fn new(
        op: &OpDef,
        order: StreamOrder,
        supply: Supply,
        digest_key: [u8; 32],
        news: watch::Sender<()>,
    ) -> Self {
        let is_again = supply.taken > 0 || supply.pages > 0;
        let fault = (is_again && order.has_leases).then(|| Portable::error(LOST_LEASES).into());
        let state = Mutex::new(State { supply, fault, ..State::default() });
        let (gives, reads) = (op.element, op.element_read);
        Self { order, gives, reads, digest_key, state, changed: Notify::new(), news }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Changes the state, and wakes whoever may have waited for that.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let changed = change(&mut state);
        let is_over = state.is_stopped || state.is_closed;
        let (may_give, may_read) = (
            state.may_give() || state.has_given_enough(),
            !state.unread.is_empty() || state.end.is_some(),
        );
        let giver = state.giver.take_if(|_| is_over || may_give);
        let reader = state.reader.take_if(|_| is_over || may_read);
        drop(state);
        giver.into_iter().chain(reader).for_each(Waker::wake);
        self.changed.notify_waiters();
        self.news.send_replace(());
        changed
    }

    pub(super) async fn until<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = look(&mut self.state()) {
                return found;
            }
            changed.await;
        }
    }

    pub(super) fn stop(&self) {
        self.change(|state| state.is_stopped = true);
    }

    pub(super) fn update(&self, mut supply: Supply) {
        self.change(|state| {
            if supply.turn <= state.supply.turn {
                return;
            }
            if supply.earlier.is_empty() {
                supply.earlier = mem::take(&mut state.supply.earlier);
            }
            state.supply = supply;
            while let Some(&Given { count, digest, .. }) = state.unsent.front()
                && state.is_taken(count, digest)
            {
                state.unsent_weight -= state.unsent.pop_front().map_or(0, |given| given.weight());
            }
        });
    }

    /// `has_ended`: the job has its reply.
    pub(super) fn news(&self, turn: u64, has_ended: bool) -> News {
        let state = self.state();
        let has_items = state.sendable().next().is_some();
        if turn < state.supply.turn
            || state.asked > state.supply.asked
            || (has_ended && (has_items || state.unsent.is_empty()))
            || (has_items && !state.may_give() && state.unstored_bytes == 0)
        {
            News::Complete
        } else if has_items {
            News::Some
        } else {
            News::Nothing
        }
    }

    /// As much as there is `room` for.
    pub(super) fn report(&self, turn: u64, room: &mut usize) -> (Flowed, Rest) {
        let state = self.state();
        let mut flowed = Flowed { asked: state.asked, ..Flowed::default() };
        if turn < state.supply.turn {
            return (flowed, Rest::Items);
        }
        for given in state.sendable() {
            match room.checked_sub(given.weight()) {
                Some(left) => *room = left,
                None if flowed.items.is_empty() => return (flowed, Rest::Bulky),
                None => break,
            }
            flowed.digest = given.digest;
            flowed.items.push(given.item.clone());
        }
        let is_all = flowed.items.len() == state.unsent.len();
        (flowed, if is_all { Rest::Nothing } else { Rest::Items })
    }

    /// Resolves once the op has been busy with one item for `limit`.
    pub(super) async fn overdue(&self, limit: Duration) {
        self.state().busy_since.get_or_insert_with(Instant::now);
        loop {
            let busy = self.state().busy_since.map_or(Duration::ZERO, |since| since.elapsed());
            match limit.checked_sub(busy).filter(|left| !left.is_zero()) {
                Some(left) => sleep(left).await,
                None => return,
            }
        }
    }

    /// Runs the user's serde code, on the op's own thread.
    fn encoded(&self, item: Result<Value, Failure>) -> Result<Vec<u8>, Portable> {
        let encoded = Failure::catch(|| match (&item, self.gives) {
            (Ok(value), Some(ty)) => encode(&**value, ty, "an item"),
            (Ok(_), None) => Err(Portable::error("the worker's op is no source")),
            (Err(failure), _) => Err(Portable::of(failure)),
        });
        drop_quietly(item);
        encoded.unwrap_or_else(|panic| Err(Portable::of(&panic)))
    }

    fn give(&self, item: Result<Vec<u8>, Portable>) {
        // Not of the bytes themselves, since two processes may write the same map in different orders.
        let content = item.as_ref().ok().and_then(|bytes| Content::of(bytes).ok());
        let mut state = self.state();
        let mut digest = blake3::Hasher::new_keyed(&self.digest_key);
        digest.update(&state.digest.to_le_bytes());
        digest.update(&content.map_or([0; 32], |content| content.hash));
        let mut start = [0; 8];
        digest.finalize_xof().fill(&mut start);
        let (count, digest) = (state.given + 1, u64::from_le_bytes(start));
        (state.given, state.digest) = (count, digest);
        if !state.is_taken(count, digest) {
            state.unstored_bytes += item.as_ref().map_or(0, Vec::len) + 1;
            state.unstored.push(Given { count, digest, item });
        }
    }
}

/// What a report has left.
pub(super) enum Rest {
    Nothing,
    Items,
    /// An item that is over the allowance by itself.
    Bulky,
}

impl Port for Channel {
    fn poll_pull(
        &self,
        item: &mut Option<Result<Value, Failure>>,
        cx: &mut Context<'_>,
    ) -> Poll<Pull> {
        if let Some(item) = item.take() {
            let is_wanted = |state: &State| !state.is_stopped && !state.has_given_enough();
            if self.order.has_leases || is_wanted(&self.state()) {
                self.give(self.encoded(item));
                self.changed.notify_waiters();
            } else {
                drop_quietly(item);
            }
        }
        let mut state = self.state();
        if state.is_stopped || state.is_closed {
            Poll::Ready(Pull::Stop)
        } else if state.has_given_enough() {
            Poll::Ready(Pull::Enough)
        } else if state.may_give() && state.fault.is_none() {
            state.busy_since = Some(Instant::now());
            Poll::Ready(Pull::Next)
        } else {
            (state.giver, state.busy_since) = (Some(cx.waker().clone()), None);
            Poll::Pending
        }
    }

    fn streams_in(&self) -> bool {
        self.order.reads
    }

    fn poll_read(&self, cx: &mut Context<'_>) -> Poll<Result<Option<Value>, Failure>> {
        let mut state = self.state();
        state.busy_since = Some(Instant::now());
        if state.is_stopped || state.is_closed {
            return Poll::Ready(Err(Failure::cancelled()));
        }
        let Some((bytes, ty)) = state.unread.pop_front().zip(self.reads) else {
            if let Some(end) = state.end.clone() {
                return Poll::Ready(end.map(|()| None).map_err(|failure| failure.0));
            }
            (state.reader, state.busy_since) = (Some(cx.waker().clone()), None);
            drop(state);
            self.changed.notify_waiters();
            return Poll::Pending;
        };
        drop(state);
        let decoded = Failure::catch(|| decode(&bytes, ty, "an item"));
        let decoded = decoded.unwrap_or_else(|panic| Err(Portable::of(&panic)));
        if let Err(failure) = &decoded {
            self.change(|state| state.fail(failure.clone().into()));
        }
        Poll::Ready(decoded.map(Some).map_err(|failure| failure.0))
    }

    fn take_list(&self) -> Option<Value> {
        None
    }
}
