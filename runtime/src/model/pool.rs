//! What a pool allows, and what attempts cost.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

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
    pub(crate) const NONE: &Costs = &Costs(Vec::new());

    /// Whether a number can be a cost.
    pub(crate) fn is_amount(amount: f64) -> bool {
        amount.is_finite() && amount >= 0.0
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

/// What a pool allows, or each of its keys.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PoolLimits {
    pub(crate) size: Option<usize>,
    /// `size` is only the most; the pool finds out what the provider bears.
    pub(crate) adaptive: bool,
    pub(crate) rate: Option<Rate>,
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
