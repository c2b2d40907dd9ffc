//! A workflow's pools: those from code, and what a pipeline file adds to them.

use std::sync::Arc;
use std::time::Duration;

use super::Workflow;
use super::pool::{IntoPool, LazyPool, NamedPool, Pool};
use crate::engine::Account;
use crate::host::local::{RunPools, SharedPool};
use crate::model::pool::Rate;

impl Workflow {
    /// The limits of the attempts that name this pool, in all runs together. A [`Pool`] replaces what
    /// was set under the name. A number sets only the size: how many may run at once.
    pub fn pool(self, name: impl Into<String>, pool: impl IntoPool) -> Workflow {
        self.change_pool(name.into(), |earlier| pool.replace(earlier))
    }

    /// At most `starts` attempts that name this pool start within any stretch of length `per`, in
    /// all runs together. Retries count. It is a short form of [`Pool::rate`], and replaces an earlier
    /// limit on starts.
    pub fn rate_limit(self, name: impl Into<String>, starts: usize, per: Duration) -> Workflow {
        self.change_pool(name.into(), |earlier| {
            earlier.with(|limits| {
                (limits.rate, limits.longer_rates) = (Some(Rate { starts, per }), Vec::new())
            })
        })
    }

    /// The other pools stay shared with the clones of this workflow.
    fn change_pool(mut self, name: String, change: impl FnOnce(Pool) -> Pool) -> Workflow {
        let limits = self.settings_mut().pools.remove(&name).unwrap_or_default();
        let Pool { limits, state } = change(Pool { limits, state: LazyPool::default() });
        self.settings_mut().pools.insert(name.clone(), limits);
        self.pools.insert(name, NamedPool { from_code: state, with_file: LazyPool::default() });
        self
    }

    /// The pools of a run, once the settings are known to be valid.
    pub(super) fn run_pools(&self) -> RunPools {
        let pools = self.settings().pools.iter().map(|(name, limits)| {
            let named = &self.pools[name];
            let from_code =
                self.settings.pools.get(name).map(|own| {
                    (own, Arc::clone(named.from_code.get_or_init(|| SharedPool::new(own))))
                });
            match from_code {
                Some((own, pool)) if own.admits_like(limits) => pool,
                outer => {
                    let new = || SharedPool::within(outer.map(|(_, pool)| pool), limits);
                    Arc::clone(named.with_file.get_or_init(new))
                }
            }
        });
        RunPools(pools.collect())
    }

    pub(super) fn budgets(&self) -> Vec<Account> {
        let budgets = self.settings().pools.values().enumerate().flat_map(|(pool, limits)| {
            limits.budget.iter().map(move |(unit, limit)| Account::new(pool, unit.clone(), limit))
        });
        budgets.collect()
    }
}
