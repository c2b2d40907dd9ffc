//! Running one attempt, and the other code of a node, for either host.

mod attempt;
mod executor;
pub(crate) mod fault;
pub(crate) mod lists;
pub(crate) mod outcome;
mod signal;

pub(crate) use attempt::{Underway, begin, mark_failed, poll, run_blocking, spawn_thread};
pub(crate) use executor::{Direct, Executor};
pub(crate) use lists::{assemble, made_of, open, pack, results_of};
pub(crate) use outcome::{estimate, is_true, retry_of};
pub(crate) use signal::Signal;
