//! What an attempt can see of its run.

use std::any::Any;
use std::fmt::{self, Debug, Display};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::shared_map::Use;
use super::{SharedMap, Span, SpanSink};
use crate::model::event::Attempt;
use crate::model::name::{Names, NodeId};
use crate::model::pool::{Amount, Costs};
use crate::model::sync::lock;

/// What the attempts of one run have in common.
pub(crate) struct Scope {
    pub(crate) run_id: String,
    pub(crate) map: Arc<SharedMap>,
    pub(crate) spans: Vec<Arc<dyn SpanSink>>,
}

/// An attempt's view of its run, for a parameter `#[context] cx: &Context`. Cheap to clone.
///
/// ```
/// use opweave::{Context, op};
///
/// #[op(retries = 2)]
/// async fn charge(#[context] cx: &Context) -> String {
///     cx.update("charges", |count: Option<&u32>| count.map_or(1, |count| count + 1));
///     format!("attempt {} with the key {}", cx.attempt(), cx.idempotency_key())
/// }
/// ```
#[derive(Clone)]
pub struct Context(Arc<Inner>);

struct Inner {
    scope: Arc<Scope>,
    attempt: Attempt,
    /// Stands for the item in the idempotency key, in place of its index; or for a lease that is taken again.
    identity: Option<u128>,
    /// What its host needs to run a child.
    host: Option<Box<dyn Any + Send + Sync>>,
    cancelled: AtomicBool,
    /// The op has seen `cancelled`.
    was_told: AtomicBool,
    said: Mutex<Said>,
}

/// What an op has said about its attempt.
#[derive(Default)]
struct Said {
    floor: Duration,
    throttled: Option<Option<Duration>>,
    spent: Costs,
    on_spent: Option<OnSpent>,
}

type OnSpent = Box<dyn Fn(&Costs) + Send>;

impl Context {
    pub(crate) fn new(scope: &Arc<Scope>, attempt: Attempt, identity: Option<u128>) -> Context {
        Context::hosted(scope, attempt, identity, None)
    }

    pub(crate) fn hosted(
        scope: &Arc<Scope>,
        attempt: Attempt,
        identity: Option<u128>,
        host: Option<Box<dyn Any + Send + Sync>>,
    ) -> Context {
        let scope = Arc::clone(scope);
        Context(Arc::new(Inner {
            scope,
            attempt,
            identity,
            host,
            cancelled: AtomicBool::new(false),
            was_told: AtomicBool::new(false),
            said: Mutex::default(),
        }))
    }

    /// A context that belongs to no run, for calling an op as a plain function in a unit test.
    /// It is the first attempt of the node `node`, with an empty map.
    pub fn detached(node: &str) -> Context {
        let mut names = Names::default();
        let id = names.push(node);
        let node = NodeId::new(&Arc::new(names), id);
        let scope = Scope { run_id: "detached".to_owned(), map: Arc::default(), spans: Vec::new() };
        Context::new(&Arc::new(scope), Attempt { node, item: None, number: 1 }, None)
    }

    /// This context as that of another attempt or item, for a unit test. It shares the map.
    #[must_use]
    pub fn with_attempt(&self, number: u32, item: Option<usize>) -> Context {
        Context::new(
            &self.0.scope,
            Attempt { node: self.0.attempt.node.clone(), item, number },
            None,
        )
    }

    pub(crate) fn host<H: Any>(&self) -> Option<&H> {
        self.0.host.as_ref()?.downcast_ref()
    }

    pub(crate) fn note(&self, what: Use) {
        self.0.scope.map.note(self.0.attempt.node.position(), what);
    }

    pub(crate) fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::Release);
    }

    /// What [`Context::retry_after`] asked for.
    pub(crate) fn floor(&self) -> Duration {
        lock(&self.0.said).floor
    }

    /// What [`Context::throttled`] was given, if it was called.
    pub(crate) fn throttling(&self) -> Option<Option<Duration>> {
        lock(&self.0.said).throttled
    }

    /// What [`Context::spent`] was given, if anything.
    pub(crate) fn take_spent(&self) -> Option<Costs> {
        Some(std::mem::take(&mut lock(&self.0.said).spent)).filter(|spent| !spent.is_empty())
    }

    /// Has `listener` told the sum so far whenever [`Context::spent`] is called.
    pub(crate) fn on_spent(&self, listener: impl Fn(&Costs) + Send + 'static) {
        lock(&self.0.said).on_spent = Some(Box::new(listener));
    }

    /// Whether [`Context::is_cancelled`] has said yes.
    pub(crate) fn was_told_to_stop(&self) -> bool {
        self.0.was_told.load(Ordering::Acquire)
    }

    /// The id of the run. A resumed run keeps its id.
    pub fn run_id(&self) -> &str {
        self.note(Use::RunId);
        &self.0.scope.run_id
    }

    /// The id of the node.
    pub fn node_id(&self) -> &str {
        &self.0.attempt.node
    }

    /// The number of this attempt, from 1. Each item counts its own.
    pub fn attempt(&self) -> u32 {
        self.0.attempt.number
    }

    /// The index of the item, under `each`.
    pub fn item(&self) -> Option<usize> {
        self.note(Use::Position);
        self.0.attempt.item
    }

    /// A key that is the same for every attempt at this node or item in this run, also after a
    /// resume, and differs from all others. Hand it to a service that must not act twice.
    ///
    /// With a journal, an item is known by its element's content, so it keeps its key if a resume
    /// finds the list changed. Without one, in a closure, or if the element lacks serde, it is known
    /// by its index.
    pub fn idempotency_key(&self) -> String {
        let item = match (self.0.identity, self.0.attempt.item) {
            (Some(identity), _) => format!("{identity:032x}"),
            (None, Some(index)) => index.to_string(),
            (None, None) => String::new(),
        };
        format!("{}:{}:{item}", self.0.scope.run_id, self.node_id())
    }

    /// Whether this attempt has timed out or its run has stopped. Blocking code should look now and
    /// then, since nothing else can stop it. Once this has said yes, what the op returns is taken to be
    /// cut short and is discarded, unless it is a lease.
    pub fn is_cancelled(&self) -> bool {
        let is_cancelled = self.0.cancelled.load(Ordering::Acquire);
        if is_cancelled {
            self.0.was_told.store(true, Ordering::Release);
        }
        is_cancelled
    }

    /// Says that the provider answered "too many", and for how long if it said so. If the attempt then
    /// returns an error, its pools (or with `key`, that key) start nothing for `wait`, by default its
    /// backoff. It is tried again without using up a retry, and an adaptive pool shrinks.
    pub fn throttled(&self, wait: Option<Duration>) {
        let throttled = &mut lock(&self.0.said).throttled;
        *throttled = Some(throttled.flatten().max(wait));
    }

    /// Says what this attempt has really cost in `unit`, which replaces the estimate of `cost`, up or
    /// down. Several calls add up. An amount that is negative or not a number is ignored, with a warning.
    pub fn spent(&self, unit: &str, amount: impl Amount) {
        match amount.amount() {
            amount if Costs::is_amount(amount) => {
                let Said { spent, on_spent, .. } = &mut *lock(&self.0.said);
                spent.add(&unit.to_owned().into(), amount);
                on_spent.iter().for_each(|listener| listener(spent));
            }
            amount => {
                tracing::warn!(node = self.node_id(), unit, amount, "a cost is a number from 0")
            }
        }
    }

    /// If this attempt returns an error and is retried, the wait is at least `wait`, even beyond
    /// `max_backoff`. Made for a `Retry-After` header.
    pub fn retry_after(&self, wait: Duration) {
        let floor = &mut lock(&self.0.said).floor;
        *floor = wait.max(*floor);
    }

    /// Marks the time until the result is dropped, which a profiler shows inside this attempt:
    /// `let _span = cx.span("parse");`. While none records, `name` is not even formatted.
    pub fn span(&self, name: impl Display) -> Span {
        Span::enter(&self.0.scope.spans, &self.0.attempt, &name)
    }

    /// Puts a value into the map that all the ops of this run share.
    ///
    /// On Temporal there is no map: this, [`get`](Context::get) and [`update`](Context::update) fail
    /// the attempt.
    pub fn set<T: Send + Sync + 'static>(&self, key: &str, value: T) {
        self.update(key, |_| value);
    }

    /// The value under `key` in the run's map, if there is one and it is a `T`.
    pub fn get<T: Send + Sync + 'static>(&self, key: &str) -> Option<Arc<T>> {
        let value = self.0.scope.map.get(key);
        self.0.scope.map.note_read(self.0.attempt.node.position(), key);
        value
    }

    /// Replaces the value under `key` with what `change` makes of it, and returns the new value.
    /// No other write to the map comes in between, so keep `change` short.
    pub fn update<T: Send + Sync + 'static>(
        &self,
        key: &str,
        change: impl FnOnce(Option<&T>) -> T,
    ) -> Arc<T> {
        self.0.scope.map.update(self.0.attempt.node.position(), key, change)
    }
}

impl Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("run_id", &self.0.scope.run_id)
            .field("attempt", &self.0.attempt)
            .finish()
    }
}
