//! Pools as the runs of one process share them.

use std::sync::{Arc, Mutex};

use crate::engine::{Admission, PoolState, Pools};
use crate::model::pool::PoolLimits;
use crate::model::sync::lock;

/// It is locked for one question at a time, by a run that holds its own lock and takes no other run's.
pub(crate) struct SharedPool {
    state: Mutex<PoolState>,
    /// A pool that its attempts take from as well.
    outer: Option<Arc<SharedPool>>,
}

impl SharedPool {
    pub(crate) fn new(limits: &PoolLimits) -> Arc<SharedPool> {
        SharedPool::within(None, limits)
    }

    pub(crate) fn within(outer: Option<Arc<SharedPool>>, limits: &PoolLimits) -> Arc<SharedPool> {
        debug_assert!(outer.as_ref().is_none_or(|outer| outer.outer.is_none()));
        Arc::new(SharedPool { state: Mutex::new(PoolState::new(limits.clone())), outer })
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
            return work(Admission(&mut [&mut lock(&self.0[only].state)]));
        }
        // Other workflows have other names for them, or two for one.
        let named = which.iter().map(|&pool| &self.0[pool]);
        let mut pools = Vec::from_iter(named.flat_map(|pool| pool.outer.iter().chain([pool])));
        pools.sort_by_key(|pool| Arc::as_ptr(pool));
        pools.dedup_by_key(|pool| Arc::as_ptr(pool));
        let mut locked = Vec::from_iter(pools.iter().map(|pool| lock(&pool.state)));
        work(Admission(&mut Vec::from_iter(locked.iter_mut().map(|pool| &mut **pool))))
    }
}
