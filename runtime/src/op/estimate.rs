//! `cost(..)` and `key = ..`, as generated code gives them.

use std::fmt::Display;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::model::failure::Failure;
use crate::model::pool::{Costs, Key};

/// Takes the values of an op's `cost` and `key`.
#[derive(Default)]
pub struct Estimating {
    key: Key,
    costs: Costs,
}

impl Estimating {
    /// Takes one unit of `cost`.
    pub fn cost(&mut self, unit: &'static str, amount: f64) {
        self.costs.add(&unit.into(), amount);
    }

    /// Takes the `key`.
    pub fn key(&mut self, key: &dyn Display) {
        self.key = Key(FixedState::default().hash_one(key.to_string()).max(1));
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
