//! What a run has waited for, and how busy its stages are.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::name::NodeIndex;
use super::pool::Unit;
use super::record::ItemCounts;
use super::time::Time;

/// One limit of a pool, or of its keys.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Limit {
    Size,
    Rate,
    RateOf(Unit),
    /// After a throttled attempt.
    Pause,
}

/// What keeps work from starting.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Hold {
    Pool(usize, Limit),
    /// A fan-out that has its `concurrency` from the size of a pool never gets as far as asking that.
    Concurrency(NodeIndex),
}

/// For how long each hold has kept any work waiting.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Waits {
    /// There are only a few for each pool.
    holds: Vec<(Hold, Held)>,
    /// Per pool, how many attempts were throttled.
    pub(crate) throttled: BTreeMap<usize, usize>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Held {
    waiting: usize,
    /// Up to `since`.
    total: Duration,
    since: Time,
}

impl Held {
    fn total_at(&self, now: Time) -> Duration {
        if self.waiting > 0 { self.total + now.since(self.since) } else { self.total }
    }
}

impl Waits {
    pub(crate) fn begin(&mut self, now: Time, hold: &Hold) {
        *self.waiting(now, hold) += 1;
    }

    pub(crate) fn end(&mut self, now: Time, hold: &Hold) {
        *self.waiting(now, hold) -= 1;
    }

    fn waiting(&mut self, now: Time, hold: &Hold) -> &mut usize {
        let at = self.holds.iter().position(|(own, _)| own == hold).unwrap_or_else(|| {
            self.holds.push((hold.clone(), Held::default()));
            self.holds.len() - 1
        });
        let held = &mut self.holds[at].1;
        (held.total, held.since) = (held.total_at(now), now);
        &mut held.waiting
    }

    pub(crate) fn totals(&self, now: Time) -> impl Iterator<Item = (&Hold, Duration)> {
        self.holds.iter().map(move |(hold, held)| (hold, held.total_at(now)))
    }
}

/// Where the items of a node that is at work stand.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Load {
    pub(crate) counts: ItemCounts,
    /// Items in attempts.
    pub(crate) running: usize,
    /// Items that have their inputs, and are in no attempt.
    pub(crate) waiting: usize,
    /// Its stream has not ended, so `counts.total` is not final.
    pub(crate) may_grow: bool,
    /// The other stages of its stream would go faster if it did.
    pub(crate) holds_up: bool,
}
