//! Who starts next: the queues of ready nodes, and their way to worker and pool slots.
//!
//! A ready node has one entry, also a fan-out with a million items. The entry waits in the queue
//! of its class for a worker. If it needs pools, it then moves to its lane, which claims a slot of
//! each. A lane with entries always has a claim or a grant, or an entry in the class's queue that
//! will bring it up again.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::nodes::{Phase, Traits};
use super::pools::PATIENCE;
use super::{Limits, Pools, Scheduler, Task};
use crate::model::event::Wait;
use crate::model::name::NodeIndex;
use crate::model::time::Time;
use crate::model::topology::{Class, Topology};

/// The rank of retries and of a fan-out's later items. They take turns behind the nodes that have
/// not started yet, so that neither a long list nor a flaky op can starve those.
pub(super) const AGAIN: u64 = 0;

/// The greater entry starts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
struct Entry {
    rank: u64,
    turn: Reverse<u64>,
    node: NodeIndex,
}

impl Entry {
    fn unranked((turn, node): (u64, NodeIndex)) -> Entry {
        Entry { rank: AGAIN, turn: Reverse(turn), node }
    }
}

#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
enum Queue {
    /// Cheaper, and as good where every entry starts at once anyway. Each has its turn, and no rank.
    InOrder(VecDeque<(u64, NodeIndex)>),
    Ranked(BinaryHeap<Entry>),
}

impl Queue {
    #[inline(always)]
    fn push(&mut self, entry: Entry) {
        match self {
            Queue::InOrder(queue) => queue.push_back((entry.turn.0, entry.node)),
            Queue::Ranked(heap) => heap.push(entry),
        }
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Entry> {
        match self {
            Queue::InOrder(queue) => queue.pop_front().map(Entry::unranked),
            Queue::Ranked(heap) => heap.pop(),
        }
    }

    #[inline(always)]
    fn peek(&self) -> Option<Entry> {
        match self {
            Queue::InOrder(queue) => queue.front().copied().map(Entry::unranked),
            Queue::Ranked(heap) => heap.peek().copied(),
        }
    }
}

#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
struct LaneQueue {
    entries: BinaryHeap<Entry>,
    /// It waits for its pools, or has been granted them.
    claimed: bool,
    /// When its pools last let it go on, and what had held it up. Older entries waited for that.
    held_up: (Time, Wait),
    /// Grants handed back for lack of a worker, since it last started something.
    declined: u32,
}

#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Ready {
    queues: [Queue; 2],
    lanes: Vec<LaneQueue>,
    /// Per class, lanes that hold a slot of each of their pools for their best entry.
    granted: [VecDeque<usize>; 2],
    turns: u64,
    /// The next entry follows the attempt that has just finished.
    pub(super) follows: bool,
}

impl Ready {
    pub(super) fn new(topology: &Topology, limits: &Limits) -> Ready {
        let queue = || match limits.ranks {
            Some(_) => Queue::Ranked(BinaryHeap::new()),
            None => Queue::InOrder(VecDeque::new()),
        };
        let lane = |_| LaneQueue {
            entries: BinaryHeap::new(),
            claimed: false,
            held_up: (Time::default(), Wait::Worker),
            declined: 0,
        };
        Ready {
            queues: [queue(), queue()],
            lanes: topology.lanes.iter().map(lane).collect(),
            granted: Default::default(),
            turns: 0,
            follows: false,
        }
    }

    /// How pressing a class's best work is. A grant comes first, since it holds pool slots.
    #[inline]
    fn urgency(&self, class: Class) -> Option<(bool, Option<Entry>)> {
        let granted = !self.granted[class as usize].is_empty();
        let best = self.queues[class as usize].peek();
        (granted || best.is_some()).then_some((granted, best))
    }

    /// Takes the best async entry, if `wanted` says so of its node.
    #[inline(always)]
    pub(super) fn take_async_if(
        &mut self,
        wanted: impl FnOnce(NodeIndex) -> bool,
    ) -> Option<NodeIndex> {
        let queue = &mut self.queues[Class::Async as usize];
        let node = queue.peek().map(|entry| entry.node).filter(|&node| wanted(node))?;
        queue.pop();
        Some(node)
    }

    /// The last shared slot goes to the better of the two classes.
    fn is_more_urgent(&self, class: Class) -> bool {
        let is_async = self.urgency(Class::Async) >= self.urgency(Class::Blocking);
        is_async == (class == Class::Async)
    }
}

impl Scheduler {
    /// Starts the next attempt of `class`, if its slots are free. The driver runs it at once, and
    /// reports back with [`Scheduler::finished`].
    #[inline]
    pub(crate) fn poll_start(
        &mut self,
        now: Time,
        class: Class,
        pools: &mut Pools,
    ) -> Option<Task> {
        self.tick(now, pools);
        while self.may_start(class) {
            let task = match self.ready.granted[class as usize].pop_front() {
                Some(lane) => self.start_granted(lane, pools),
                None => self.start_queued(class, pools),
            };
            self.review_grants(pools);
            if task.is_some() {
                return task;
            }
        }
        None
    }

    /// Whether [`Scheduler::poll_start`] has something to do. If so, it must be called soon, though
    /// it may only find that the work has to wait for a pool.
    #[inline(always)]
    pub(crate) fn may_start(&self, class: Class) -> bool {
        self.ready.urgency(class).is_some()
            && match self.free_workers(class) {
                0 => false,
                1 if self.limits.max_workers.is_some() => self.ready.is_more_urgent(class),
                _ => true,
            }
    }

    /// Changes the number of attempts at once. Running attempts finish in any case.
    pub(crate) fn set_max_workers(&mut self, now: Time, workers: usize, pools: &mut Pools) {
        self.limits.max_workers = Some(workers);
        self.tick(now, pools);
    }

    #[inline]
    fn free_workers(&self, class: Class) -> usize {
        match (self.limits.max_workers, class) {
            (Some(workers), _) => workers.saturating_sub(self.running.len()),
            (None, Class::Async) => usize::MAX,
            (None, Class::Blocking) => {
                self.limits.default_threads.saturating_sub(self.running.blocking())
            }
        }
    }

    /// The rank of a node's first attempt.
    #[inline]
    pub(super) fn ranked(&self, node: NodeIndex) -> u64 {
        self.limits.ranks.as_ref().map_or(AGAIN, |ranks| ranks[node.index()])
    }

    #[inline(always)]
    pub(super) fn enqueue(&mut self, node: NodeIndex, rank: u64) {
        self.ready.turns += 1;
        let entry = Entry { rank, turn: Reverse(self.ready.turns), node };
        self.nodes[node.index()].queued_at = self.now;
        let Traits { class, pooled, .. } = self.nodes[node.index()].traits;
        if pooled
            && let lane = &mut self.ready.lanes[self.topology.rules(node).lane]
            && lane.claimed
        {
            return lane.entries.push(entry);
        }
        // Where nothing waits for a slot the order is free, and going straight on with a dependant
        // finds its data in the cache. Now and then it queues, so that a long chain holds up nobody.
        let goes_first = std::mem::take(&mut self.ready.follows)
            && class == Class::Async
            && !pooled
            && self.limits.max_workers.is_none()
            && !self.ready.turns.is_multiple_of(128);
        match &mut self.ready.queues[class as usize] {
            Queue::InOrder(queue) if goes_first => queue.push_front((entry.turn.0, node)),
            queue => queue.push(entry),
        }
    }

    /// Entries stay queued when their node is cancelled or gives up, and are dropped when they come up.
    #[inline]
    fn is_live(&self, entry: Entry) -> bool {
        match self.nodes[entry.node.index()].phase {
            Phase::Queued => true,
            Phase::FanOut => self.fans.get(&entry.node).is_some_and(|fan| fan.has_work()),
            _ => false,
        }
    }

    #[inline]
    fn start_queued(&mut self, class: Class, pools: &mut Pools) -> Option<Task> {
        let entry = self.ready.queues[class as usize].pop()?;
        if self.nodes[entry.node.index()].traits.pooled {
            self.claim(entry, pools);
        } else if self.is_live(entry) {
            return Some(self.start(entry.node, Wait::Worker));
        }
        None
    }

    /// Moves an entry to its lane.
    fn claim(&mut self, entry: Entry, pools: &mut Pools) {
        let lane = self.topology.rules(entry.node).lane;
        let needs = &self.topology.lanes[lane].pools;
        let queue = &mut self.ready.lanes[lane];
        queue.entries.push(entry);
        if !queue.claimed {
            queue.claimed = true;
            pools.claim(self.now, self.key, lane, needs);
        }
    }

    fn start_granted(&mut self, lane: usize, pools: &mut Pools) -> Option<Task> {
        while let Some(entry) = self.ready.lanes[lane].entries.pop() {
            if self.is_live(entry) {
                pools.start(self.now, self.key, &self.topology.lanes[lane].pools);
                self.ready.lanes[lane].declined = 0;
                self.unclaim(lane);
                let (until, cause) = self.ready.lanes[lane].held_up;
                let was_held_up = self.nodes[entry.node.index()].queued_at < until;
                let waited_for = if was_held_up { cause } else { Wait::Worker };
                return Some(self.start(entry.node, waited_for));
            }
        }
        pools.decline(self.now, self.key, &self.topology.lanes[lane].pools);
        self.unclaim(lane);
        None
    }

    /// Ends a lane's claim, and sends its best entry to wait for a worker.
    fn unclaim(&mut self, lane: usize) {
        let queue = &mut self.ready.lanes[lane];
        queue.claimed = false;
        if let Some(entry) = queue.entries.pop() {
            self.ready.queues[self.topology.lanes[lane].class as usize].push(entry);
        }
    }

    /// Takes in new grants, and hands back those for which there is no worker: only an attempt
    /// that runs may hold pool slots. A lane that has had its pools or a worker [`PATIENCE`] times,
    /// but never both, keeps its grant for the next worker.
    #[inline]
    pub(super) fn review_grants(&mut self, pools: &mut Pools) {
        if !pools.is_empty() {
            self.exchange_grants(pools);
        }
    }

    fn exchange_grants(&mut self, pools: &mut Pools) {
        loop {
            while let Some((lane, awaited)) = pools.take_grant(self.key) {
                if let Some(cause) = awaited {
                    self.ready.lanes[lane].held_up = (self.now, cause);
                }
                self.ready.granted[self.topology.lanes[lane].class as usize].push_back(lane);
            }
            let Some(lane) = Class::BOTH.into_iter().find_map(|class| self.take_stuck(class))
            else {
                return;
            };
            self.ready.lanes[lane].declined += 1;
            pools.decline(self.now, self.key, &self.topology.lanes[lane].pools);
            self.unclaim(lane);
        }
    }

    /// A lane of `class` that has to hand back its grant.
    fn take_stuck(&mut self, class: Class) -> Option<usize> {
        let has_worker = self.free_workers(class) > 0;
        let Ready { granted, lanes, .. } = &mut self.ready;
        let granted = &mut granted[class as usize];
        let at = granted.iter().position(|&lane| !has_worker && lanes[lane].declined < PATIENCE)?;
        granted.remove(at)
    }
}
