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

impl Turn {
    #[inline]
    fn plain(node: NodeIndex, serial: u64) -> Turn {
        Turn { rank: 0, serial: Reverse(serial), node, key: Key::NONE }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Queue {
    /// Smaller, and as good while no turn has a rank, a key or a pool, or competes with the other class.
    InOrder(VecDeque<NodeIndex>),
    Ranked(BinaryHeap<Turn>),
}

impl Queue {
    #[inline]
    pub(crate) fn push(&mut self, turn: Turn) {
        match self {
            Queue::InOrder(_) => unreachable!("a run with pools or keys has ranked queues"),
            Queue::Ranked(heap) => heap.push(turn),
        }
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<Turn> {
        match self {
            Queue::InOrder(queue) => queue.pop_front().map(|node| Turn::plain(node, 0)),
            Queue::Ranked(heap) => {
                let &Turn { rank, serial, node, key } = heap.peek()?;
                heap.pop();
                Some(Turn { rank, serial, node, key })
            }
        }
    }

    #[inline]
    fn is_empty(&self) -> bool {
        match self {
            Queue::InOrder(queue) => queue.is_empty(),
            Queue::Ranked(heap) => heap.is_empty(),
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

    /// From now on the classes compete for workers.
    pub(crate) fn rank(&mut self) {
        for queue in &mut self.by_class {
            if let Queue::InOrder(nodes) = queue {
                self.serial += nodes.len() as u64;
                *queue = Queue::Ranked(
                    nodes.iter().zip(0..).map(|(&node, at)| Turn::plain(node, at)).collect(),
                );
            }
        }
    }

    #[inline]
    pub(crate) fn has_work(&self, class: Class) -> bool {
        !self.by_class[class as usize].is_empty() || !self.woken[class as usize].is_empty()
    }

    /// How pressing a class's best work is. A woken lane comes first, since pools keep room for it.
    pub(crate) fn urgency(&self, class: Class) -> (bool, Option<&Turn>) {
        let Queue::Ranked(heap) = &self.by_class[class as usize] else {
            unreachable!("classes that compete have ranked queues")
        };
        (!self.woken[class as usize].is_empty(), heap.peek())
    }

    #[inline]
    pub(crate) fn has_due(&self, node: NodeIndex, key: Key) -> bool {
        !self.due.is_empty() && self.has_line(node, key)
    }

    #[inline(never)]
    fn has_line(&self, node: NodeIndex, key: Key) -> bool {
        self.due.contains_key(&(node, key))
    }

    pub(crate) fn next_due(&self, node: NodeIndex, key: Key) -> Option<&Due> {
        self.due.get(&(node, key))?.front()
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
        self.next_due(turn.node, turn.key).map_or(Some(Costs::NONE), Due::costs)
    }

    pub(crate) fn has_turns(&self) -> bool {
        Class::BOTH.into_iter().any(|class| self.has_work(class))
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
