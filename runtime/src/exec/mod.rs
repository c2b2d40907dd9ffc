//! Running one attempt, for either host.

mod executor;
pub(crate) mod fault;

pub(crate) use executor::{Direct, Executor};
