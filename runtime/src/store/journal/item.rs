//! What the engine and a session say to each other about nodes and items.

use std::sync::{Arc, Mutex, OnceLock};

use super::basis::{ChildWork, Sight};
use crate::model::rerun::RerunReason;
use crate::model::value::{Value, wired};
use crate::op::Input;
use crate::store::elements::Shown;
use crate::store::files::Glance;
use crate::store::{Lookup, StoredItem};

/// The numbers from here on are of items whose position was not known.
pub(super) const UNPLACED: u32 = 1 << 31;

/// What the journal knows of a node that is ready.
pub(super) enum Recall {
    /// It has succeeded before. The output is left out if nothing will read it.
    Reused { value: Option<Value>, shape: Option<Vec<usize>> },
    /// Run it, or look up its items. The reason holds for a fan-out only if an item then runs.
    Run(Option<RerunReason>),
}

/// Up to some hundred items of one node.
pub(super) struct Page {
    /// As for the recall of the node.
    pub(super) inputs: Vec<Input>,
    pub(super) items: Vec<Lookup>,
}

/// Names an item to the session that looked it up. It passes through three threads, so it is kept small.
#[derive(Default)]
pub(super) struct ItemKey {
    pub(super) number: u32,
    /// How many items of its pass were looked up before it.
    pub(super) turn: usize,
    pub(super) input: u128,
    /// See [`NewItem::place`](super::sql::items::NewItem::place).
    pub(super) place: Option<i64>,
    pub(super) element: Option<Shown>,
    /// From its success until it is saved, if it is stored.
    pub(super) value: Mutex<Option<Vec<u8>>>,
    pub(super) details: Option<Box<Details>>,
}

/// What only an item with a context, `uses` or files has, or one that is reused before it has a position.
#[derive(Default)]
pub(super) struct Details {
    /// What stands for the item in its idempotency key, if not its position.
    pub(super) identity: Option<u128>,
    pub(super) sight: Option<Sight>,
    /// On a stream, its files as it left them: later stages do not wait for it to be saved.
    pub(super) files: Mutex<Option<Vec<Glance>>>,
    /// The row of its stored result.
    pub(super) reused: Option<i64>,
    pub(super) children: OnceLock<Arc<ChildWork>>,
}

impl ItemKey {
    pub(super) fn of(key: Value) -> Arc<ItemKey> {
        wired(key.downcast().ok())
    }

    pub(super) fn sight(&self) -> Option<&Sight> {
        self.details.as_ref()?.sight.as_ref()
    }

    pub(super) fn children(&self) -> Option<&Arc<ChildWork>> {
        self.details.as_ref()?.children.get()
    }

    pub(super) fn position(&self) -> Option<u32> {
        (self.number < UNPLACED).then_some(self.number)
    }
}

pub(super) struct LookedUp {
    pub(super) items: Vec<StoredItem>,
    /// Why the stored result of one of them was not good enough.
    pub(super) why: Option<RerunReason>,
}

impl LookedUp {
    /// For so many items of a cleanup that goes on without the journal.
    pub(super) fn nothing(length: usize) -> LookedUp {
        let unknown = |_| StoredItem {
            key: Some(Arc::new(ItemKey { details: Some(Box::default()), ..ItemKey::default() })),
            result: None,
            awaits_position: false,
        };
        LookedUp { items: (0..length).map(unknown).collect(), why: None }
    }
}
