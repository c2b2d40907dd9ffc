//! A pool with its keys, and requests to several pools at once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::gate::{Gate, Need, Ticket};
use crate::model::pool::{Charge, Costs, Key, PoolLimits, UnitRate, exceeds};
use crate::model::time::Time;
use crate::model::usage::Limit;

/// The pools of a workflow, wherever its host keeps them.
pub(crate) trait Pools {
    /// Lends the pools at these ascending positions, all at once.
    fn with<R>(&mut self, which: &[usize], work: impl FnOnce(Admission<'_, '_>) -> R) -> R;
}

impl Pools for Vec<PoolState> {
    fn with<R>(&mut self, which: &[usize], work: impl FnOnce(Admission<'_, '_>) -> R) -> R {
        let pools = (0..).zip(self).filter(|(at, _)| which.contains(at));
        work(Admission(&mut Vec::from_iter(pools.map(|(_, pool)| pool)), which))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PoolState {
    limits: PoolLimits,
    gate: Gate,
    /// Only the keys that are in use, or whose rates or pause still count.
    keys: BTreeMap<Key, Gate>,
    /// When to look whether a key can be forgotten.
    idle: BTreeSet<(Time, Key)>,
    /// The latest time seen. Runs read their clocks before they take turns here.
    now: Time,
}

pub(crate) struct Request<'a> {
    pub(crate) ticket: Ticket,
    pub(crate) costs: &'a Costs,
    /// False for a parked attempt that goes on.
    pub(crate) is_start: bool,
    /// It waits in the lines of all its pools.
    pub(crate) insists: bool,
}

pub(crate) enum Answer {
    /// It holds a slot of each pool, and its costs count from this moment.
    Granted(Time),
    /// It should ask again at `until`, or when it is woken.
    Wait { pool: usize, limit: Limit, until: Time },
    /// Its estimate is more than this rate allows in a whole period.
    TooBig(UnitRate),
}

/// What the end of an attempt tells its pools.
pub(crate) struct Ending<'a> {
    pub(crate) key: Key,
    /// What [`Answer::Granted`] said.
    pub(crate) started_at: Time,
    pub(crate) estimate: &'a Costs,
    pub(crate) spent: &'a Costs,
    pub(crate) succeeded: bool,
    /// The provider said "too many", and this is how long to start nothing.
    pub(crate) throttled: Option<Duration>,
}

impl PoolState {
    pub(crate) fn new(limits: PoolLimits) -> PoolState {
        let (keys, idle) = Default::default();
        PoolState { gate: Gate::new(&limits), limits, keys, idle, now: Time::default() }
    }

    fn key_gate(&mut self, key: Key) -> Option<&mut Gate> {
        let new = || self.limits.per_key.as_deref().map(Gate::new).unwrap_or_default();
        (key != Key::NONE).then(|| self.keys.entry(key).or_insert_with(new))
    }

    fn each_gate(&mut self, key: Key, mut work: impl FnMut(&mut Gate)) {
        work(&mut self.gate);
        self.key_gate(key).map(work);
    }

    /// Forgets `key` if it can be, or notes when, and does the same for the keys whose time has come.
    fn tidy(&mut self, key: Key) {
        let mut next = Some(key).filter(|&key| key != Key::NONE);
        while let Some(key) = next {
            match self.keys.get_mut(&key).map(|gate| gate.idle_at(self.limits.patience())) {
                None | Some(Time::NEVER) => {}
                Some(at) if at <= self.now => drop(self.keys.remove(&key)),
                Some(at) => drop(self.idle.insert((at, key))),
            }
            let is_due = self.idle.first().is_some_and(|&(at, _)| at <= self.now);
            next = is_due.then(|| self.idle.pop_first()).flatten().map(|(_, key)| key);
        }
    }

    /// Until when throttling lets nothing of `key` start.
    pub(crate) fn paused_until(&self, key: Key) -> Time {
        self.keys.get(&key).unwrap_or(&self.gate).paused_until()
    }

    /// Takes in what a run did at `then`, before it was resumed.
    pub(crate) fn recall(&mut self, then: Time, charge: &Charge) {
        self.now = self.now.max(then);
        self.each_gate(charge.key, |gate| gate.recall(then, charge));
        let end = then.after(charge.pause);
        match self.key_gate(charge.key) {
            Some(gate) => gate.pause_until(end),
            None => self.gate.pause_until(end),
        }
        self.tidy(charge.key);
    }

    /// How many attempts may run at once, as things are.
    pub(crate) fn size(&self) -> Option<usize> {
        self.gate.size()
    }

    /// Whether nothing is taken or waited for, and how many keys it remembers.
    #[cfg(test)]
    pub(crate) fn rest(&mut self) -> (bool, usize) {
        let remembered = self.keys.len();
        let mut gates = self.keys.values_mut().chain([&mut self.gate]);
        (gates.all(|gate| gate.idle_at(Duration::ZERO) != Time::NEVER), remembered)
    }
}

/// The pools that one node needs, and the position of each among its workflow's. Each method adds to
/// `woken` the tickets that should ask again.
pub(crate) struct Admission<'a, 'b>(pub(crate) &'a mut [&'b mut PoolState], pub(crate) &'a [usize]);

impl Admission<'_, '_> {
    /// The pools agree on the time, which never goes back.
    fn clock(&mut self, now: Time) -> Time {
        let now = self.0.iter().fold(now, |now, pool| now.max(pool.now));
        self.0.iter_mut().for_each(|pool| pool.now = now);
        now
    }

    fn each_gate(&mut self, key: Key, mut work: impl FnMut(&mut Gate)) {
        for pool in &mut *self.0 {
            pool.each_gate(key, &mut work);
            pool.tidy(key);
        }
    }

    fn too_big(&self, Request { ticket, costs, .. }: &Request<'_>) -> Option<UnitRate> {
        let limits = self.0.iter().flat_map(|pool| {
            pool.limits
                .per_key
                .as_deref()
                .filter(|_| ticket.key != Key::NONE)
                .into_iter()
                .chain([&pool.limits])
        });
        let mut rates = limits.flat_map(|limits| &limits.rates);
        rates.find(|rate| exceeds(costs.of(&rate.unit), rate.limit)).cloned()
    }

    pub(crate) fn request(
        mut self,
        now: Time,
        request: Request<'_>,
        woken: &mut Vec<Ticket>,
    ) -> Answer {
        let (now, ticket, key) = (self.clock(now), request.ticket, request.ticket.key);
        if let Some(rate) = self.too_big(&request) {
            return Answer::TooBig(rate);
        }
        let need = Need { slots: 1, starts: request.is_start.into(), costs: request.costs.clone() };
        // Keys come first, so that a busy key takes no place in the line of a whole pool.
        let mut pools = self.0.iter_mut().enumerate();
        let at_key = pools.find_map(|(at, pool)| {
            Some((at, true, pool.key_gate(key)?.shortage(now, ticket, &need)?))
        });
        let blocked = at_key.or_else(|| {
            let mut pools = self.0.iter_mut().enumerate();
            pools.find_map(|(at, pool)| Some((at, false, pool.gate.shortage(now, ticket, &need)?)))
        });
        let Some((blocker, by_key, shortage)) = blocked else {
            self.each_gate(key, |gate| {
                gate.leave(ticket);
                gate.take(now, &need);
                gate.wake(now, woken);
            });
            return Answer::Granted(now);
        };
        let until = shortage.until.unwrap_or(Time::NEVER);
        let blocking = &self.0[blocker];
        let gate = blocking.keys.get(&key).filter(|_| by_key).unwrap_or(&blocking.gate);
        let limit = gate.scarcest(now, ticket, &need, shortage);
        let mut stand = |gate: &mut Gate, waits_here: bool| {
            if waits_here {
                gate.enter(ticket, &need, until);
            } else if gate.leave(ticket) {
                gate.wake(now, woken);
            }
        };
        for (at, pool) in self.0.iter_mut().enumerate() {
            stand(&mut pool.gate, !by_key && (at == blocker || request.insists));
            if let Some(gate) = pool.key_gate(key) {
                stand(gate, (by_key && at == blocker) || request.insists);
            }
            pool.tidy(key);
        }
        Answer::Wait { pool: self.1[blocker], limit, until }
    }

    /// Takes a request out of all lines.
    pub(crate) fn withdraw(mut self, now: Time, ticket: Ticket, woken: &mut Vec<Ticket>) {
        let now = self.clock(now);
        self.each_gate(ticket.key, |gate| {
            if gate.leave(ticket) {
                gate.wake(now, woken);
            }
        });
    }

    /// Learns from the end of an attempt, if it is that, and frees its slots, if it holds them. Gives
    /// whether throttling has gone on for too long.
    pub(crate) fn release(
        mut self,
        now: Time,
        slots: Option<Key>,
        ending: Option<Ending<'_>>,
        woken: &mut Vec<Ticket>,
    ) -> bool {
        let (now, mut gives_up) = (self.clock(now), false);
        if let Some(Ending { key, started_at, throttled: Some(wait), .. }) = ending {
            for pool in &mut *self.0 {
                let patience = pool.limits.patience();
                gives_up |= match pool.key_gate(key) {
                    Some(gate) => gate.throttled(now, started_at, wait, patience),
                    None => pool.gate.throttled(now, started_at, wait, patience),
                };
            }
        }
        let key = slots.or(ending.as_ref().map(|ending| ending.key)).unwrap_or_default();
        self.each_gate(key, |gate| {
            if let Some(Ending { started_at, estimate, spent, succeeded, .. }) = ending {
                gate.settle(now, started_at, estimate, spent);
                if succeeded {
                    gate.succeeded(now, started_at);
                }
            }
            if slots.is_some() {
                gate.free_slot();
            }
            gate.wake(now, woken);
        });
        gives_up
    }
}
