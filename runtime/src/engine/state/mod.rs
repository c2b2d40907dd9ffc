//! The data of a run. The types here keep their own invariants, and decide nothing.

mod attempt;
mod ledger;
mod node;
mod queue;
mod run;
mod stage;
mod tree;

pub(super) use attempt::{Attempt, Fate, ItemIds, Job, Sequel, Verdict};
pub(crate) use ledger::{Ended, Released, Why};
pub(super) use node::{Halt, Obstacle, Phase};
pub(super) use queue::{Due, Lane, LaneId, Queue, Turn};
pub(super) use run::{State, Stopping, Timer};
pub(super) use stage::{Cursor, NotedFailure, ShortBatch};
pub(crate) use tree::ItemId;
pub(super) use tree::{Cell, Row};
