//! The scheduler: a pure state machine that makes every decision of a run.
//!
//! A driver feeds it inputs, each with the time, and after each one drains
//! [`Scheduler::poll_command`] and then [`Scheduler::take_released`]. It asks
//! [`Scheduler::poll_start`] whenever it could run something, and calls [`Scheduler::tick`] at
//! [`Scheduler::next_deadline`]. Nothing here reads a clock, does I/O or depends on the order of a
//! hash map, so the same inputs always give the same outputs.
//!
//! Each file adds one concern to [`Scheduler`]: `nodes` readiness and skips, `ready` who starts
//! next, `attempts` timeouts and retries, `fan` items, `stop` cancellation, `relay` a short cut.
//! [`Pools`] stands apart because concurrent runs share it.

mod attempts;
mod fan;
mod nodes;
mod pools;
mod protocol;
mod ready;
mod relay;
#[cfg(feature = "temporal")]
mod remote;
#[cfg(test)]
mod simulation;
mod stop;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use pools::{Pools, RunKey};
pub(crate) use protocol::{Command, Ending, Limits, Opened, Outcome, Task, TaskId, Verdict};

use crate::model::name::NodeIndex;
use crate::model::record::{ItemCounts, Record, Stop};
use crate::model::time::Time;
use crate::model::topology::Topology;

/// The state of one run.
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Scheduler {
    topology: Arc<Topology>,
    limits: Limits,
    /// This run's name among the users of the pools.
    key: RunKey,
    now: Time,
    nodes: Vec<nodes::Node>,
    records: Vec<Record>,
    unsettled: usize,
    /// Nodes whose deps have all settled, and that have not been looked at yet.
    unblocked: VecDeque<NodeIndex>,
    fans: BTreeMap<NodeIndex, fan::Fan>,
    ready: ready::Ready,
    running: attempts::Running,
    timers: BTreeSet<(Time, Timer)>,
    stop: Option<stop::Stopping>,
    commands: VecDeque<Command>,
    /// Apart from the commands, because a wide join gives very many at once.
    released: Vec<NodeIndex>,
    terse: bool,
    /// The driver says when an attempt has reached its time limit; see `remote`.
    driver_has_clocks: bool,
}

/// Something to do at a set time. At equal times the earlier variant goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
enum Timer {
    Deadline,
    /// The timeout of the attempt in this slot or, once it is interrupted, the end of its grace.
    Attempt(u32),
    Retry {
        node: NodeIndex,
        item: Option<usize>,
        number: u32,
    },
}

impl Scheduler {
    /// Starts a run at `now`. `key` comes from [`Pools::join`].
    pub(crate) fn new(
        topology: Arc<Topology>,
        limits: Limits,
        key: RunKey,
        now: Time,
    ) -> Scheduler {
        let mut scheduler = Scheduler {
            nodes: nodes::Node::all(&topology, &limits),
            records: vec![Record::UNSETTLED; topology.len()],
            unsettled: topology.len(),
            unblocked: NodeIndex::all(topology.len())
                .zip(topology.deps.counts())
                .filter_map(|(node, deps)| (deps == 0).then_some(node))
                .collect(),
            fans: BTreeMap::new(),
            ready: ready::Ready::new(&topology, &limits),
            running: attempts::Running::default(),
            timers: limits
                .deadline
                .iter()
                .map(|&wait| (now.after(wait), Timer::Deadline))
                .collect(),
            stop: None,
            commands: VecDeque::new(),
            released: Vec::new(),
            terse: false,
            driver_has_clocks: false,
            topology,
            limits,
            key,
            now,
        };
        scheduler.advance();
        scheduler
    }

    /// Lets time pass: fires what is due, and takes up slots that other runs have freed.
    #[inline]
    pub(crate) fn tick(&mut self, now: Time, pools: &mut Pools) {
        self.now = self.now.max(now);
        if !self.timers.is_empty() {
            self.fire_timers(pools, self.now.after(Duration::from_nanos(1)));
        }
        if !pools.is_empty() {
            pools.tick(self.now);
            self.review_grants(pools);
        }
    }

    /// Moves the clock to the moment of an input. Timers of that very moment wait, so an attempt
    /// that ends exactly at its timeout has made it.
    #[inline]
    fn arrive(&mut self, now: Time, pools: &mut Pools) {
        self.now = self.now.max(now);
        if !self.timers.is_empty() {
            self.fire_timers(pools, self.now);
        }
    }

    #[inline(never)]
    fn fire_timers(&mut self, pools: &mut Pools, before: Time) {
        while let Some(&(due, timer)) = self.timers.first()
            && due < before
        {
            self.timers.pop_first();
            match timer {
                Timer::Deadline => self.stop(Stop::Deadline),
                Timer::Attempt(slot) => self.attempt_overdue(slot, pools),
                Timer::Retry { node, item, number } => self.retry_due(node, item, number),
            }
            self.advance();
        }
    }

    /// Leaves out the commands that only watchers care about: `Ready`, `Started`, and without a
    /// store the `Ended` and `Settled` of a success. No decision depends on this.
    pub(crate) fn set_terse(&mut self, terse: bool) {
        self.terse = terse;
    }

    pub(crate) fn is_terse(&self) -> bool {
        self.terse
    }

    /// Out of line, so that the path of a terse success stays short.
    #[inline(never)]
    fn say(&mut self, command: Command) {
        self.commands.push_back(command);
    }

    #[inline]
    pub(crate) fn has_news(&self) -> bool {
        !self.commands.is_empty()
    }

    /// The next thing that the driver has to do or to know.
    #[inline]
    pub(crate) fn poll_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    #[inline]
    pub(crate) fn has_released(&self) -> bool {
        !self.released.is_empty()
    }

    /// The nodes whose outputs nothing will read any more, once the commands are carried out.
    #[inline]
    pub(crate) fn take_released(&mut self) -> std::vec::Drain<'_, NodeIndex> {
        debug_assert!(!self.has_news());
        self.released.drain(..)
    }

    /// When to call [`Scheduler::tick`] if nothing else happens first.
    #[inline]
    pub(crate) fn next_deadline(&self, pools: &Pools) -> Time {
        let timer = self.timers.first().map_or(Time::NEVER, |&(due, _)| due);
        if pools.is_empty() { timer } else { timer.min(pools.next_deadline(self.key)) }
    }

    /// Every node has settled, and no attempt holds a slot. Call [`Pools::leave`] then.
    pub(crate) fn is_done(&self) -> bool {
        self.unsettled == 0 && self.running.is_empty()
    }

    /// The first reason why the run stopped early, if it did.
    pub(crate) fn stopped_by(&self) -> Option<Stop> {
        self.stop.as_ref().map(|stop| stop.first)
    }

    /// How each node ended. Meant for a run that is done; an unsettled node counts as cancelled.
    pub(crate) fn records(&self) -> &[Record] {
        &self.records
    }

    /// The same, without a copy. A run that is done does not look at them again.
    pub(crate) fn take_records(&mut self) -> Vec<Record> {
        debug_assert!(self.is_done());
        std::mem::take(&mut self.records)
    }

    /// The items of each fan-out that has seen its list.
    pub(crate) fn item_counts(&self) -> impl Iterator<Item = (NodeIndex, ItemCounts)> {
        self.fans.iter().map(|(&node, fan)| (node, fan.counts))
    }
}
