//! What a run has spent, and what it has waited for in each pool.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use crate::engine::Budget;
use crate::graph::Plan;
use crate::model::duration::Rounded;
use crate::model::name::NodeIndex;
use crate::model::pool::Costs;
use crate::model::text::{Name, counted};
use crate::model::time::Time;
use crate::model::usage::{Hold, Limit, Waits};

/// A shorter wait is the time that a slot takes to change hands, and gets no words.
const WORTH_SAYING: Duration = Duration::from_millis(1);

#[derive(Debug, Clone, Default)]
pub(crate) struct Usage {
    pub(crate) spent: Costs,
    /// In the order of their names.
    pub(crate) pools: Vec<PoolUsage>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct PoolUsage {
    pub(crate) name: String,
    /// For how long each limit has kept any attempt waiting.
    pub(crate) waited: BTreeMap<Limit, Duration>,
    pub(crate) throttled: usize,
    pub(crate) budgets: Vec<Budget>,
}

impl Usage {
    pub(crate) fn new(
        plan: &Plan,
        (by_node, budgets, waits): (&BTreeMap<NodeIndex, Costs>, &[Budget], &Waits),
        now: Time,
    ) -> Usage {
        let mut spent = Costs::default();
        by_node.values().flat_map(Costs::iter).for_each(|(unit, amount)| spent.add(unit, amount));
        let mut pools =
            Vec::from_iter(plan.pools.iter().enumerate().map(|(at, (name, _))| PoolUsage {
                name: name.clone(),
                waited: BTreeMap::new(),
                throttled: waits.throttled.get(&at).copied().unwrap_or(0),
                budgets: budgets.iter().filter(|budget| budget.pool == at).cloned().collect(),
            }));
        for (hold, total) in waits.totals(now).filter(|(_, total)| !total.is_zero()) {
            let (pool, limit) = match hold {
                Hold::Pool(pool, limit) => (Some(*pool), limit.clone()),
                Hold::Concurrency(node) => {
                    let rules = plan.topology.rules(*node);
                    let is_as_large =
                        |pool: &usize| plan.pools[*pool].1.size == Some(rules.concurrency);
                    (rules.pools.iter().copied().find(is_as_large), Limit::Size)
                }
            };
            // Several may have waited at the same time, so their sum could be longer than the run.
            if let Some(pool) = pool {
                let longest = pools[pool].waited.entry(limit).or_default();
                *longest = total.max(*longest);
            }
        }
        Usage { spent, pools }
    }

    /// A line for what was spent, and one for each pool of which there is something to say.
    pub(crate) fn lines(&self) -> Vec<String> {
        let spent = spending(&self.spent).map(|amounts| format!("spent: {amounts}"));
        spent.into_iter().chain(self.pools.iter().filter_map(PoolUsage::line)).collect()
    }

    /// Why the run ended, if a budget ended it.
    pub(super) fn write_spent_budget(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let budgets =
            self.pools.iter().flat_map(|pool| pool.budgets.iter().map(move |it| (pool, it)));
        for (pool, Budget { unit, limit, spent, refused, .. }) in budgets {
            let Some(refused) = *refused else { continue };
            let (pool, unit, spent, limit) =
                (Name(&pool.name), Name(unit), Figure(*spent), Figure(*limit));
            write!(f, "\n  the pool `{pool}` has spent {spent} of its {limit} `{unit}`")?;
            if refused > 0.0 {
                write!(f, ", and the next attempt is estimated at {}", Figure(refused))?;
            }
            f.write_str("; raise its `budget`, and resume the run from its journal")?;
        }
        Ok(())
    }
}

impl PoolUsage {
    /// `pool llm: 3.2 of 20 usd, waited 40s for tokens, 2s for a slot`
    fn line(&self) -> Option<String> {
        let budgets = self.budgets.iter().filter(|budget| budget.spent > 0.0);
        let budgets = budgets.map(|Budget { unit, limit, spent, .. }| {
            format!("{} of {} {}", Figure(*spent), Figure(*limit), Name(unit))
        });
        let mut waits =
            Vec::from_iter(self.waited.iter().filter(|(_, time)| **time >= WORTH_SAYING));
        waits.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
        let waits = waits.into_iter().enumerate().map(|(at, (limit, &time))| {
            let what = match limit {
                Limit::Size => "a slot".to_owned(),
                Limit::Rate => "its rate".to_owned(),
                Limit::RateOf(unit) => Name(unit).to_string(),
                Limit::Pause => "a pause".to_owned(),
            };
            format!("{}{} for {what}", if at == 0 { "waited " } else { "" }, Rounded(time))
        });
        let throttled = (self.throttled > 0)
            .then(|| format!("{} throttled", counted(self.throttled, "attempt")));
        let parts = Vec::from_iter(budgets.chain(waits).chain(throttled));
        (!parts.is_empty()).then(|| format!("pool {}: {}", Name(&self.name), parts.join(", ")))
    }
}

/// `1200 tokens, 0.35 usd`
pub(crate) fn amounts(costs: &Costs) -> String {
    let parts = costs.iter().map(|(unit, amount)| format!("{} {}", Figure(amount), Name(unit)));
    Vec::from_iter(parts).join(", ")
}

/// The [`amounts`] that are not zero, if there are any.
pub(crate) fn spending(spent: &Costs) -> Option<String> {
    let mut some = Costs::default();
    spent
        .iter()
        .filter(|&(_, amount)| amount > 0.0)
        .for_each(|(unit, amount)| some.add(unit, amount));
    (!some.is_empty()).then(|| amounts(&some))
}

/// An amount without the noise that sums of floats gather.
struct Figure(f64);

impl Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = (5.0 - self.0.log10().floor()).clamp(1.0, 12.0) as usize;
        f.write_str(format!("{:.decimals$}", self.0).trim_end_matches('0').trim_end_matches('.'))
    }
}
