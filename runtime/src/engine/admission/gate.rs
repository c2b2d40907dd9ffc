//! The limits of one pool or one key, and the line that waits there.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::adaptive::Adaptive;
use super::stretch::Stretch;
use crate::model::pool::{Charge, Costs, Key, PoolLimits, Unit};
use crate::model::time::Time;
use crate::model::usage::Limit;

/// A paced start may be this late, as timers are, without putting off the next.
const PACE_SLACK: Duration = Duration::from_millis(2);

/// Names a request, and gives its place in every line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub(crate) since: Time,
    pub(crate) run: u64,
    pub(crate) serial: u64,
    /// By these two, its run finds what was waiting.
    pub(crate) lane: u32,
    pub(crate) key: Key,
}

/// What one or more requests take.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Need {
    pub(super) slots: usize,
    /// A parked attempt that goes on needs a slot again, but is no start.
    pub(super) starts: usize,
    pub(super) costs: Costs,
}

impl Need {
    fn add(&mut self, other: &Need) {
        self.slots += other.slots;
        self.starts += other.starts;
        other.costs.iter().for_each(|(unit, amount)| self.costs.add(unit, amount));
    }
}

/// Why a need cannot be met now.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shortage {
    /// When the rates and any pause allow it; `None` if they do now, or others must go first.
    pub(super) until: Option<Time>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Waiter {
    ticket: Ticket,
    need: Need,
    /// When it will ask again by itself.
    asks_at: Time,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Gate {
    size: Option<usize>,
    adaptive: Option<Adaptive>,
    taken: usize,
    starts: Vec<Stretch>,
    /// The time between two starts, and when the next may be.
    pace: Option<(Duration, Time)>,
    rates: Vec<(Unit, Stretch)>,
    paused_until: Time,
    /// The first throttling since the last success.
    throttled_since: Option<Time>,
    /// Oldest first.
    line: VecDeque<Waiter>,
}

impl Gate {
    pub(super) fn new(limits: &PoolLimits) -> Gate {
        let paced = limits.rate.filter(|_| limits.paced);
        let rates = limits.rates.iter();
        Gate {
            size: limits.size,
            adaptive: limits.adaptive.then(|| Adaptive::new(limits.size)),
            starts: limits
                .start_rates()
                .map(|rate| Stretch::new(rate.starts as f64, rate.per))
                .collect(),
            pace: paced.map(|rate| (rate.per.div_f64(rate.starts.max(1) as f64), Time::default())),
            rates: rates
                .map(|rate| (rate.unit.clone(), Stretch::new(rate.limit, rate.per)))
                .collect(),
            ..Gate::default()
        }
    }

    fn stretches(&mut self) -> impl Iterator<Item = &mut Stretch> {
        self.starts.iter_mut().chain(self.rates.iter_mut().map(|(_, stretch)| stretch))
    }

    #[inline]
    fn expire(&mut self, now: Time) {
        self.stretches().for_each(|stretch| stretch.expire(now));
    }

    /// How many attempts may run at once, as things are.
    pub(super) fn size(&self) -> Option<usize> {
        self.adaptive.as_ref().map(Adaptive::size).or(self.size)
    }

    fn shortage_of(&self, now: Time, need: &Need) -> Option<Shortage> {
        let mut at = now;
        if need.starts > 0 {
            let starts = self.starts.iter().map(|starts| starts.room_at(now, need.starts as f64));
            let costs =
                self.rates.iter().map(|(unit, rate)| rate.room_at(now, need.costs.of(unit)));
            let pace = self.pace.map(|(_, next)| if need.starts > 1 { Time::NEVER } else { next });
            at = starts.chain(costs).chain(pace).fold(now.max(self.paused_until), Time::max);
        }
        let lacks_slots = self.size().is_some_and(|size| self.taken + need.slots > size);
        (lacks_slots || at > now).then_some(Shortage { until: (at > now).then_some(at) })
    }

    /// What keeps a request out, once the older ones in the line have what they need.
    pub(super) fn shortage(&mut self, now: Time, ticket: Ticket, need: &Need) -> Option<Shortage> {
        self.expire(now);
        if self.line.front().is_none_or(|first| first.ticket >= ticket) {
            return self.shortage_of(now, need);
        }
        let mut sum = Need::default();
        for older in self.line.iter().take_while(|waiter| waiter.ticket < ticket) {
            sum.add(&older.need);
            if let Some(Shortage { until }) = self.shortage_of(now, &sum) {
                // That one keeps the time, and this one is woken when it has gone.
                return Some(Shortage { until: until.map(|_| Time::NEVER) });
            }
        }
        sum.add(need);
        self.shortage_of(now, &sum)
    }

    /// The limit that a request which is kept out has to wait for longest.
    pub(super) fn scarcest(
        &self,
        now: Time,
        ticket: Ticket,
        need: &Need,
        shortage: Shortage,
    ) -> Limit {
        if shortage.until.is_none() {
            return Limit::Size;
        } else if self.paused_until > now {
            return Limit::Pause;
        }
        let need = self.line.front().filter(|it| it.ticket < ticket).map_or(need, |it| &it.need);
        let starts = self.starts.iter().map(|starts| starts.room_at(now, 1.0));
        let start = starts.chain(self.pace.map(|(_, next)| next)).max();
        let units =
            self.rates.iter().map(|(unit, rate)| (rate.room_at(now, need.costs.of(unit)), unit));
        let unit = units.max().filter(|&(at, _)| Some(at) > start);
        unit.map_or(Limit::Rate, |(_, unit)| Limit::RateOf(unit.clone()))
    }

    pub(super) fn enter(&mut self, ticket: Ticket, need: &Need, asks_at: Time) {
        let waiter = Waiter { ticket, need: need.clone(), asks_at };
        match self.line.binary_search_by_key(&ticket, |waiter| waiter.ticket) {
            Ok(at) => self.line[at] = waiter,
            Err(at) => self.line.insert(at, waiter),
        }
    }

    /// Whether the ticket was in the line.
    pub(super) fn leave(&mut self, ticket: Ticket) -> bool {
        let found = self.line.binary_search_by_key(&ticket, |waiter| waiter.ticket);
        found.ok().and_then(|at| self.line.remove(at)).is_some()
    }

    /// Adds to `woken` those for whom there is room, and the next one if it would ask too late.
    pub(super) fn wake(&mut self, now: Time, woken: &mut Vec<Ticket>) {
        self.expire(now);
        let mut sum = Need::default();
        for at in 0..self.line.len() {
            sum.add(&self.line[at].need);
            let shortage = self.shortage_of(now, &sum);
            let room_at = shortage.map_or(now, |shortage| shortage.until.unwrap_or(Time::NEVER));
            let waiter = &mut self.line[at];
            if room_at < waiter.asks_at {
                waiter.asks_at = now;
                woken.push(waiter.ticket);
            }
            if shortage.is_some() {
                return;
            }
        }
    }

    pub(super) fn take(&mut self, now: Time, need: &Need) {
        self.taken += need.slots;
        if need.starts == 0 {
            return;
        }
        self.starts.iter_mut().for_each(|starts| starts.spend(now, 1.0));
        self.rates.iter_mut().for_each(|(unit, rate)| rate.spend(now, need.costs.of(unit)));
        if let Some((gap, next)) = &mut self.pace {
            *next = (if now <= next.after(PACE_SLACK) { *next } else { now }).after(*gap);
        }
    }

    pub(super) fn free_slot(&mut self) {
        debug_assert!(self.taken > 0, "a slot was given back twice");
        self.taken = self.taken.saturating_sub(1);
    }

    pub(super) fn settle(&mut self, now: Time, started_at: Time, estimate: &Costs, spent: &Costs) {
        for (unit, rate) in &mut self.rates {
            if let Some(spent) = spent.get(unit) {
                rate.expire(now);
                rate.correct(now, started_at, spent - estimate.of(unit));
            }
        }
    }

    pub(super) fn succeeded(&mut self, now: Time, started_at: Time) {
        self.throttled_since = None;
        self.adaptive.iter_mut().for_each(|size| size.succeeded(now, started_at, self.taken));
    }

    /// Gives whether it has been throttled for `patience` without a success.
    pub(super) fn throttled(
        &mut self,
        now: Time,
        started_at: Time,
        wait: Duration,
        patience: Duration,
    ) -> bool {
        // Nothing was tried for so long that this is other throttling, perhaps of another run.
        self.throttled_since.take_if(|_| started_at > self.paused_until.after(patience));
        self.pause_until(now.after(wait));
        self.adaptive.iter_mut().for_each(|size| size.throttled(now, started_at, wait));
        now.since(*self.throttled_since.get_or_insert(now)) >= patience
    }

    pub(super) fn paused_until(&self) -> Time {
        self.paused_until
    }

    /// Takes in what was spent at `then`, before a resume.
    pub(super) fn recall(&mut self, then: Time, charge: &Charge) {
        self.rates.iter_mut().for_each(|(unit, rate)| rate.recall(then, charge.costs.of(unit)));
        if charge.is_start {
            self.starts.iter_mut().for_each(|starts| starts.recall(then, 1.0));
            self.pace.iter_mut().for_each(|(gap, next)| *next = then.after(*gap).max(*next));
        }
    }

    pub(super) fn pause_until(&mut self, end: Time) {
        self.paused_until = self.paused_until.max(end);
    }

    /// When a new gate would be as good as this one, if nothing more happens. One that is throttled is
    /// remembered for `patience` after its pause, in which the attempt is likely to come again.
    pub(super) fn idle_at(&mut self, patience: Duration) -> Time {
        if self.taken > 0 || !self.line.is_empty() {
            return Time::NEVER;
        }
        let pause =
            self.throttled_since.map_or(self.paused_until, |_| self.paused_until.after(patience));
        self.stretches().map(|stretch| stretch.empty_at()).fold(pause, Time::max)
    }
}
