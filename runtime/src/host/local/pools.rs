//! Pools as the runs of one process share them.

use std::sync::{Arc, Mutex};

use crate::engine::{Admission, PoolState, Pools, Task, TaskId};
use crate::model::name::NodeIndex;
use crate::model::pool::{Charge, Key, PoolLimits};
use crate::model::random;
use crate::model::sync::lock;
use crate::model::time::Time;

/// An attempt of some run of this process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Within {
    pub(super) run: u64,
    pub(super) task: TaskId,
    pub(super) node: NodeIndex,
}

impl Within {
    pub(super) fn new(run: u64, task: Task) -> Within {
        Within { run, task: task.id, node: task.attempt.node }
    }
}

/// It is locked for one question at a time, by a run that holds its own lock and takes no other run's.
pub(crate) struct SharedPool {
    /// Tells it from the pools of other processes too.
    pub(super) id: u64,
    state: Mutex<PoolState>,
    /// A pool that its attempts take from as well.
    outer: Option<Arc<SharedPool>>,
    /// The attempts that hold a slot and wait for plain runs that need one too, with the number of those.
    waiting_holders: Mutex<Vec<(Within, usize)>>,
}

impl SharedPool {
    pub(crate) fn new(limits: &PoolLimits) -> Arc<SharedPool> {
        SharedPool::within(None, limits)
    }

    pub(crate) fn within(outer: Option<Arc<SharedPool>>, limits: &PoolLimits) -> Arc<SharedPool> {
        debug_assert!(outer.as_ref().is_none_or(|outer| outer.outer.is_none()));
        let state = Mutex::new(PoolState::new(limits.clone()));
        Arc::new(SharedPool {
            id: random::fresh(),
            state,
            outer,
            waiting_holders: Mutex::default(),
        })
    }

    pub(super) fn with_outer(self: &Arc<Self>) -> impl Iterator<Item = &Arc<SharedPool>> {
        self.outer.iter().chain([self])
    }

    /// False if no slot is left that anything could give back.
    pub(super) fn add_waiting_holder(&self, holder: Within) -> bool {
        let mut holders = lock(&self.waiting_holders);
        match holders.iter_mut().find(|(known, _)| *known == holder) {
            Some((_, runs)) => *runs += 1,
            None => holders.push((holder, 1)),
        }
        lock(&self.state).size().is_none_or(|size| holders.len() < size)
    }

    pub(super) fn remove_waiting_holder(&self, holder: Within) {
        lock(&self.waiting_holders).retain_mut(|(known, runs)| {
            *runs -= usize::from(*known == holder);
            *runs > 0
        });
    }

    pub(super) fn paused_until(&self, key: Key) -> Time {
        lock(&self.state).paused_until(key)
    }

    pub(super) fn recall(&self, then: Time, charge: &Charge) {
        lock(&self.state).recall(then, charge);
    }
}

/// A workflow's pools, in the order of their names.
#[derive(Clone, Default)]
pub(crate) struct RunPools(pub(crate) Vec<Arc<SharedPool>>);

impl Pools for RunPools {
    fn with<R>(&mut self, which: &[usize], work: impl FnOnce(Admission<'_, '_>) -> R) -> R {
        if let &[only] = which
            && self.0[only].outer.is_none()
        {
            return work(Admission(&mut [&mut lock(&self.0[only].state)], which));
        }
        // Other workflows have other names for them, or two for one.
        let mut pools = Vec::from_iter(
            which.iter().flat_map(|&at| self.0[at].with_outer().map(move |pool| (pool, at))),
        );
        pools.sort_by_key(|(pool, _)| Arc::as_ptr(pool));
        pools.dedup_by_key(|(pool, _)| Arc::as_ptr(pool));
        let (mut locked, positions): (Vec<_>, Vec<_>) =
            pools.iter().map(|&(pool, at)| (lock(&pool.state), at)).unzip();
        work(Admission(&mut Vec::from_iter(locked.iter_mut().map(|pool| &mut **pool)), &positions))
    }
}
