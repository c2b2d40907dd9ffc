//! The pools of a workflow, as its concurrent runs share them.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock, Weak};

use tokio::time::Instant;

use super::shared::Shared;
use crate::engine::{Pools, RunKey};
use crate::model::policy::PoolLimits;

/// A run locks this while it holds its own lock, never the other way round.
pub(crate) struct SharedPools {
    /// What all those runs count their time from.
    pub(super) epoch: OnceLock<Instant>,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub(super) pools: Pools,
    /// So that a run that frees a slot can hand it to another.
    pub(super) runs: BTreeMap<RunKey, Weak<Shared>>,
}

impl SharedPools {
    pub(crate) fn new(limits: impl IntoIterator<Item = PoolLimits>) -> SharedPools {
        let state = State { pools: Pools::new(limits), runs: BTreeMap::new() };
        SharedPools { epoch: OnceLock::new(), state: Mutex::new(state) }
    }
}

impl State {
    /// The runs that were granted slots, and do not know yet.
    pub(super) fn take_woken(&mut self) -> impl Iterator<Item = Weak<Shared>> {
        std::iter::from_fn(|| self.pools.take_woken().map(|run| self.runs.get(&run).cloned()))
            .flatten()
    }
}
