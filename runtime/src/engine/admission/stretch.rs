//! What a rate has spent within its last period.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::pool::exceeds;
use crate::model::time::Time;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Stretch {
    limit: f64,
    per: Duration,
    /// Ascending, with one entry per moment.
    spent: VecDeque<(Time, f64)>,
    sum: f64,
}

impl Stretch {
    pub(super) fn new(limit: f64, per: Duration) -> Stretch {
        Stretch { limit, per, spent: VecDeque::new(), sum: 0.0 }
    }

    pub(super) fn expire(&mut self, now: Time) {
        while let Some((_, amount)) = self.spent.pop_front_if(|(at, _)| at.after(self.per) <= now) {
            self.sum -= amount;
        }
        if self.spent.is_empty() {
            // Or the errors of rounding would add up.
            self.sum = 0.0;
        }
    }

    /// When there is room for `amount`, if nothing more is spent.
    pub(super) fn room_at(&self, now: Time, amount: f64) -> Time {
        let (mut sum, mut at) = (self.sum, now);
        let mut oldest = self.spent.iter();
        while amount > 0.0 && exceeds(sum + amount, self.limit) {
            let Some((spent_at, spent)) = oldest.next() else { return Time::NEVER };
            (sum, at) = (sum - spent, spent_at.after(self.per));
        }
        at
    }

    /// When nothing that it has spent counts any more.
    pub(super) fn empty_at(&self) -> Time {
        self.spent.back().map_or(Time::default(), |(at, _)| at.after(self.per))
    }

    pub(super) fn spend(&mut self, now: Time, amount: f64) {
        debug_assert!(self.spent.back().is_none_or(|&(at, _)| at <= now));
        self.sum += amount;
        match self.spent.back_mut() {
            Some((at, sum)) if *at == now => *sum += amount,
            _ => self.spent.push_back((now, amount)),
        }
    }

    /// Takes in what was spent at any earlier moment.
    pub(super) fn recall(&mut self, then: Time, amount: f64) {
        match self.spent.binary_search_by_key(&then, |&(at, _)| at) {
            Ok(found) => self.spent[found].1 += amount,
            Err(place) if amount > 0.0 => self.spent.insert(place, (then, amount)),
            Err(_) => return,
        }
        self.sum += amount;
    }

    /// What was spent at `then` was off by `error`. An overrun whose period is over counts from now.
    pub(super) fn correct(&mut self, now: Time, then: Time, error: f64) {
        match self.spent.binary_search_by_key(&then, |&(at, _)| at) {
            Ok(found) => {
                self.spent[found].1 += error;
                self.sum += error;
            }
            Err(_) if error > 0.0 => self.spend(now, error),
            Err(_) => {}
        }
    }
}
