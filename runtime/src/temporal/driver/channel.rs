//! What a run remembers of a source or a reader that is at work on a worker.

use serde::{Deserialize, Serialize};

use crate::engine::Task;
use crate::temporal::wire::{StreamOrder, Supply};

/// How a question to the engine stands: whether a source may be pulled, or what a reader gets next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Question {
    Due,
    Answered,
    /// It is due again at `Command::Resume`.
    Parked,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Channel {
    pub(super) task: Task,
    pub(super) order: StreamOrder,
    /// Its `credit` is what the worker was last told.
    pub(super) supply: Supply,
    pub(super) pull: Question,
    pub(super) read: Question,
    /// The weight of all the pages that its reader is through with.
    pub(super) weight_read: usize,
    /// The most that one of its source's items has taken of the run's state.
    pub(super) heaviest: usize,
}

impl Channel {
    pub(super) fn new(task: Task, order: StreamOrder) -> Self {
        let pull = if order.gives { Question::Due } else { Question::Answered };
        let (supply, weight_read, heaviest) = Default::default();
        Self { task, order, supply, pull, read: Question::Answered, weight_read, heaviest }
    }

    pub(super) fn resume(&mut self) {
        for question in [&mut self.pull, &mut self.read] {
            if *question == Question::Parked {
                *question = Question::Due;
            }
        }
    }

    pub(super) fn is_due(&self) -> bool {
        self.pull == Question::Due || self.read == Question::Due
    }
}
