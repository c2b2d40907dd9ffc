//! What a host asks of a store. Only whether a result still holds is decided there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::ItemRecord;
use crate::graph::{Plan, Settings};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::pool::{Charge, Costs};
use crate::model::record::NodeState;
use crate::model::rerun::RerunReason;
use crate::model::time::Time;
use crate::model::value::{BoxFuture, Value};
use crate::op::{Elements, Input, SharedMap};
use crate::report::Report;

pub(crate) type Answer<'a, T> = BoxFuture<'a, Result<T, Failure>>;

/// What a store knows of a node that is ready.
pub(crate) enum Recalled {
    Run {
        /// Its items go through [`Store::look_up`].
        looks_up: bool,
    },
    /// It has succeeded before. A stream is reused only if all that reads it item by item is.
    Reused {
        /// It may be left out if nothing will read it, guards included.
        value: Option<Value>,
        /// See [`Known::shape`](crate::engine::Known::shape).
        shape: Option<Vec<usize>>,
    },
}

/// An item that has its inputs.
pub(crate) struct Lookup {
    /// On a stream, it is not known while an item before it is still being flattened.
    pub(crate) position: Option<usize>,
    /// Names it by its source's position, and its place in each `flatten` since.
    pub(crate) lineage: u128,
    pub(crate) elements: Elements,
}

/// What a store has for an item.
pub(crate) struct StoredItem {
    /// What the store knows it by.
    pub(crate) key: Option<Value>,
    /// As the function returned it.
    pub(crate) result: Option<Value>,
    /// See [`Found::awaits_position`](crate::engine::Found::awaits_position).
    pub(crate) awaits_position: bool,
}

/// A child that is about to start.
pub(crate) struct ChildOpening {
    /// The same after a resume.
    pub(crate) run_id: String,
    pub(crate) plan: Arc<Plan>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) map: Arc<SharedMap>,
}

/// A node whose work is done.
pub(crate) struct Commit {
    /// A stream has none, unless it is kept whole.
    pub(crate) output: Option<Value>,
    /// See [`Known::shape`](crate::engine::Known::shape).
    pub(crate) shape: Option<Vec<usize>>,
    pub(crate) item_count: usize,
    /// The time from its first start.
    pub(crate) took: Duration,
}

/// What an attempt takes from one pool.
#[derive(Clone)]
pub(crate) struct PoolCharge {
    pub(crate) pool: String,
    /// The id of the pool in memory, which has counted it.
    pub(crate) known_to: u64,
    /// Since 1970.
    pub(crate) date: Duration,
    /// After this only its costs matter, for the budget.
    pub(crate) counts_for: Duration,
    pub(crate) charge: Charge,
}

/// All that a run has spent or reserved in a pool, and the recent charges with their dates.
pub(crate) type Charged = (Costs, Vec<(Duration, Charge)>);

/// What stands for a batch in its idempotency key: its items, in their order.
pub(crate) fn identity_of_batch(mut items: impl Iterator<Item = Option<u128>>) -> Option<u128> {
    let first = items.next()??;
    items.try_fold(first, |all, next| Some(all.rotate_left(7).wrapping_mul(31) ^ next?))
}

/// Dates the recent charges on a clock that now shows `now`, when the calendar shows `today`.
pub(crate) fn charged_at(
    recent: Vec<(Duration, Charge)>,
    today: Duration,
    now: Time,
) -> impl Iterator<Item = (Time, Charge)> {
    // Nothing was spent in the future, whatever has become of the calendar.
    let today = recent.iter().fold(today, |today, &(date, _)| today.max(date));
    recent.into_iter().map(move |(date, charge)| (now.before(today - date), charge))
}

/// The store of one run. A failed answer fails its node. A cleanup gets none: it goes on without the store.
///
/// The methods that return futures are called, and their futures run, in tasks of their own. They let go
/// of the values that they are lent before they answer.
pub(crate) trait Store: Send + Sync {
    /// Asked when a node is ready, before it takes any slot. `inputs` has one entry per edge that reads. A
    /// stage or reader is ready when its stream has begun. Not asked for a provided node, nor for one that a restart has kept.
    fn recall(&self, node: NodeIndex, inputs: Vec<Input>) -> Answer<'_, Recalled>;

    /// Answers for each item in turn. The inputs and elements have to live until their items are saved, for a failure
    /// to be shown with one. Pages of a whole list come in order.
    fn look_up(
        &self,
        node: NodeIndex,
        inputs: Vec<Input>,
        page: Vec<Lookup>,
    ) -> Answer<'_, Vec<StoredItem>>;

    /// What stands for an attempt in its idempotency key, given the keys of its items. The run is locked.
    fn identity(&self, node: NodeIndex, keys: &[Value]) -> Option<u128>;

    /// What is to be saved of an item's result. It is called on the thread that made that.
    fn record(&self, node: NodeIndex, key: Value, result: &Value) -> Option<Value>;

    /// Answers once the records are safe.
    fn save(&self, node: NodeIndex, records: Vec<ItemRecord<Value>>) -> Answer<'_, ()>;

    /// Makes a node's output safe. Its items are saved by then, and its dependants wait for this.
    fn commit(&self, node: NodeIndex, commit: Commit) -> Answer<'_, ()>;

    /// Queues a charge, after all earlier ones and before later results. The run may be locked.
    fn charge(&self, charge: PoolCharge);

    /// Answers once the charges so far are safe. An attempt of `node` waits for this.
    fn commit_charges(&self, node: NodeIndex) -> Answer<'_, ()>;

    /// What earlier sittings have charged to `pool`, without the recent charges that `taker` knows.
    fn take_charges(&self, pool: &str, taker: u64) -> Answer<'_, Charged>;

    /// The store of a child that an attempt of `node` runs. It charges inherited pools to this one.
    fn open_child(
        self: Arc<Self>,
        node: NodeIndex,
        child: ChildOpening,
    ) -> Answer<'static, Arc<dyn Store>>;

    /// Closes the store of a child that has ended, and says what that has depended on.
    fn close_child(&self, has_succeeded: bool) -> BoxFuture<'_, Value>;

    /// An attempt with the items of these keys has succeeded, and depends on all that its children did.
    fn note_children(&self, node: NodeIndex, keys: &[Value], depended_on: Vec<Value>);

    /// A node has settled, before any dependant is recalled. The run is locked.
    fn settled(&self, node: NodeIndex, state: NodeState);

    /// The run has been cancelled, or its deadline has passed, so no wait may be long. The run is locked.
    fn hurry(&self);

    /// For each node that has run although a result of it was stored, why.
    fn take_reruns(&self) -> BTreeMap<NodeIndex, RerunReason>;

    /// Whether a write has failed, so that nothing more can be stored.
    fn has_failed(&self) -> bool;

    /// The run is over. Its caller waits for this.
    fn finish<'a>(&'a self, report: &'a Report) -> BoxFuture<'a, ()>;
}
