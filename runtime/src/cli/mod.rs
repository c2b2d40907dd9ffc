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
//! 130 after an interrupt. To add flags of your own, see [`Args`].

// The commands.
mod check;
mod graph;
mod list;
#[cfg(feature = "profiler")]
mod profile;
mod run;
#[cfg(feature = "journal")]
mod runs;
#[cfg(feature = "temporal")]
mod worker;

// What they share.
mod args;
#[cfg(feature = "temporal")]
mod connect;
mod notes;
mod output;
#[cfg(feature = "profiler")]
mod profiling;
mod progress;
mod signals;

use std::process::ExitCode;

pub use args::Args;
use clap::Parser;

use self::args::{Command, Standalone};
use self::output::Status;
use crate::workflow::Workflow;

/// Parses the process's arguments, and does what they say on a runtime of its own.
///
/// Unlike the rest of the library, this installs signal handlers and, unless there is one, a
/// `tracing` subscriber. On a terminal it also wraps the panic hook, to keep the display whole.
#[must_use = "return it from `main`, or a failed run exits with 0"]
pub fn main(workflow: Workflow) -> ExitCode {
    match Standalone::try_parse() {
        Ok(parsed) => parsed.args.main(workflow),
        Err(error) => output::usage(&error).into(),
    }
}

/// Like [`main`], inside a runtime that you started.
///
/// Dropping the future stops a run without its cleanup. The signal handlers stay.
#[must_use = "return it from `main`, or a failed run exits with 0"]
pub async fn run(workflow: Workflow) -> ExitCode {
    match Standalone::try_parse() {
        Ok(parsed) => parsed.args.run(workflow).await,
        Err(error) => output::usage(&error).into(),
    }
}

impl Args {
    /// Does what the arguments say, on a runtime of its own.
    #[must_use = "return it from `main`, or a failed run exits with 0"]
    pub fn main(self, workflow: Workflow) -> ExitCode {
        if tokio::runtime::Handle::try_current().is_ok() {
            output::error(
                "`cli::main` starts a runtime of its own; inside one, await `cli::run` instead",
            );
            return Status::BadUsage.into();
        }
        match tokio::runtime::Runtime::new() {
            Ok(runtime) => {
                let status = runtime.block_on(self.run(workflow));
                // An abandoned op must not keep the process alive.
                runtime.shutdown_background();
                status
            }
            Err(error) => {
                output::error(format_args!("cannot start the runtime: {error}"));
                Status::Failed.into()
            }
        }
    }

    /// Does what the arguments say, inside a runtime that you started.
    #[must_use = "return it from `main`, or a failed run exits with 0"]
    pub async fn run(self, workflow: Workflow) -> ExitCode {
        progress::show_logs();
        let status = match self.command {
            Command::Check(args) => check::check(workflow, &args),
            Command::List => list::list(),
            Command::Run(args) => run::run(workflow, args).await,
            Command::Graph(args) => graph::graph(workflow, &args),
            #[cfg(feature = "journal")]
            Command::Runs(args) => runs::runs(&workflow, &args),
            #[cfg(feature = "profiler")]
            Command::Profile(command) => profile::profile(command).await,
            #[cfg(feature = "temporal")]
            Command::Worker(args) => worker::worker(workflow, args).await,
        };
        status.into()
    }
}
