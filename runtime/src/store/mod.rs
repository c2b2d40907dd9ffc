//! Keeping results beyond a run.

#[cfg(any(feature = "journal", feature = "temporal"))]
pub(crate) mod files;
#[cfg(feature = "journal")]
pub mod journal;
#[cfg(any(feature = "journal", feature = "temporal"))]
pub(crate) mod values;

use std::time::Duration;

use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::model::rerun::RerunReason;
use crate::model::value::{BoxFuture, Value};
use crate::op::Input;
use crate::report::Report;

/// What a store knows of a node that is ready.
pub(crate) enum Recalled {
    /// Run it, but for these items of a fan-out, which are ascending and held by nobody else.
    /// `why` says why a stored result was not good enough.
    Run { items: Vec<(usize, Value)>, why: Option<RerunReason> },
    /// It has succeeded before. The output may be left out if nothing will read it, guards included.
    Reused(Option<Value>),
}

/// The store of one run. A failure of `recall` or `commit` fails that node.
///
/// The methods that return futures are called, and their futures run, in tasks of their own.
pub(crate) trait Store: Send + Sync {
    /// Asked when a node is ready, before it takes any slot. `inputs` has one entry per edge that
    /// reads. Not asked for a provided node.
    fn recall(
        &self,
        node: NodeIndex,
        inputs: Vec<Input>,
    ) -> BoxFuture<'_, Result<Recalled, Failure>>;

    /// What stands for an item in its idempotency key, if not its index: a resume may find the same
    /// element elsewhere in the list, and another at this index. The run is locked.
    fn identify(&self, node: NodeIndex, item: usize) -> Option<u128>;

    /// Encodes what an item came back with, on the thread that ran it. The value must not be kept,
    /// and may yet be discarded, if the attempt was too late. A store that can no longer save
    /// fails the item, so that the rest of the list is not worked through in vain.
    fn encode_item(&self, node: NodeIndex, value: &Value) -> Result<Option<Vec<u8>>, Failure>;

    /// An item that `encode_item` encoded has succeeded. The run is locked: only queue it.
    fn save_item(&self, node: NodeIndex, item: usize, encoded: Vec<u8>);

    /// Makes a node's output, and the items saved before it, safe. Its dependants wait for this.
    /// `took` is the time from its first start.
    fn commit(
        &self,
        node: NodeIndex,
        output: Value,
        took: Duration,
    ) -> BoxFuture<'_, Result<(), Failure>>;

    /// A node has settled, before any dependant is recalled. `items` are those that a fan-out had
    /// finished if it did not succeed, by index. The run is locked.
    fn settled(&self, node: NodeIndex, state: NodeState, items: Vec<Option<Value>>);

    /// The run is over. Its caller waits for this.
    fn finish<'a>(&'a self, report: &'a Report) -> BoxFuture<'a, ()>;
}
