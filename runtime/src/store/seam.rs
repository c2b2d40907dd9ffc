//! What a host asks of a store. Only whether a result still holds is decided there.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::pool::{Charge, Costs};
use crate::model::record::NodeState;
use crate::model::rerun::RerunReason;
use crate::model::value::{BoxFuture, Value};
use crate::op::{Element, Input};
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
    /// As [`Call::elements`](crate::op::Call::elements).
    pub(crate) elements: Vec<(usize, Element)>,
}

/// An item that has failed for good, by its own fault.
pub(crate) struct FailedItem {
    /// From [`Store::look_up`]. The item of a source has none.
    pub(crate) key: Option<Value>,
    pub(crate) position: Option<usize>,
    pub(crate) attempts: u32,
    pub(crate) failure: Failure,
}

/// A node whose work is done.
pub(crate) struct Commit {
    /// A stream has none, unless it is kept whole.
    pub(crate) output: Option<Value>,
    /// See [`Known::shape`](crate::engine::Known::shape).
    pub(crate) shape: Option<Vec<usize>>,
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

/// The store of one run. A failed answer fails its node. A cleanup gets none: it goes on without the store.
///
/// The methods that return futures are called, and their futures run, in tasks of their own. They let go
/// of the values that they are lent before they answer.
pub(crate) trait Store: Send + Sync {
    /// Asked when a node is ready, before it takes any slot. `inputs` has one entry per edge that reads. A
    /// stage or reader is ready when its stream has begun. Not asked for a provided node, nor for one that a restart has kept.
    fn recall(&self, node: NodeIndex, inputs: Vec<Input>) -> Answer<'_, Recalled>;

    /// For each item, the key that the store knows it by, and its stored result as the function returned
    /// it. Pages of a whole list come in order.
    fn look_up(
        &self,
        node: NodeIndex,
        inputs: Vec<Input>,
        page: Vec<Lookup>,
    ) -> Answer<'_, Vec<(Option<Value>, Option<Value>)>>;

    /// What stands for an attempt in its idempotency key, given the keys of its items. The run is locked.
    fn identity(&self, node: NodeIndex, keys: &[Value]) -> Option<u128>;

    /// What is to be saved of an item's result. It is called on the thread that made that.
    fn record(&self, node: NodeIndex, key: &Value, result: &Value) -> Option<Value>;

    /// What is to be saved of a failed item. The run may be locked.
    #[expect(dead_code, reason = "the engine does not report failed items yet")]
    fn record_failure(&self, item: FailedItem) -> Value;

    /// Answers once the records are safe.
    fn save(&self, node: NodeIndex, records: Vec<Value>) -> Answer<'_, ()>;

    /// Makes a node's output safe. Its items are saved by then, and its dependants wait for this.
    fn commit(&self, node: NodeIndex, commit: Commit) -> Answer<'_, ()>;

    /// Queues a charge, after all earlier ones and before later results. The run may be locked.
    fn charge(&self, charge: PoolCharge);

    /// Answers once the charges so far are safe. An attempt of `node` waits for this.
    fn commit_charges(&self, node: NodeIndex) -> Answer<'_, ()>;

    /// What earlier sittings have charged to `pool`, without the recent charges that `taker` knows.
    fn take_charges(&self, pool: &str, taker: u64) -> Answer<'_, Charged>;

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
