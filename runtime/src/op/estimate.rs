//! `cost(..)` and `key = ..`, as generated code gives them.

use std::fmt::Display;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::model::failure::Failure;
use crate::model::pool::{Amount, Costs, Key};

/// The value of `key = ..`.
#[diagnostic::on_unimplemented(
    message = "a `key` must be `Display`, and `{Self}` is not",
    label = "not `Display`",
    note = "name the part of it that the limits are for, as in `key = url.host`"
)]
pub trait PoolKey {
    /// What tells it from other keys.
    fn text(&self) -> String;
}

#[diagnostic::do_not_recommend]
impl<T: Display + ?Sized> PoolKey for T {
    fn text(&self) -> String {
        self.to_string()
    }
}

/// Takes the values of an op's `cost` and `key`.
#[derive(Default)]
pub struct Estimating {
    key: Key,
    costs: Costs,
}

impl Estimating {
    /// Takes one unit of `cost`.
    pub fn cost(&mut self, unit: &'static str, amount: impl Amount) {
        self.costs.add(&unit.into(), amount.amount());
    }

    /// Takes the `key`.
    pub fn key(&mut self, key: &(impl PoolKey + ?Sized)) {
        self.key = Key(FixedState::default().hash_one(key.text()).max(1));
    }

    pub(crate) fn finish(self) -> Result<(Key, Costs), Failure> {
        if let Some((unit, amount)) =
            self.costs.iter().find(|&(_, amount)| !Costs::is_amount(amount))
        {
            return Err(Failure::new(format!(
                "its `cost` in `{unit}` is {amount}; a cost is a number from 0"
            )));
        }
        Ok((self.key, self.costs))
    }
}
