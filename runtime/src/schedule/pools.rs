//! Pools and rate limits, shared by the runs of one workflow.
//!
//! A claim names several pools and is granted a slot of all of them at once, or waits holding none.
//! Claims are served oldest first. A younger claim may pass one that is held up by another pool,
//! but only [`PATIENCE`] times: from then on a slot of each pool is kept back for the older one.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::data::event::Wait;
use crate::data::policy::PoolLimits;
use crate::data::time::Time;

/// How often a waiting claim may be passed.
pub(super) const PATIENCE: u32 = 8;

/// Names a run among those that share the pools.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct RunKey(u64);

/// A claim's place in line.
type Ticket = u64;

#[derive(Debug, Default)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Pools {
    pools: Vec<Pool>,
    /// The pools that have a rate.
    rated: Vec<usize>,
    claims: BTreeMap<Ticket, Claim>,
    runs: BTreeMap<RunKey, Account>,
    /// Runs that were granted something.
    woken: BTreeSet<RunKey>,
    issued: u64,
    /// The latest time seen. Runs read their clocks before they take turns here.
    now: Time,
}

#[derive(Debug, Default)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
struct Pool {
    limits: PoolLimits,
    /// Slots that are granted or in use.
    taken: usize,
    /// Grants that have not started yet. They count against the rate.
    promised: usize,
    /// The starts within the rate's window, oldest first.
    starts: VecDeque<Time>,
    waiting: BTreeSet<Ticket>,
    /// Those of `waiting` that may not be passed any more.
    overdue: BTreeSet<Ticket>,
}

#[derive(Debug)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
struct Claim {
    run: RunKey,
    lane: usize,
    pools: Vec<usize>,
    passed: u32,
}

/// What one run has of the pools, so that all of it can be taken back.
#[derive(Debug, Default)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
struct Account {
    waiting: usize,
    grants: VecDeque<usize>,
    /// Per pool: slots taken, and how many of those are only promised.
    held: BTreeMap<usize, (usize, usize)>,
}

impl Pool {
    fn free_slots(&self) -> usize {
        self.limits.size.map_or(usize::MAX, |size| size.saturating_sub(self.taken))
    }

    fn free_starts(&self) -> usize {
        let used = self.starts.len() + self.promised;
        self.limits.rate.map_or(usize::MAX, |rate| rate.starts.saturating_sub(used))
    }

    /// What stands in the way of `ticket`.
    fn obstacle(&self, ticket: Ticket) -> Option<Wait> {
        let kept_back = self.overdue.range(..ticket).count();
        if self.free_slots() <= kept_back {
            Some(Wait::Pool)
        } else {
            (self.free_starts() <= kept_back).then_some(Wait::RateLimit)
        }
    }

    /// When the oldest start leaves the window.
    fn next_expiry(&self) -> Time {
        let oldest = self.limits.rate.zip(self.starts.front());
        oldest.map_or(Time::NEVER, |(rate, start)| start.after(rate.per))
    }
}

impl Pools {
    pub(crate) fn new(limits: impl IntoIterator<Item = PoolLimits>) -> Pools {
        let pools: Vec<Pool> =
            limits.into_iter().map(|limits| Pool { limits, ..Pool::default() }).collect();
        let rated = (0..pools.len()).filter(|&pool| pools[pool].limits.rate.is_some()).collect();
        Pools { pools, rated, ..Pools::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pools.is_empty()
    }

    /// Admits a run.
    pub(crate) fn join(&mut self) -> RunKey {
        self.issued += 1;
        RunKey(self.issued)
    }

    /// Takes back all that a run holds or waits for. It may be called more than once.
    pub(crate) fn leave(&mut self, run: RunKey) {
        let Some(account) = self.runs.remove(&run) else { return };
        self.woken.remove(&run);
        let mut freed: BTreeSet<usize> = account.held.keys().copied().collect();
        if account.waiting > 0 {
            let tickets: Vec<Ticket> = self
                .claims
                .iter()
                .filter(|(_, claim)| claim.run == run)
                .map(|(&ticket, _)| ticket)
                .collect();
            freed.extend(
                tickets
                    .into_iter()
                    .filter_map(|ticket| self.remove(ticket))
                    .flat_map(|claim| claim.pools),
            );
        }
        for (pool, (taken, promised)) in account.held {
            self.pools[pool].taken -= taken;
            self.pools[pool].promised -= promised;
        }
        self.offer(&Vec::from_iter(freed));
    }

    /// A run that has been granted slots since it last looked. Its scheduler needs a `tick`.
    pub(crate) fn take_woken(&mut self) -> Option<RunKey> {
        self.woken.pop_first()
    }

    /// Lets starts leave the windows of the rate limits.
    pub(super) fn tick(&mut self, now: Time) {
        self.now = self.now.max(now);
        for at in 0..self.rated.len() {
            let index = self.rated[at];
            let pool = &mut self.pools[index];
            let before = pool.starts.len();
            while pool.next_expiry() <= self.now && pool.starts.pop_front().is_some() {}
            if pool.starts.len() < before {
                self.offer(&[index]);
            }
        }
    }

    /// When a rate limit may next let one of the claims through, if `run` has any.
    pub(super) fn next_deadline(&self, run: RunKey) -> Time {
        if self.rated.is_empty() || self.runs.get(&run).is_none_or(|account| account.waiting == 0) {
            return Time::NEVER;
        }
        let awaited = self
            .rated
            .iter()
            .map(|&pool| &self.pools[pool])
            .filter(|pool| !pool.waiting.is_empty());
        awaited.map(Pool::next_expiry).min().unwrap_or(Time::NEVER)
    }

    /// Asks for a slot of each of `pools`. The grant comes through [`Pools::take_grant`]: at once,
    /// unless this says what it has to wait for.
    pub(super) fn claim(
        &mut self,
        now: Time,
        run: RunKey,
        lane: usize,
        pools: &[usize],
    ) -> Option<Wait> {
        self.tick(now);
        self.issued += 1;
        let ticket = self.issued;
        let obstacle = self.obstacle(ticket, pools);
        if obstacle.is_none() {
            self.grant(ticket, run, lane, pools);
        } else {
            for &pool in pools {
                self.pools[pool].waiting.insert(ticket);
            }
            self.claims.insert(ticket, Claim { run, lane, pools: pools.to_vec(), passed: 0 });
            self.runs.entry(run).or_default().waiting += 1;
        }
        obstacle
    }

    /// The next lane of `run` whose claim was granted. Follow with `start` or `decline`.
    pub(super) fn take_grant(&mut self, run: RunKey) -> Option<usize> {
        self.woken.remove(&run);
        self.runs.get_mut(&run)?.grants.pop_front()
    }

    /// Uses a grant. The slots stay taken until `release`.
    pub(super) fn start(&mut self, now: Time, run: RunKey, pools: &[usize]) {
        self.now = self.now.max(now);
        self.give_back(run, pools, 0, 1);
        for &index in pools {
            let pool = &mut self.pools[index];
            if pool.limits.rate.is_none() {
                continue;
            }
            pool.starts.push_back(self.now);
            // Whoever waited while the window was empty had no time to wake up at, and has one now.
            if pool.starts.len() == 1 {
                self.woken.extend(pool.waiting.iter().map(|ticket| self.claims[ticket].run));
            }
        }
    }

    /// Returns a grant unused.
    pub(super) fn decline(&mut self, now: Time, run: RunKey, pools: &[usize]) {
        self.give_back(run, pools, 1, 1);
        self.tick(now);
        self.offer(pools);
    }

    /// Frees the slots of an attempt.
    pub(super) fn release(&mut self, now: Time, run: RunKey, pools: &[usize]) {
        self.give_back(run, pools, 1, 0);
        self.tick(now);
        self.offer(pools);
    }

    fn give_back(&mut self, run: RunKey, pools: &[usize], taken: usize, promised: usize) {
        // A run that has left has given back everything already.
        let Some(account) = self.runs.get_mut(&run) else { return };
        for &pool in pools {
            if let Some(held) = account.held.get_mut(&pool) {
                *held = (held.0 - taken, held.1 - promised);
                self.pools[pool].taken -= taken;
                self.pools[pool].promised -= promised;
            }
        }
    }

    fn obstacle(&self, ticket: Ticket, pools: &[usize]) -> Option<Wait> {
        pools.iter().find_map(|&pool| self.pools[pool].obstacle(ticket))
    }

    /// Grants what can be granted now that `freed` have room, oldest claim first.
    fn offer(&mut self, freed: &[usize]) {
        let mut from = 0;
        loop {
            let with_room = freed
                .iter()
                .map(|&pool| &self.pools[pool])
                .filter(|pool| pool.free_slots() > 0 && pool.free_starts() > 0);
            let oldest = with_room.filter_map(|pool| pool.waiting.range(from..).next()).min();
            let Some(&ticket) = oldest else { return };
            from = ticket + 1;
            if self.obstacle(ticket, &self.claims[&ticket].pools).is_none()
                && let Some(claim) = self.remove(ticket)
            {
                self.grant(ticket, claim.run, claim.lane, &claim.pools);
            }
        }
    }

    fn remove(&mut self, ticket: Ticket) -> Option<Claim> {
        let claim = self.claims.remove(&ticket)?;
        for &pool in &claim.pools {
            self.pools[pool].waiting.remove(&ticket);
            self.pools[pool].overdue.remove(&ticket);
        }
        if let Some(account) = self.runs.get_mut(&claim.run) {
            account.waiting -= 1;
        }
        Some(claim)
    }

    fn grant(&mut self, ticket: Ticket, run: RunKey, lane: usize, pools: &[usize]) {
        let account = self.runs.entry(run).or_default();
        account.grants.push_back(lane);
        self.woken.insert(run);
        let mut passed = BTreeSet::<Ticket>::new();
        for &index in pools {
            let held = account.held.entry(index).or_default();
            *held = (held.0 + 1, held.1 + 1);
            let pool = &mut self.pools[index];
            pool.taken += 1;
            pool.promised += 1;
            passed.extend(pool.waiting.range(..ticket));
        }
        for ticket in passed {
            let Some(claim) = self.claims.get_mut(&ticket) else { continue };
            claim.passed = claim.passed.saturating_add(1);
            if claim.passed == PATIENCE {
                for &pool in &claim.pools {
                    self.pools[pool].overdue.insert(ticket);
                }
            }
        }
    }

    /// Nothing is taken, promised or waited for.
    #[cfg(test)]
    pub(super) fn is_whole(&self) -> bool {
        self.claims.is_empty()
            && self.pools.iter().all(|pool| pool.taken == 0 && pool.promised == 0)
    }
}
