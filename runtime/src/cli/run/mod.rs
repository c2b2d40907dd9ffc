//! The `run` command.
//!
//! The flags of each feature are a module. Without the feature, its namesake in `absent/` takes its
//! place, which has no flags and does nothing.

mod command;
#[cfg_attr(not(feature = "journal"), path = "absent/journal.rs")]
mod journal;
mod json;
mod paths;
#[cfg_attr(not(feature = "profiler"), path = "absent/profiler.rs")]
mod profiler;
mod supervise;
#[cfg_attr(not(feature = "temporal"), path = "absent/temporal.rs")]
mod temporal;

pub(super) use command::{RunArgs, run};
