//! A run's events on their way to its listeners.

use std::collections::VecDeque;
use std::fmt::{self, Debug};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_core::Stream;

use crate::model::event::{Event, EventKind};
use crate::model::failure::drop_quietly;
use crate::model::sync::lock;
use crate::observe::{Observer, RunInfo, Watcher};

/// How many events a listener may fall behind.
const BACKLOG: usize = 4096;

/// What one listener has not seen yet. It takes memory only as it fills.
#[derive(Default)]
struct Inbox {
    events: VecDeque<Event>,
    missed: u64,
    has_ended: bool,
    waker: Option<Waker>,
}

/// `None` once the events have ended.
type Listeners = Mutex<Option<Vec<Weak<Mutex<Inbox>>>>>;

/// Makes the listeners of one run.
pub(crate) struct EventSource {
    first: Mutex<Option<Arc<Mutex<Inbox>>>>,
    listeners: Arc<Listeners>,
}

impl EventSource {
    /// The events end when the observer and its watchers have been dropped.
    pub(crate) fn new() -> (EventSource, Arc<dyn Observer>) {
        let first = Arc::default();
        let listeners = Arc::new(Mutex::new(Some(vec![Arc::downgrade(&first)])));
        let observer = Arc::new(Broadcast(Arc::new(Sender(Arc::clone(&listeners)))));
        (EventSource { first: Mutex::new(Some(first)), listeners }, observer)
    }

    /// The first listener gets the events from the start, later ones from then on.
    pub(crate) fn listen(&self) -> Events {
        let inbox = lock(&self.first).take().unwrap_or_else(|| {
            let mut listeners = lock(&self.listeners);
            let inbox =
                Arc::new(Mutex::new(Inbox { has_ended: listeners.is_none(), ..Inbox::default() }));
            listeners.iter_mut().for_each(|all| all.push(Arc::downgrade(&inbox)));
            inbox
        });
        Events { inbox, at: Duration::ZERO }
    }
}

/// The events of a run, in order. It is a `Stream`, which ends after the run.
///
/// The run never waits for a listener. One that falls 4,096 events behind loses the oldest, and
/// gets an [`EventKind::Missed`] in their place.
pub struct Events {
    inbox: Arc<Mutex<Inbox>>,
    /// The time of the last event.
    at: Duration,
}

impl Events {
    /// The next event, or `None` after the last. Dropping this future loses no event.
    pub async fn next(&mut self) -> Option<Event> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let budget = std::task::ready!(tokio::task::coop::poll_proceed(cx));
        let Events { inbox, at } = &mut *self;
        let mut inbox = lock(inbox);
        let event = match std::mem::take(&mut inbox.missed) {
            0 => inbox.events.pop_front(),
            count => Some(Event { at: *at, kind: EventKind::Missed { count } }),
        };
        if event.is_none() && !inbox.has_ended {
            inbox.waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        budget.made_progress();
        Poll::Ready(event.inspect(|event| *at = event.at))
    }
}

impl Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

struct Sender(Arc<Listeners>);

impl Drop for Sender {
    fn drop(&mut self) {
        let listeners = lock(&self.0).take();
        for inbox in listeners.iter().flatten().filter_map(Weak::upgrade) {
            let mut open = lock(&inbox);
            open.has_ended = true;
            open.waker.take().into_iter().for_each(Waker::wake);
        }
    }
}

struct Broadcast(Arc<Sender>);

impl Observer for Broadcast {
    fn watch(&self, _: &RunInfo<'_>) -> Box<dyn Watcher> {
        Box::new(Broadcast(Arc::clone(&self.0)))
    }
}

impl Watcher for Broadcast {
    fn event(&mut self, event: &Event) {
        self.events(&mut vec![event.clone()], true);
    }

    fn events(&mut self, events: &mut Vec<Event>, is_last: bool) {
        let mut listeners = lock(&self.0.0);
        let Some(listeners) = &mut *listeners else { return };
        let mut left = listeners.len();
        listeners.retain(|inbox| {
            left -= 1;
            let Some(inbox) = inbox.upgrade() else { return false };
            let mut open = lock(&inbox);
            match is_last && left == 0 {
                true if open.events.is_empty() => open.events = std::mem::take(events).into(),
                true => open.events.extend(events.drain(..)),
                false => open.events.extend(events.iter().cloned()),
            }
            let excess = open.events.len().saturating_sub(BACKLOG);
            let oldest = Vec::from_iter(open.events.drain(..excess));
            open.missed += excess as u64;
            let waker = open.waker.take();
            drop(open);
            waker.into_iter().for_each(Waker::wake);
            oldest.into_iter().for_each(drop_quietly);
            true
        });
    }
}
