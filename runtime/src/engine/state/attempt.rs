//! Jobs, and the attempts at them that are running.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::tree::ItemId;
use crate::engine::protocol::{Estimate, Task, TaskId, Try};
use crate::model::few::Few;
use crate::model::name::NodeIndex;
use crate::model::pool::{Costs, Key};
use crate::model::portable::Portable;
use crate::model::time::Time;
use crate::model::topology::Class;

/// The items of a job. It has none if it is the whole node.
pub(crate) type ItemIds = Few<ItemId>;

/// A node, an item or a batch, through all its attempts.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) node: NodeIndex,
    pub(crate) items: ItemIds,
    pub(crate) attempts: u32,
    /// How many of them count against `retries`.
    pub(crate) failures: u32,
    pub(crate) last_failure: Option<Portable>,
    pub(crate) pricing: Option<Box<Pricing>>,
}

/// What only jobs with costs, keys or throttling have.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Pricing {
    pub(crate) estimate: Estimate,
    /// What the running attempt has said that it cost.
    pub(crate) spent: Costs,
    /// The estimate of the running attempt counts as spent in its budgets.
    pub(crate) is_charged: bool,
    /// It has joined the line of its key behind another.
    pub(crate) is_behind: bool,
    pub(crate) throttled_since: Option<Time>,
}

impl Job {
    #[inline]
    pub(crate) fn new(node: NodeIndex, items: ItemIds) -> Job {
        Job { node, items, ..Job::default() }
    }

    pub(crate) fn key(&self) -> Key {
        self.pricing.as_ref().map_or(Key::NONE, |pricing| pricing.estimate.key)
    }

    pub(crate) fn costs(&self) -> &Costs {
        self.pricing.as_ref().map_or(Costs::NONE, |pricing| &pricing.estimate.costs)
    }
}

/// Why an attempt was told to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Verdict {
    TimedOut(Duration),
    Cancelled,
}

/// What follows an attempt that did not succeed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Sequel {
    Retry(Time),
    /// A batch may yet be split.
    Fail,
    Cancel,
    /// Its job has gone on without it.
    Nothing,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Fate {
    /// What it comes back with decides.
    #[default]
    Open,
    /// It is taking a lease, which would be lost with it. So it may still succeed, within the grace period.
    Spared(Verdict),
    /// It was interrupted. This takes effect once it has let go.
    Decided(Sequel),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) task: Task,
    pub(crate) job: Job,
    pub(crate) started_at: Time,
    /// When its costs began to count in its pools.
    pub(crate) admitted_at: Time,
    /// When its timer is due.
    pub(crate) timer: Time,
    pub(crate) fate: Fate,
    /// False while it is parked.
    pub(crate) holds_slots: bool,
    /// What it is parked for. It is neither once it only waits for slots.
    pub(crate) awaits_item: bool,
    pub(crate) awaits_room: bool,
    /// Its children have ended, and it has a turn for its slots.
    pub(crate) awaits_slots: bool,
    pub(crate) children: u32,
    /// A source has been asked for an item since it got its slots.
    pub(crate) has_pulled: bool,
    /// It has given or read an item, so it cannot be tried again.
    pub(crate) has_flowed: bool,
}

/// Attempts are too large to move about, so each is in a box.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Running {
    slots: Vec<Option<Box<Attempt>>>,
    /// The box of the last one that succeeded, for the next.
    #[serde(skip)]
    spare: Option<Box<Attempt>>,
    vacant: Vec<u32>,
    started: u32,
    /// Per class, the attempts that hold a worker's slot.
    pub(crate) workers: [usize; 2],
}

impl Running {
    pub(crate) fn is_empty(&self) -> bool {
        self.slots.len() == self.vacant.len()
    }

    pub(crate) fn workers_of(&self, class: Class) -> usize {
        self.workers[class as usize]
    }

    /// An attempt that has its slots, to be given its job and its times.
    #[inline]
    pub(crate) fn blank(&mut self) -> Box<Attempt> {
        let mut new = self.spare.take().unwrap_or_default();
        (new.timer, new.fate, new.holds_slots, new.children) = (Time::NEVER, Fate::Open, true, 0);
        (new.awaits_item, new.awaits_room, new.awaits_slots) = (false, false, false);
        (new.has_pulled, new.has_flowed) = (false, false);
        (new.job.attempts, new.job.failures, new.job.pricing) = (0, 0, None);
        new
    }

    #[inline]
    pub(crate) fn start(&mut self, mut new: Box<Attempt>, attempt: Try) -> TaskId {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.started = self.started.wrapping_add(1);
        let id = TaskId { slot, generation: self.started };
        new.task = Task { id, attempt };
        self.insert(new);
        id
    }

    #[inline]
    pub(crate) fn insert(&mut self, attempt: Box<Attempt>) {
        let slot = &mut self.slots[attempt.task.id.slot as usize];
        debug_assert!(slot.is_none());
        *slot = Some(attempt);
    }

    /// `None` once it has finished or was abandoned.
    #[inline]
    pub(crate) fn get(&self, id: TaskId) -> Option<&Attempt> {
        self.slots[id.slot as usize].as_deref().filter(|attempt| attempt.task.id == id)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: TaskId) -> Option<&mut Attempt> {
        self.slots[id.slot as usize].as_deref_mut().filter(|attempt| attempt.task.id == id)
    }

    #[inline]
    pub(crate) fn remove(&mut self, id: TaskId) -> Option<Box<Attempt>> {
        let attempt = self.lend(id)?;
        self.vacant.push(id.slot);
        Some(attempt)
    }

    /// Takes an attempt out, to be inserted again. Its slot stays reserved.
    #[inline]
    pub(crate) fn lend(&mut self, id: TaskId) -> Option<Box<Attempt>> {
        self.slots[id.slot as usize].take_if(|attempt| attempt.task.id == id)
    }

    #[inline]
    pub(crate) fn recycle(&mut self, attempt: Box<Attempt>) {
        debug_assert!(attempt.job.last_failure.is_none(), "only the host drops a failure");
        self.spare = Some(attempt);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Attempt> {
        self.slots.iter().filter_map(Option::as_deref)
    }
}

impl std::ops::Index<TaskId> for Running {
    type Output = Attempt;

    fn index(&self, id: TaskId) -> &Attempt {
        self.get(id).expect("the engine names only attempts that are running")
    }
}

impl std::ops::IndexMut<TaskId> for Running {
    fn index_mut(&mut self, id: TaskId) -> &mut Attempt {
        self.get_mut(id).expect("the engine names only attempts that are running")
    }
}
