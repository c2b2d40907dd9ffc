//! What the engine and a session say to each other about nodes and items.

use super::basis::Sight;
use crate::model::failure::Failure;
use crate::model::rerun::RerunReason;
use crate::model::value::Value;
use crate::op::{Input, Storing, ValueType};
use crate::store::Lookup;

/// The numbers from here on are of items whose position was not known.
pub(super) const UNPLACED: u32 = 1 << 31;

/// What the journal knows of a node that is ready.
pub(crate) enum Recall {
    /// It has succeeded before. The output is left out if nothing will read it.
    Reused(Option<Value>),
    /// Run it, or look up its items. The reason holds for a fan-out only if an item then runs.
    Run(Option<RerunReason>),
}

/// How the elements of a fan-out come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Supply {
    /// The list is among the inputs, and pages come in order of position.
    Whole,
    /// In any order. The input that stands for the list is not looked at.
    Stream,
}

/// Up to some hundred items of one node.
pub(crate) struct Page {
    /// As for the recall of the node.
    pub(crate) inputs: Vec<Input>,
    pub(crate) items: Vec<Lookup>,
}

/// A value that an item reads.
pub(crate) struct Read {
    /// With the `lossy` and `paths`, and the option `store`, of the op that made it.
    pub(crate) ty: ValueType,
    pub(crate) store: Storing,
    pub(crate) value: Value,
}

/// Names an item to the session that looked it up.
#[derive(Clone, Default)]
pub(crate) struct ItemKey {
    pub(super) number: u32,
    pub(super) input: u128,
    pub(super) identity: Option<u128>,
    pub(super) sight: Option<Box<Sight>>,
}

impl ItemKey {
    /// What stands for the item in its idempotency key, if not its position. Only an op with a
    /// context has one.
    pub(crate) fn identity(&self) -> Option<u128> {
        self.identity
    }

    pub(super) fn position(&self) -> Option<u32> {
        (self.number < UNPLACED).then_some(self.number)
    }
}

pub(crate) struct LookedUp {
    /// For each item of the page its key, and its stored result.
    pub(crate) items: Vec<(ItemKey, Option<Value>)>,
    /// Why the stored result of one of them was not good enough.
    pub(crate) why: Option<RerunReason>,
}

/// How an item has ended for good.
pub(crate) enum ItemEnd {
    /// With what `encode_item` gave.
    Succeeded(Option<Vec<u8>>),
    #[cfg_attr(
        not(test),
        expect(dead_code, reason = "the engine does not report failed items yet")
    )]
    Failed { attempts: u32, failure: Failure, element: Option<Read> },
}
