//! Chooses a worker for each job: lists, labels, pings, bans and backoff.
//!
//! Pure, like the engine: the time is an argument, and the whole state is plain data that
//! passes from one Temporal history to the next.

mod ban;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::ban::{Ban, Distance};
use super::names::{Card, WorkerId};
use crate::config::client::ClientConfig;
use crate::model::policy::doubled;

/// The least time between two refreshes, or two pings of one worker, that trouble has asked for.
const RECHECK: Duration = Duration::from_secs(1);

/// The part of the client's configuration that routing reads.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Rules {
    pub(super) allowed: Option<Vec<String>>,
    pub(super) blocked: Vec<String>,
    pub(super) label: Option<String>,
    pub(super) update_period: Duration,
    pub(super) max_retries: Option<u32>,
    pub(super) min_backoff: Duration,
    pub(super) max_backoff: Duration,
    pub(super) ban_timeout: Duration,
    pub(super) max_pinged: usize,
}

impl Rules {
    /// Why the lists or the label rule this worker out. Nothing overrides these.
    pub(super) fn excludes(&self, card: &Card) -> Option<String> {
        if self.blocked.contains(&card.name) {
            return Some("it is in `blocked_servers`".into());
        }
        if self.allowed.as_ref().is_some_and(|allowed| !allowed.contains(&card.name)) {
            return Some("it is not in `allowed_servers`".into());
        }
        let missing = self.label.as_ref().filter(|label| !card.labels.contains(label));
        missing.map(|label| format!("it lacks the label `{label}`"))
    }

    /// The wait before a job that was lost `losses` times goes out again; `None` to give up.
    pub(super) fn redelivery_wait(&self, losses: u32) -> Option<Duration> {
        if self.max_retries.is_some_and(|max| losses > max) {
            return None;
        }
        let wait = losses.checked_sub(2).map(|times| doubled(self.min_backoff, times));
        Some(wait.unwrap_or_default().min(self.max_backoff))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Peer {
    card: Card,
    distance: Distance,
    ban: Ban,
    /// Jobs of this run that it holds.
    load: u32,
    /// Jobs that it was ever given, so that ties go to the one that had fewer.
    given: u64,
    /// In the server's latest list.
    listed: bool,
    draining: bool,
    /// The ops that it cannot run, and why.
    unfit: BTreeMap<u32, String>,
    pinging: bool,
    pinged_at: Option<Duration>,
    /// When a ping is due.
    ping_at: Option<Duration>,
    failed_pings: u32,
}

impl Peer {
    fn new(card: Card) -> Self {
        Self {
            card,
            distance: Distance::Unknown,
            ban: Ban::default(),
            load: 0,
            given: 0,
            listed: true,
            draining: false,
            unfit: BTreeMap::new(),
            pinging: false,
            pinged_at: None,
            ping_at: None,
            failed_pings: 0,
        }
    }

    fn absence(&self) -> Option<&'static str> {
        if self.draining {
            Some("it is shutting down")
        } else if !self.listed {
            Some("it has left")
        } else if self.distance == Distance::Infinite {
            Some("it does not answer pings")
        } else if self.distance == Distance::Unknown && self.pinging {
            Some("it has not answered its first ping yet")
        } else {
            None
        }
    }
}

/// The answer to "who takes this job?".
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Choice {
    Worker(WorkerId),
    /// Some could, once they have room.
    Busy,
    Nobody,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Router {
    rules: Rules,
    peers: BTreeMap<WorkerId, Peer>,
    /// The most workers to use.
    limit: Option<usize>,
    refreshed_at: Duration,
    refreshing: bool,
    /// Since the last refresh, a job has found nobody, or a worker has gone and may have a successor.
    wanting: bool,
}

impl Rules {
    pub(super) fn of(config: &ClientConfig) -> Rules {
        Rules {
            allowed: config.allowed_servers.clone(),
            blocked: config.blocked_servers.clone(),
            label: config.required_label.clone(),
            update_period: config.update_period,
            max_retries: config.max_retries,
            min_backoff: config.min_backoff,
            max_backoff: config.max_backoff,
            ban_timeout: config.ban_timeout,
            max_pinged: config.max_pinged,
        }
    }
}

impl Router {
    pub(super) fn new(rules: Rules) -> Self {
        Self {
            rules,
            peers: BTreeMap::new(),
            limit: None,
            refreshed_at: Duration::ZERO,
            refreshing: false,
            wanting: false,
        }
    }

    pub(super) fn rules(&self) -> &Rules {
        &self.rules
    }

    pub(super) fn set_limit(&mut self, workers: Option<usize>) {
        // More are asked for because more have come, so the list is out of date.
        self.wanting |= self.limit.is_some() && workers > self.limit;
        self.limit = workers;
    }

    /// Chooses a worker for a job of `op`, which then holds it until [`Self::release`].
    ///
    /// A free slot comes first, on the worker where round trip times load is least: near workers
    /// get more, and far ones are still used. Without a free slot, a worker may hold up to `depth`
    /// jobs for each slot.
    pub(super) fn choose(&mut self, op: u32, depth: u32, now: Duration) -> Choice {
        let group = self.group(Some(op), now);
        if group.is_empty() {
            self.wanting = true;
            return Choice::Nobody;
        }
        let typical = self.typical_distance();
        let free = group.iter().filter(|peer| peer.load < peer.card.slots).min_by_key(|peer| {
            (round_trip(peer, typical).saturating_mul(peer.load + 1), peer.given)
        });
        let queued = || {
            let roomy = group.iter().filter(|peer| peer.load < peer.card.slots * depth);
            roomy.min_by_key(|peer| (peer.load / peer.card.slots, peer.given))
        };
        let Some(id) = free.or_else(queued).map(|peer| peer.card.id()) else {
            return Choice::Busy;
        };
        self.with(&id, |peer| (peer.load, peer.given) = (peer.load + 1, peer.given + 1));
        Choice::Worker(id)
    }

    /// Those of the workers in use, for whatever op.
    pub(super) fn free_slots(&self, now: Duration) -> usize {
        self.group(None, now)
            .iter()
            .map(|peer| peer.card.slots.saturating_sub(peer.load) as usize)
            .sum()
    }

    /// How many live and eligible workers can run `op`; with `None`, how many there are.
    pub(super) fn capacity(&self, op: Option<u32>) -> usize {
        self.present().filter(|peer| op.is_none_or(|op| !peer.unfit.contains_key(&op))).count()
    }

    /// The workers in use for `op`: the nearest that are not banned, else the banned one whose
    /// ban ends first.
    fn group(&self, op: Option<u32>, now: Duration) -> Vec<&Peer> {
        let fits = |peer: &&Peer| op.is_none_or(|op| !peer.unfit.contains_key(&op));
        let (banned, mut group): (Vec<_>, Vec<_>) =
            self.present().filter(fits).partition(|peer| peer.ban.holds(now));
        if group.is_empty() {
            group.extend(banned.into_iter().min_by_key(|peer| peer.ban.until));
        }
        if let Some(limit) = self.limit {
            // Busy workers keep their place, or a change of distances would exceed the limit.
            let typical = self.typical_distance();
            group.sort_by_key(|peer| (peer.load == 0, round_trip(peer, typical)));
            group.truncate(limit);
        }
        group
    }

    fn present(&self) -> impl Iterator<Item = &Peer> {
        let admitted = |peer: &&Peer| self.rules.excludes(&peer.card).is_none();
        self.peers.values().filter(|peer| peer.absence().is_none()).filter(admitted)
    }

    /// The mean of the known round trips, which stands in for those not sampled yet.
    fn typical_distance(&self) -> Duration {
        let (mut sum, mut count) = (Duration::ZERO, 0);
        for peer in self.peers.values() {
            if let Distance::Finite(distance) = peer.distance {
                (sum, count) = (sum.saturating_add(distance), count + 1);
            }
        }
        sum.checked_div(count).unwrap_or_default()
    }

    fn with<T>(&mut self, id: &WorkerId, change: impl FnOnce(&mut Peer) -> T) -> Option<T> {
        self.peers.get_mut(id).map(change)
    }

    pub(super) fn release(&mut self, id: &WorkerId) {
        self.with(id, |peer| peer.load = peer.load.saturating_sub(1));
    }

    /// The worker answered a request, which ends its ban and starts the next from the shortest.
    pub(super) fn answered(&mut self, id: &WorkerId) {
        self.with(id, |peer| peer.ban = Ban::default());
    }

    /// The worker failed to answer. Gives the length of its new ban, if one begins.
    pub(super) fn silent(&mut self, id: &WorkerId, now: Duration) -> Option<Duration> {
        let base = self.rules.ban_timeout;
        self.wanting = true;
        self.with(id, |peer| {
            // A ping tells a dead worker from one that should get another chance after its ban.
            peer.ping_at.get_or_insert(now);
            peer.ban.fail(base, now)
        })?
    }

    pub(super) fn draining(&mut self, id: &WorkerId) {
        self.wanting |= self.with(id, |peer| mem::replace(&mut peer.draining, true)) == Some(false);
    }

    pub(super) fn unfit(&mut self, id: &WorkerId, op: u32, why: String) {
        self.with(id, |peer| peer.unfit.insert(op, why));
    }

    /// Each known worker that cannot take a job of `op`, with the reason.
    pub(super) fn obstacles(&self, op: u32) -> Vec<(WorkerId, String)> {
        let why = |peer: &Peer| {
            let fixed = self.rules.excludes(&peer.card).or_else(|| peer.unfit.get(&op).cloned());
            fixed.or_else(|| peer.absence().map(str::to_owned))
        };
        self.peers.iter().filter_map(|(id, peer)| Some((id.clone(), why(peer)?))).collect()
    }

    /// Whether to ask the server for its list now. The answer goes to [`Self::refreshed`].
    pub(super) fn poll_refresh(&mut self, now: Duration) -> bool {
        let due = self.refresh_at().is_some_and(|at| at <= now);
        self.refreshing |= due;
        due
    }

    fn refresh_at(&self) -> Option<Duration> {
        let period = self.rules.update_period;
        let period = if self.wanting { period.min(RECHECK) } else { period };
        (!self.refreshing).then(|| self.refreshed_at.saturating_add(period))
    }

    /// Takes the server's list, or `None` if it gave none, and picks the workers to ping: those
    /// whose last ping is oldest.
    pub(super) fn refreshed(&mut self, cards: Option<Vec<Card>>, now: Duration) {
        (self.refreshing, self.wanting, self.refreshed_at) = (false, false, now);
        let Some(cards) = cards else { return };
        self.listed(cards);
        let worth = |peer: &&mut Peer| {
            peer.listed && !peer.draining && self.rules.excludes(&peer.card).is_none()
        };
        let mut sample: Vec<_> = self.peers.values_mut().filter(worth).collect();
        sample.sort_by_key(|peer| peer.pinged_at);
        for peer in sample.into_iter().take(self.rules.max_pinged) {
            peer.ping_at = Some(now);
        }
    }

    /// These are all the workers that there are.
    pub(super) fn listed(&mut self, cards: Vec<Card>) {
        self.peers.values_mut().for_each(|peer| peer.listed = false);
        for card in cards {
            self.peers.entry(card.id()).or_insert_with(|| Peer::new(card)).listed = true;
        }
        self.peers.retain(|_, peer| peer.listed || peer.load > 0);
    }

    /// A worker to ping now. The outcome goes to [`Self::pinged`].
    pub(super) fn poll_ping(&mut self, now: Duration) -> Option<WorkerId> {
        let due = |peer: &&mut Peer| !peer.pinging && peer.ping_at.is_some_and(|at| at <= now);
        let id = self.peers.values_mut().find(due)?.card.id();
        self.ping_sent(&id);
        Some(id)
    }

    pub(super) fn ping_sent(&mut self, id: &WorkerId) {
        self.with(id, |peer| (peer.pinging, peer.ping_at) = (true, None));
    }

    pub(super) fn pinged(&mut self, id: &WorkerId, sample: Option<Duration>, now: Duration) {
        let period = self.rules.update_period;
        self.with(id, |peer| {
            peer.distance = peer.distance.after(sample);
            (peer.pinging, peer.pinged_at) = (false, Some(now));
            // One missed ping should not idle a worker until the next refresh.
            let pause = doubled(RECHECK, peer.failed_pings).min(period);
            peer.ping_at = sample.is_none().then(|| now.saturating_add(pause));
            peer.failed_pings = if sample.is_none() { peer.failed_pings + 1 } else { 0 };
        });
    }

    /// Forgets the questions that are under way, for their answers will not come.
    pub(super) fn abandon_questions(&mut self, now: Duration) {
        self.refreshing = false;
        for peer in self.peers.values_mut().filter(|peer| peer.pinging) {
            (peer.pinging, peer.ping_at) = (false, Some(now));
        }
    }

    /// The next time at which a refresh or a ping is due, or a ban ends.
    pub(super) fn next_deadline(&self, now: Duration) -> Option<Duration> {
        let pings =
            self.peers.values().filter(|peer| !peer.pinging).filter_map(|peer| peer.ping_at);
        let bans = self.peers.values().map(|peer| peer.ban.until).filter(|&until| until > now);
        pings.chain(bans).chain(self.refresh_at()).min()
    }
}

/// Never zero, so that load counts between workers that are all very near.
fn round_trip(peer: &Peer, typical: Duration) -> Duration {
    let distance = if let Distance::Finite(distance) = peer.distance { distance } else { typical };
    distance.max(Duration::from_millis(1))
}
