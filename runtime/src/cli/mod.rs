//! A command line for your own binary. It needs the feature `cli`.
//!
//! ```no_run
//! use std::process::ExitCode;
//!
//! fn main() -> ExitCode {
//!     opweave::cli::main(opweave::Workflow::all())
//! }
//! ```
//!
//! The exit status is 0 for success, 1 if the run failed, 2 for bad usage or a bad workflow, and
//! 130 after an interrupt or a hangup. To add flags of your own, see [`Args`].

mod command;

// The commands.
mod check;
#[cfg(feature = "journal")]
mod check_journal;
mod check_lists;
mod check_options;
mod graph;
mod list;
#[cfg(feature = "profiler")]
mod profile;
mod run;
#[cfg(feature = "journal")]
mod runs;
#[cfg(feature = "journal")]
mod show;
#[cfg(feature = "temporal")]
mod worker;

// What they share.
mod args;
#[cfg(feature = "temporal")]
mod connect;
mod home;
mod notes;
mod output;
#[cfg(feature = "profiler")]
mod profiling;
mod progress;
mod signals;

pub use command::{Args, main, run};
