//! The engine: a pure state machine that makes every decision of a run, and keeps its values.
//!
//! A host gives it inputs, each with the time, and after each one carries out its commands and drops
//! what it has released. The host asks for an attempt whenever it could run one, and lets time pass at
//! the next deadline. Nothing here reads a clock, does I/O, runs the user's code or depends on the order
//! of a hash map, so the same inputs always give the same outputs.
//!
//! `state` is the data, and each file of `rules` adds one concern. `admission` stands apart, because
//! runs share it.

mod admission;
mod loads;
mod machine;
mod pages;
mod protocol;
mod results;
mod rules;
#[cfg(test)]
mod simulation;
mod state;
mod view;

pub(crate) use admission::{Account, Admission, Budget, PoolState, Pools, Ticket};
pub(crate) use machine::Engine;
pub(crate) use protocol::{
    Closing, Command, Estimate, Found, Happened, Input, ItemOutput, ItemRecord, Known, Limits,
    ListFacts, Opened, Outcome, Read, Retry, Returned, Saved, Task, TaskId, Try,
};
pub(crate) use results::{Made, Page, Results, sort};
pub(crate) use state::{Ended, ItemId, Released, Why};
pub(crate) use view::Pick;
