//! Tells the store what attempts take from their pools, so that a resume knows it.
//!
//! An attempt's start and estimate are committed before its code runs, so after a crash they count as
//! spent. All that follows is a correction, and is queued in order: one that frees a part of a budget is
//! never committed later than the reservation that takes that part.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use super::clock;
use super::launch::Launch;
use super::shared::Shared;
use super::step::Step;
use crate::engine::{Input, Task};
use crate::model::duration::since_1970;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::pool::{Charge, Costs, Key};
use crate::model::record::Stop;
use crate::model::sync::lock;
use crate::model::time::Time;
use crate::op::{Context, FailedAttempt};
use crate::store::{PoolCharge, Store, charged_at};

/// The date of a moment on the runtime's clock, which a test may have set ahead.
fn date_of(time: Time) -> Duration {
    let (date, now) = (since_1970(SystemTime::now()), clock::time_of(Instant::now().into()));
    date.saturating_add(time.since(now)).saturating_sub(now.since(time))
}

/// What the store knows of the cost of one attempt.
pub(super) struct Tab {
    store: Arc<dyn Store>,
    node: NodeIndex,
    key: Key,
    /// Each of its pools, with nothing charged.
    pools: Vec<PoolCharge>,
    /// The start is worth waiting for: a rate counts it, or it has an estimate.
    is_reserved: bool,
    noted: Mutex<Costs>,
    /// Why the reservation could not be committed.
    refusal: OnceLock<Failure>,
}

impl Tab {
    pub(super) fn refusal(&self) -> Option<&Failure> {
        self.refusal.get()
    }

    fn charge(&self, is_start: bool, costs: &Costs) {
        for pool in &self.pools {
            let charge = Charge { is_start, costs: costs.clone(), ..pool.charge.clone() };
            self.store.charge(PoolCharge { charge, ..pool.clone() });
        }
    }

    /// Brings the store up to date with what the op has said. An estimate is only lowered at the end.
    pub(super) fn correct(&self, spent: &Costs, is_final: bool) {
        let (mut noted, mut errors) = (lock(&self.noted), Costs::default());
        for (unit, amount) in spent.iter() {
            let error = amount - noted.of(unit);
            if error > 0.0 || (is_final && error < 0.0) {
                errors.add(unit, error);
                noted.set(unit, amount);
            }
        }
        if !errors.is_empty() {
            self.charge(false, &errors);
        }
    }

    /// What the attempt has to wait for before its code may run, if anything.
    pub(super) fn reservation(
        self: &Arc<Self>,
    ) -> Option<impl Future<Output = Result<(), FailedAttempt>> + Send + use<>> {
        let tab = self.is_reserved.then(|| Arc::clone(self))?;
        Some(async move {
            let committed = tab.store.commit_charges(tab.node).await;
            committed
                .map_err(|error| FailedAttempt::fatal(tab.refusal.get_or_init(|| error).clone()))
        })
    }
}

impl Step<'_> {
    /// For an attempt that has just been given its pools, in a run with a store.
    pub(super) fn open_tab(&self, task: Task, context: Option<&Context>) -> Option<Arc<Tab>> {
        let (Shared { store, plan, pools, .. }, node) = (&**self.shared, task.attempt.node);
        let (store, own) = (store.as_ref()?, &plan.topology.rules(node).pools);
        let (key, estimate) = self.core.engine.estimate(task.id);
        let is_rationed = own.iter().any(|&pool| plan.pools[pool].1.memory().is_some());
        let is_reserved = is_rationed || !estimate.is_empty();
        if own.is_empty() || !(is_reserved || context.is_some()) {
            return None;
        }
        let date = date_of(self.now);
        let pools = own.iter().map(|&pool| PoolCharge {
            pool: plan.pools[pool].0.clone(),
            known_to: pools.0[pool].id,
            date,
            counts_for: plan.pools[pool].1.memory().unwrap_or_default(),
            charge: Charge { key, ..Charge::default() },
        });
        let tab = Arc::new(Tab {
            store: Arc::clone(store),
            pools: pools.collect(),
            noted: Mutex::new(estimate.clone()),
            refusal: OnceLock::new(),
            node,
            key,
            is_reserved,
        });
        if is_reserved {
            tab.charge(true, estimate);
        }
        if let Some(context) = context {
            // The user may keep the context for longer than the run has its store.
            let tab = Arc::downgrade(&tab);
            context.on_spent(move |spent| {
                tab.upgrade().iter().for_each(|tab| tab.correct(spent, false))
            });
        }
        Some(tab)
    }

    /// For an attempt that has been handed in.
    pub(super) fn close_tab(&mut self, tab: &Tab, is_throttled: bool) {
        if tab.refusal.get().is_some() {
            self.handle(Input::Stop(Stop::Store));
        }
        let positions = &self.shared.plan.topology.rules(tab.node).pools;
        for (pool, &position) in tab.pools.iter().zip(positions).filter(|_| is_throttled) {
            let pause = self.shared.pools.0[position].paused_until(tab.key).since(self.now);
            let charge = Charge { pause, ..pool.charge.clone() };
            let date = date_of(self.now);
            tab.store.charge(PoolCharge { date, counts_for: pause, charge, ..pool.clone() });
        }
    }
}

impl Launch {
    /// Tells the budgets and the pools what the run had spent before it was resumed.
    pub(crate) async fn recall_spending(&mut self) -> Result<(), Failure> {
        let Some(store) = &self.store else { return Ok(()) };
        let pools = self.plan.pools.iter().zip(&self.pools.0).enumerate();
        for (position, ((name, _), pool)) in
            pools.filter(|(_, ((name, _), _))| !self.settings.inherited_pools.contains(name))
        {
            let (total, recent) = store.take_charges(name, pool.id).await?;
            for account in self.limits.budgets.iter().filter(|account| account.pool == position) {
                account.recall(total.of(&account.unit).max(0.0));
            }
            let now = clock::now();
            charged_at(recent, date_of(now), now)
                .for_each(|(then, charge)| pool.recall(then, &charge));
        }
        Ok(())
    }
}
