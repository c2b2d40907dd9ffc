//! Running one attempt, and the other code of a node, for either host.

mod attempt;
mod executor;
pub(crate) mod fault;
mod lists;
mod outcome;
mod signal;

pub(crate) use attempt::{Underway, begin, mark_failed, poll, run_blocking, spawn_thread};
pub(crate) use executor::{Direct, Executor};
#[cfg(feature = "temporal")]
pub(crate) use lists::facts_of;
#[cfg(any(feature = "journal", feature = "temporal"))]
pub(crate) use lists::gather;
pub(crate) use lists::{assemble, made_of, open, pack, results_of};
#[cfg(feature = "temporal")]
pub(crate) use outcome::estimate_with;
pub(crate) use outcome::{estimate, is_true, retry_of};
pub(crate) use signal::Signal;
