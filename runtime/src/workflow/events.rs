//! A run's events on their way to its listeners.

use std::fmt::{self, Debug};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::broadcast::{self, Receiver, Sender};

use crate::model::event::{Event, EventKind};
use crate::model::sync::lock;
use crate::model::value::BoxFuture;
use crate::observe::{Observer, RunInfo, Watcher};

/// How many events a listener may fall behind.
const BACKLOG: usize = 4096;

/// Makes the listeners of one run.
pub(crate) struct EventSource {
    first: Mutex<Option<Receiver<Event>>>,
    /// Never read; further listeners are made from it.
    later: Receiver<Event>,
}

impl EventSource {
    /// The events end when the observer and its watchers have been dropped.
    pub(crate) fn new() -> (EventSource, Arc<dyn Observer>) {
        let (sender, receiver) = broadcast::channel(BACKLOG);
        let later = receiver.resubscribe();
        (EventSource { first: Mutex::new(Some(receiver)), later }, Arc::new(Broadcast(sender)))
    }

    /// The first listener gets the events from the start, later ones from then on.
    pub(crate) fn listen(&self) -> Events {
        let receiver = lock(&self.first).take().unwrap_or_else(|| self.later.resubscribe());
        Events { next: receive(receiver), at: Duration::ZERO }
    }
}

/// The events of a run, in order. It is a `Stream`, which ends after the run.
///
/// The run never waits for a listener. One that falls 4,096 events behind loses the oldest, and
/// gets an [`EventKind::Missed`] in their place.
pub struct Events {
    next: Receiving,
    /// The time of the last event.
    at: Duration,
}

type Receiving = BoxFuture<'static, (Result<Event, RecvError>, Receiver<Event>)>;

fn receive(mut receiver: Receiver<Event>) -> Receiving {
    Box::pin(async move { (receiver.recv().await, receiver) })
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
        let (received, receiver) = ready!(self.next.as_mut().poll(cx));
        self.next = receive(receiver);
        let event = match received {
            Ok(event) => event,
            Err(RecvError::Lagged(count)) => {
                Event { at: self.at, kind: EventKind::Missed { count } }
            }
            Err(RecvError::Closed) => return Poll::Ready(None),
        };
        self.at = event.at;
        Poll::Ready(Some(event))
    }
}

impl Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

struct Broadcast(Sender<Event>);

impl Observer for Broadcast {
    fn watch(&self, _: &RunInfo<'_>) -> Box<dyn Watcher> {
        Box::new(Broadcast(self.0.clone()))
    }
}

impl Watcher for Broadcast {
    fn event(&mut self, event: &Event) {
        // Nobody has to listen.
        let _ = self.0.send(event.clone());
    }
}
