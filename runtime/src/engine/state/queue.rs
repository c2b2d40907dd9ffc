//! What waits for slots.
//!
//! A node has one turn for each key with work, also a fan-out with a million items. The turn waits in
//! the queue of its class for a worker. If it needs pools it then moves to its lane, which asks for
//! them. A lane with turns always has a ticket, or a turn in the class's queue that will bring it up again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use serde::{Deserialize, Serialize};

use super::attempt::Job;
use crate::engine::admission::Ticket;
use crate::engine::protocol::TaskId;
use crate::model::event::Wait;
use crate::model::name::NodeIndex;
use crate::model::pool::{Costs, Key};
use crate::model::serial;
use crate::model::time::Time;
use crate::model::topology::Class;
use crate::model::usage::Hold;

/// The greater turn comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Turn {
    pub(crate) rank: u64,
    pub(crate) serial: Reverse<u64>,
    pub(crate) node: NodeIndex,
    pub(crate) key: Key,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Queue {
    /// Cheaper, and as good where every turn starts at once anyway.
    InOrder(VecDeque<Turn>),
    Ranked(BinaryHeap<Turn>),
}

impl Queue {
    #[inline]
    pub(crate) fn push(&mut self, turn: Turn) {
        match self {
            Queue::InOrder(queue) => queue.push_back(turn),
            Queue::Ranked(heap) => heap.push(turn),
        }
    }

    /// Removes the turn that [`Queue::peek`] gives.
    #[inline]
    pub(crate) fn pop(&mut self) {
        match self {
            Queue::InOrder(queue) => _ = queue.pop_front(),
            Queue::Ranked(heap) => _ = heap.pop(),
        }
    }

    #[inline]
    pub(crate) fn peek(&self) -> Option<&Turn> {
        match self {
            Queue::InOrder(queue) => queue.front(),
            Queue::Ranked(heap) => heap.peek(),
        }
    }
}

/// The nodes that need the same slots, and a key.
pub(crate) type LaneId = (u32, Key);

#[derive(Serialize, Deserialize)]
pub(crate) struct Lane {
    /// One of its nodes, for their class and pools.
    pub(crate) node: NodeIndex,
    pub(crate) turns: BinaryHeap<Turn>,
    /// It has asked in vain, and keeps its age.
    pub(crate) ticket: Option<Ticket>,
    /// When it asks again by itself.
    pub(crate) timer: Time,
    pub(crate) is_woken: bool,
    /// How often it was woken and could not start.
    pub(crate) misses: u32,
    /// What held it up last, and until when. Older turns waited for that.
    pub(crate) cause: Wait,
    pub(crate) held_up_until: Time,
    /// What it waits for now.
    pub(crate) hold: Option<Hold>,
}

impl Lane {
    /// Nothing waits in it, and it need not be removed as that of a key must.
    pub(crate) fn is_at_rest(&self, key: Key) -> bool {
        self.ticket.is_none() && self.turns.is_empty() && key == Key::NONE
    }

    pub(crate) fn new(node: NodeIndex) -> Lane {
        Lane {
            node,
            turns: BinaryHeap::new(),
            ticket: None,
            timer: Time::NEVER,
            is_woken: false,
            misses: 0,
            cause: Wait::Worker,
            held_up_until: Time::default(),
            hold: None,
        }
    }
}

/// Work that has begun and needs slots.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Due {
    Job(Job),
    Parked(TaskId),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Queues {
    pub(crate) by_class: [Queue; 2],
    #[serde(with = "serial::pairs")]
    pub(crate) lanes: BTreeMap<LaneId, Lane>,
    /// Per class, the lanes that should ask for their pools again.
    pub(crate) woken: [VecDeque<LaneId>; 2],
    /// Those of them for which their pools still keep room.
    pub(crate) newly_woken: Vec<LaneId>,
    /// It goes before the work of the same node that has not begun. No list here is empty.
    #[serde(with = "serial::pairs")]
    pub(crate) due: BTreeMap<(NodeIndex, Key), VecDeque<Due>>,
    /// Turns whose cost fits into a budget only if a running attempt turns out cheaper.
    pub(crate) over_budget: Vec<Turn>,
    pub(crate) serial: u64,
}

impl Queues {
    pub(crate) fn new(is_ranked: bool) -> Queues {
        let queue = || match is_ranked {
            true => Queue::Ranked(BinaryHeap::new()),
            false => Queue::InOrder(VecDeque::new()),
        };
        Queues {
            by_class: [queue(), queue()],
            lanes: BTreeMap::new(),
            woken: Default::default(),
            newly_woken: Vec::new(),
            due: BTreeMap::new(),
            over_budget: Vec::new(),
            serial: 0,
        }
    }

    /// How pressing a class's best work is. A woken lane comes first, since pools keep room for it.
    #[inline]
    pub(crate) fn urgency(&self, class: Class) -> Option<(bool, Option<&Turn>)> {
        let is_woken = !self.woken[class as usize].is_empty();
        let best = self.by_class[class as usize].peek();
        (is_woken || best.is_some()).then_some((is_woken, best))
    }

    #[inline]
    pub(crate) fn has_due(&self, node: NodeIndex, key: Key) -> bool {
        !self.due.is_empty() && self.due.contains_key(&(node, key))
    }

    pub(crate) fn take_due(&mut self, node: NodeIndex, key: Key) -> Due {
        let line = self.due.get_mut(&(node, key)).expect("it has work that is due");
        let due = line.pop_front().expect("no line is empty");
        if line.is_empty() {
            self.due.remove(&(node, key));
        }
        due
    }

    /// What the next work of a turn is estimated to cost, unless that is no start.
    pub(crate) fn costs_of(&self, turn: Turn) -> Option<&Costs> {
        let next = self.due.get(&(turn.node, turn.key)).and_then(|due| due.front());
        next.map_or(Some(Costs::NONE), Due::costs)
    }

    pub(crate) fn has_turns(&self) -> bool {
        Class::BOTH.into_iter().any(|class| self.urgency(class).is_some())
    }

    pub(crate) fn lane(&mut self, id: LaneId, node: NodeIndex) -> &mut Lane {
        self.lanes.entry(id).or_insert_with(|| Lane::new(node))
    }
}

impl Due {
    /// What it is estimated to cost. A parked attempt that goes on is no start, and has paid already.
    pub(crate) fn costs(&self) -> Option<&Costs> {
        if let Due::Job(job) = self { Some(job.costs()) } else { None }
    }
}
