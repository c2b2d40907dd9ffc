//! What an attempt and its children know of each other.

use std::collections::BTreeSet;
use std::sync::Mutex;

use tokio::sync::Notify;

use crate::model::sync::lock;
use crate::model::value::Value;

/// It may be changed while the run is locked.
#[derive(Default)]
pub(super) struct Family {
    state: Mutex<FamilyState>,
    changed: Notify,
}

#[derive(Default)]
pub(super) struct FamilyState {
    pub(super) keys: BTreeSet<String>,
    pub(super) running: usize,
    /// The attempt has been interrupted, or has come back.
    pub(super) is_over: bool,
    /// What the store says that each child has depended on.
    pub(super) depended_on: Vec<Value>,
}

impl Family {
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut FamilyState) -> T) -> T {
        let answer = change(&mut lock(&self.state));
        self.changed.notify_waiters();
        answer
    }

    /// `holds` is asked again after each change.
    pub(super) async fn until(&self, holds: impl Fn() -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds() {
                return;
            }
            changed.await;
        }
    }

    pub(super) fn is_over(&self) -> bool {
        lock(&self.state).is_over
    }

    pub(super) fn has_children(&self) -> bool {
        lock(&self.state).running > 0
    }
}
