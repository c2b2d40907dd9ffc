//! Fan-outs: which item is next, and when the node has succeeded or failed.
//!
//! An item that has not started is only a number below `total`, so the memory used here follows
//! the items in flight or in backoff, not the length of the list.

use std::collections::VecDeque;

use super::attempts::Sequel;
use super::nodes::Phase;
use super::ready::AGAIN;
use super::{Command, Scheduler, Timer};
use crate::model::name::NodeIndex;
use crate::model::record::{ItemCounts, NodeState, Stop};

#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Fan {
    pub(super) counts: ItemCounts,
    concurrency: usize,
    allowed_failures: usize,
    /// The lowest item that has not started, or `total`.
    next: usize,
    /// Items above `next` that need not run, ascending.
    passed_over: VecDeque<usize>,
    /// Items whose backoff is over, each with the number of its next attempt.
    due: VecDeque<(usize, u32)>,
    /// Attempts that hold a slot.
    in_flight: usize,
    /// Items that have started and may still be tried or succeed.
    open: usize,
    queued: bool,
    /// The state in which the node will end, once it has given up.
    doom: Option<NodeState>,
}

impl Fan {
    pub(super) fn has_work(&self) -> bool {
        self.doom.is_none()
            && self.in_flight < self.concurrency
            && (!self.due.is_empty() || self.next < self.counts.total)
    }

    fn pass_over(&mut self) {
        while self.passed_over.front() == Some(&self.next) {
            self.passed_over.pop_front();
            self.next += 1;
        }
    }
}

impl Scheduler {
    pub(super) fn fan_out(
        &mut self,
        node: NodeIndex,
        total: usize,
        reused: Vec<usize>,
        carried: Vec<usize>,
    ) {
        let rules = self.topology.rules(node);
        let counts = ItemCounts {
            total,
            succeeded: reused.len(),
            failed: 0,
            reused: reused.len(),
            carried: carried.len(),
        };
        let mut passed_over = [reused, carried].concat();
        passed_over.sort();
        let mut fan = Fan {
            counts,
            concurrency: rules.fan_out.unwrap_or(1),
            allowed_failures: rules.policy.max_failed_items.map_or(0, |allowed| allowed.of(total)),
            next: 0,
            passed_over: passed_over.into(),
            due: VecDeque::new(),
            in_flight: 0,
            open: 0,
            queued: false,
            doom: None,
        };
        fan.pass_over();
        self.fans.insert(node, fan);
        self.nodes[node.index()].enter(Phase::FanOut);
        self.say(Command::FannedOut(node, counts));
        self.queue_items(node, self.ranked(node));
        self.end_if_over(node);
    }

    /// Takes the item that starts now, and the number of its attempt. Retries go first.
    pub(super) fn start_item(&mut self, node: NodeIndex) -> (Option<usize>, u32) {
        let Some(fan) = self.fans.get_mut(&node) else { return (None, 1) };
        let (item, number) = fan.due.pop_front().unwrap_or_else(|| {
            let item = fan.next;
            fan.next += 1;
            fan.open += 1;
            fan.pass_over();
            (item, 1)
        });
        fan.in_flight += 1;
        fan.queued = false;
        self.queue_items(node, AGAIN);
        (Some(item), number)
    }

    fn queue_items(&mut self, node: NodeIndex, rank: u64) {
        if let Some(fan) = self.fans.get_mut(&node)
            && !fan.queued
            && fan.has_work()
        {
            fan.queued = true;
            self.enqueue(node, rank);
        }
    }

    pub(super) fn item_let_go(&mut self, node: NodeIndex) {
        if let Some(fan) = self.fans.get_mut(&node) {
            fan.in_flight -= 1;
            self.queue_items(node, AGAIN);
        }
    }

    pub(super) fn item_due(&mut self, node: NodeIndex, item: usize, number: u32) {
        if let Some(fan) = self.fans.get_mut(&node) {
            fan.due.push_back((item, number));
            self.queue_items(node, AGAIN);
        }
    }

    pub(super) fn conclude_item(&mut self, node: NodeIndex, sequel: Sequel) {
        let is_out_of_time = sequel == Sequel::Fail && self.now >= self.last_call(node);
        let Some(fan) = self.fans.get_mut(&node) else { return };
        fan.open -= 1;
        match sequel {
            Sequel::Succeed { .. } => fan.counts.succeeded += 1,
            Sequel::Fail => fan.counts.failed += 1,
            Sequel::Retry(_) | Sequel::Cancel | Sequel::Nothing => {}
        }
        if fan.doom.is_none() && (fan.counts.failed > fan.allowed_failures || is_out_of_time) {
            self.give_up(node, NodeState::Failed);
            if self.limits.fail_fast {
                self.stop(Stop::FailFast);
            }
        }
        self.end_if_over(node);
    }

    /// Whether the node is a fan-out that starts nothing more.
    pub(super) fn has_given_up(&self, node: NodeIndex) -> bool {
        self.fans.get(&node).is_some_and(|fan| fan.doom.is_some())
    }

    /// Starts no more items, and drops those in backoff. The node ends as `state` once the running
    /// ones have ended.
    pub(super) fn give_up(&mut self, node: NodeIndex, state: NodeState) {
        let Some(fan) = self.fans.get_mut(&node) else { return };
        fan.doom.get_or_insert(state);
        let timers = self.timers.len();
        self.timers
            .retain(|(_, timer)| !matches!(timer, Timer::Retry { node: own, .. } if *own == node));
        fan.open -= timers - self.timers.len() + fan.due.len();
        fan.due = VecDeque::new();
        self.end_if_over(node);
    }

    fn end_if_over(&mut self, node: NodeIndex) {
        let Some(fan) = self.fans.get(&node) else { return };
        let is_over = fan.open == 0 && (fan.doom.is_some() || fan.next == fan.counts.total);
        if !is_over || self.nodes[node.index()].phase != Phase::FanOut {
            return;
        }
        match fan.doom {
            Some(state) => self.settle(node, state),
            None if fan.counts.failed > 0 && fan.counts.succeeded == 0 => {
                self.settle(node, NodeState::Failed)
            }
            None => self.succeed(node, false),
        }
    }
}
