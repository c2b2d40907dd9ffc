//! What a pool allows, and what attempts cost.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::text::Name;

/// What is counted, such as `tokens`.
pub(crate) type Unit = Cow<'static, str>;

/// A cost, as any primitive number.
#[diagnostic::on_unimplemented(
    message = "a cost is a number, and `{Self}` is not",
    label = "not a primitive number",
    note = "write the estimate as in `cost(tokens = text.len() / 4)`"
)]
pub trait Amount {
    /// The number.
    fn amount(self) -> f64;
}

macro_rules! amounts {
    ($($number:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Amount for $number {
            fn amount(self) -> f64 {
                self as f64
            }
        }
    )*};
}

amounts!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

/// Amounts by unit. There are never more than a few.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Costs(Vec<(Unit, f64)>);

impl Costs {
    pub(crate) fn times(&self, factor: f64) -> Costs {
        let mut product = Costs::default();
        self.iter().for_each(|(unit, amount)| product.add(unit, amount * factor));
        product
    }

    pub(crate) const NONE: &Costs = &Costs(Vec::new());

    /// Whether a number can be a cost.
    pub(crate) fn is_amount(amount: f64) -> bool {
        amount.is_finite() && amount >= 0.0
    }

    /// Whether a number can be a budget, or the allowance of a rate.
    pub(crate) fn is_limit(amount: f64) -> bool {
        amount.is_finite() && amount > 0.0
    }

    pub(crate) fn get(&self, unit: &str) -> Option<f64> {
        self.0.iter().find(|(own, _)| own == unit).map(|&(_, amount)| amount)
    }

    /// Zero for a unit that is not named.
    pub(crate) fn of(&self, unit: &str) -> f64 {
        self.get(unit).unwrap_or(0.0)
    }

    pub(crate) fn add(&mut self, unit: &Unit, amount: f64) {
        match self.0.iter_mut().find(|(own, _)| own == unit) {
            Some((_, sum)) => *sum += amount,
            None => self.0.push((unit.clone(), amount)),
        }
    }

    pub(crate) fn set(&mut self, unit: &Unit, amount: f64) {
        self.0.retain(|(own, _)| own != unit);
        self.0.push((unit.clone(), amount));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Unit, f64)> {
        self.0.iter().map(|(unit, amount)| (unit, *amount))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These estimates, with the true figures in their place where there are any.
    pub(crate) fn settled_by(&self, spent: &Costs) -> Costs {
        let unsettled = self.0.iter().filter(|(unit, _)| spent.get(unit).is_none());
        Costs(unsettled.chain(&spent.0).cloned().collect())
    }
}

/// Whether `amount` passes `limit` by more than sums of floats are off.
pub(crate) fn exceeds(amount: f64, limit: f64) -> bool {
    amount > limit * (1.0 + 1e-9)
}

/// The hash of an attempt's `key`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key(pub(crate) u64);

impl Key {
    /// That of an op without `key`.
    pub(crate) const NONE: Key = Key(0);
}

/// Something that a pool has to remember for a while.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Charge {
    pub(crate) key: Key,
    pub(crate) is_start: bool,
    /// An estimate, or by how much one was off.
    pub(crate) costs: Costs,
    pub(crate) pause: Duration,
}

/// What a pool allows, or each of its keys.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PoolLimits {
    pub(crate) size: Option<usize>,
    /// `size` is only the most; the pool finds out what the provider bears.
    pub(crate) adaptive: bool,
    /// Of the limits on starts, the one with the shortest period.
    pub(crate) rate: Option<Rate>,
    pub(crate) longer_rates: Vec<Rate>,
    /// The starts of `rate` are spread evenly.
    pub(crate) paced: bool,
    pub(crate) rates: Vec<UnitRate>,
    /// For one run and its resumes.
    pub(crate) budget: Costs,
    pub(crate) per_key: Option<Box<PoolLimits>>,
    /// See [`PoolLimits::patience`] for the default.
    pub(crate) give_up_after: Option<Duration>,
}

impl PoolLimits {
    /// How long throttling without any success goes on before it counts as failure.
    pub(crate) fn patience(&self) -> Duration {
        self.give_up_after.unwrap_or(Duration::from_secs(600))
    }

    pub(crate) fn start_rates(&self) -> impl Iterator<Item = Rate> {
        self.rate.into_iter().chain(self.longer_rates.iter().copied())
    }

    /// For how long its rates, or those of its keys, count an attempt.
    pub(crate) fn memory(&self) -> Option<Duration> {
        let periods = self.start_rates().map(|rate| rate.per);
        let of_keys = self.per_key.as_deref().and_then(PoolLimits::memory);
        periods.chain(self.rates.iter().map(|rate| rate.per)).chain(of_keys).max()
    }

    /// It replaces one with the same period.
    pub(crate) fn add_rate(&mut self, rate: Rate) {
        let others = self.start_rates().filter(|own| own.per != rate.per);
        let mut rates = Vec::from_iter(others.chain([rate]));
        rates.sort_by_key(|rate| rate.per);
        (self.rate, self.longer_rates) = (Some(rates.remove(0)), rates);
    }

    /// It replaces one with the same unit and period.
    pub(crate) fn add_unit_rate(&mut self, rate: UnitRate) {
        self.rates.retain(|own| (&own.unit, own.per) != (&rate.unit, rate.per));
        self.rates.push(rate);
    }

    /// Those that its rates and budgets limit, for its keys too.
    pub(crate) fn units(&self) -> impl Iterator<Item = &str> {
        let rates = self.rates.iter().chain(self.per_key.iter().flat_map(|limits| &limits.rates));
        rates.map(|rate| &*rate.unit).chain(self.budget.iter().map(|(unit, _)| &**unit))
    }

    /// Whether they differ in no more than their budgets, which each run keeps for itself.
    pub(crate) fn admits_like(&self, other: &PoolLimits) -> bool {
        *other == PoolLimits { budget: other.budget.clone(), ..self.clone() }
    }

    /// Takes from `weaker` what these leave open.
    #[cfg(feature = "yaml")]
    pub(crate) fn fill_from(&mut self, weaker: &PoolLimits) {
        self.size = self.size.or(weaker.size);
        self.rate = self.rate.or(weaker.rate);
        self.adaptive |= weaker.adaptive;
        self.paced |= weaker.paced;
        self.give_up_after = self.give_up_after.or(weaker.give_up_after);
        let is_open = |rate: &&UnitRate| self.rates.iter().all(|own| own.unit != rate.unit);
        self.rates.extend(Vec::from_iter(weaker.rates.iter().filter(is_open).cloned()));
        self.budget = weaker.budget.settled_by(&self.budget);
        if let Some(per_key) = &weaker.per_key {
            self.per_key.get_or_insert_default().fill_from(per_key);
        }
    }

    /// A message for each limit of the pool `name` that cannot work.
    pub(crate) fn flaws(&self, name: &str) -> Vec<String> {
        let pool = format!("the pool `{}`", Name(name));
        let mut flaws = self.flaws_of(&pool);
        if let Some(key) = self.per_key.as_deref() {
            flaws.extend(key.flaws_of(&format!("`per_key` of {pool}")));
            let misplaced = [
                ("budget", !key.budget.is_empty()),
                ("give_up_after", key.give_up_after.is_some()),
                ("per_key", key.per_key.is_some()),
            ];
            flaws.extend(misplaced.iter().filter(|(_, is_set)| *is_set).map(|(setting, _)| {
                format!("{pool} has `{setting}` inside `per_key`; only the pool itself can have it")
            }));
        }
        flaws
    }

    fn flaws_of(&self, what: &str) -> Vec<String> {
        let mut flaws = Vec::new();
        let zero =
            |limit| format!("{what} has a {limit} of zero, so nothing could run; use at least 1");
        flaws.extend((self.size == Some(0)).then(|| zero("size")));
        flaws.extend(self.start_rates().any(|rate| rate.starts == 0).then(|| zero("rate")));
        let periods = self.start_rates().map(|rate| rate.per);
        if periods.chain(self.rates.iter().map(|rate| rate.per)).any(|per| per.is_zero()) {
            flaws.push(format!("the rate of {what} is per no time at all; give it a period"));
        }
        if self.paced && self.rate.is_none() {
            flaws.push(format!("{what} is `paced`, but has no `rate` to spread; give it one"));
        }
        let rates = self.rates.iter().map(|rate| ("rate", &rate.unit, rate.limit));
        let budgets = self.budget.iter().map(|(unit, limit)| ("budget", unit, limit));
        for (kind, unit, limit) in rates.chain(budgets).filter(|it| !Costs::is_limit(it.2)) {
            let unit = Name(unit);
            flaws.push(format!("{what} has a {kind} of {limit} `{unit}`; use a number above zero"));
        }
        flaws
    }
}

/// At most `starts` attempts start in any stretch of length `per`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rate {
    pub(crate) starts: usize,
    pub(crate) per: Duration,
}

/// The attempts that start in any stretch of length `per` cost at most `limit`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnitRate {
    pub(crate) unit: Unit,
    pub(crate) limit: f64,
    pub(crate) per: Duration,
}
