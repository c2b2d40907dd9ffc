//! Pools and rate limits, shared by the runs of one workflow.
//!
//! A claim names several pools and is granted a slot of all of them at once, or waits holding none.
//! Claims are served oldest first. A younger claim may pass one that is held up by another pool,
//! but only [`PATIENCE`] times: from then on a slot of each pool is kept back for the older one.
//!
//! Claims for the same pools cannot pass each other, so they form a line, and the pools know only
//! its head. That, and one run alone keeping the time of each rate, makes the cost of a start
//! independent of how many runs wait.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::model::event::Wait;
use crate::model::policy::PoolLimits;
use crate::model::time::Time;

/// How often a waiting claim may be passed.
pub(super) const PATIENCE: u32 = 8;

/// Names a run among those that share the pools.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct RunKey(u64);

/// A claim's place in line.
type Ticket = u64;

/// A lane that has its slots, and the last thing that it had to wait for, if any.
type Grant = (usize, Option<Wait>);

#[derive(Debug, Default)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Pools {
    pools: Vec<Pool>,
    /// The pools that have a rate.
    rated: Vec<usize>,
    claims: BTreeMap<Ticket, Claim>,
    runs: BTreeMap<RunKey, Account>,
    /// Runs that were granted something, or now keep the time of a rate.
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
    /// The heads of the lines that need this pool.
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
    /// The rest of the line, if this is its head.
    followers: BTreeSet<Ticket>,
}

/// What one run has of the pools, so that all of it can be taken back.
#[derive(Debug, Default)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
struct Account {
    waiting: BTreeSet<Ticket>,
    grants: VecDeque<Grant>,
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

    fn admits(&self, ticket: Ticket) -> bool {
        self.free_slots().min(self.free_starts()) > self.overdue.range(..ticket).count()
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
        if !self.is_empty() {
            self.runs.insert(RunKey(self.issued), Account::default());
        }
        RunKey(self.issued)
    }

    /// Takes back all that a run holds or waits for. It is granted nothing afterwards.
    pub(crate) fn leave(&mut self, run: RunKey) {
        let Some(account) = self.runs.remove(&run) else { return };
        let mut freed: BTreeSet<usize> = account.held.keys().copied().collect();
        for &ticket in account.waiting.iter().rev() {
            freed.extend(self.remove(ticket).into_iter().flat_map(|claim| claim.pools));
        }
        self.woken.remove(&run);
        for (pool, (taken, promised)) in account.held {
            self.pools[pool].taken -= taken;
            self.pools[pool].promised -= promised;
        }
        self.offer(&Vec::from_iter(freed), Wait::Pool);
    }

    /// A run for which something has changed since it last looked. Its scheduler needs a `tick`.
    pub(crate) fn take_woken(&mut self) -> Option<RunKey> {
        self.woken.pop_first()
    }

    /// Lets starts leave the windows of the rate limits.
    pub(super) fn tick(&mut self, now: Time) {
        self.now = self.now.max(now);
        for at in 0..self.rated.len() {
            let index = self.rated[at];
            let pool = &mut self.pools[index];
            let (before, was_spent) = (pool.starts.len(), pool.free_starts() <= pool.overdue.len());
            while pool.next_expiry() <= self.now && pool.starts.pop_front().is_some() {}
            if pool.starts.len() < before {
                self.offer(&[index], if was_spent { Wait::RateLimit } else { Wait::Pool });
            }
        }
    }

    /// When the next of the rates whose time `run` keeps may let a claim through.
    pub(super) fn next_deadline(&self, run: RunKey) -> Time {
        let own = self.rated.iter().filter(|&&pool| self.timekeeper(pool) == Some(run));
        own.map(|&pool| self.pools[pool].next_expiry()).min().unwrap_or(Time::NEVER)
    }

    /// The run that has waited longest for a pool with a rate.
    fn timekeeper(&self, pool: usize) -> Option<RunKey> {
        let pool = &self.pools[pool];
        pool.limits.rate.and(pool.waiting.first()).map(|ticket| self.claims[ticket].run)
    }

    /// The head of the line for exactly these pools.
    fn head_of(&mut self, pools: &[usize]) -> Option<&mut Claim> {
        let mut heads = self.pools[*pools.first()?].waiting.iter();
        let head = heads.find(|ticket| self.claims[ticket].pools == pools)?;
        self.claims.get_mut(head)
    }

    /// Asks for a slot of each of `pools`. The grant comes through [`Pools::take_grant`].
    pub(super) fn claim(&mut self, now: Time, run: RunKey, lane: usize, pools: &[usize]) {
        self.tick(now);
        self.issued += 1;
        let ticket = self.issued;
        if self.admit(ticket, pools) {
            return self.grant(ticket, run, (lane, None), pools);
        }
        let Some(account) = self.runs.get_mut(&run) else { return };
        account.waiting.insert(ticket);
        match self.head_of(pools) {
            Some(head) => _ = head.followers.insert(ticket),
            None => pools.iter().for_each(|&pool| _ = self.pools[pool].waiting.insert(ticket)),
        }
        let followers = BTreeSet::new();
        self.claims
            .insert(ticket, Claim { run, lane, pools: pools.to_vec(), passed: 0, followers });
    }

    /// The next lane of `run` whose claim was granted. Follow with `start` or `decline`.
    pub(super) fn take_grant(&mut self, run: RunKey) -> Option<Grant> {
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
                self.woken.extend(self.timekeeper(index));
            }
        }
    }

    /// Returns a grant unused.
    pub(super) fn decline(&mut self, now: Time, run: RunKey, pools: &[usize]) {
        self.give_back(run, pools, 1, 1);
        self.tick(now);
        self.offer(pools, Wait::Pool);
    }

    /// Frees the slots of an attempt.
    pub(super) fn release(&mut self, now: Time, run: RunKey, pools: &[usize]) {
        self.give_back(run, pools, 1, 0);
        self.tick(now);
        self.offer(pools, Wait::Pool);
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

    fn admit(&self, ticket: Ticket, pools: &[usize]) -> bool {
        pools.iter().all(|&pool| self.pools[pool].admits(ticket))
    }

    /// Grants what can be granted now that `freed` have room, oldest claim first.
    fn offer(&mut self, freed: &[usize], awaited: Wait) {
        let mut from = 0;
        loop {
            let with_room = freed
                .iter()
                .map(|&pool| &self.pools[pool])
                .filter(|pool| pool.free_slots() > 0 && pool.free_starts() > 0);
            let oldest = with_room.filter_map(|pool| pool.waiting.range(from..).next()).min();
            let Some(&ticket) = oldest else { return };
            from = ticket + 1;
            if self.admit(ticket, &self.claims[&ticket].pools)
                && let Some(claim) = self.remove(ticket)
            {
                self.grant(ticket, claim.run, (claim.lane, Some(awaited)), &claim.pools);
            }
        }
    }

    fn remove(&mut self, ticket: Ticket) -> Option<Claim> {
        let pools = self.claims.get(&ticket)?.pools.clone();
        let was_follower = self.head_of(&pools).is_some_and(|head| head.followers.remove(&ticket));
        let mut claim = self.claims.remove(&ticket)?;
        if let Some(account) = self.runs.get_mut(&claim.run) {
            account.waiting.remove(&ticket);
        }
        if was_follower {
            return Some(claim);
        }
        let next = claim.followers.pop_first();
        if let Some(head) = next.and_then(|next| self.claims.get_mut(&next)) {
            head.followers = std::mem::take(&mut claim.followers);
        }
        for pool in pools {
            self.pools[pool].waiting.remove(&ticket);
            self.pools[pool].overdue.remove(&ticket);
            self.pools[pool].waiting.extend(next);
            self.woken.extend(self.timekeeper(pool));
        }
        Some(claim)
    }

    fn grant(&mut self, ticket: Ticket, run: RunKey, grant: Grant, pools: &[usize]) {
        let Some(account) = self.runs.get_mut(&run) else { return };
        account.grants.push_back(grant);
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
