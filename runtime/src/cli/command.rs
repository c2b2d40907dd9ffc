//! The list of commands, and the way from the process's arguments to one of them.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use super::output::{self, Status};
use super::run::RunArgs;
use super::{check, graph, home, list, progress};
use crate::host::local::drain;
use crate::workflow::Workflow;

/// Our commands and flags, to flatten into a `clap` 4 parser that has flags of your own.
///
/// Later releases may add flags and commands. Those of your own are safest under a prefix.
///
/// ```no_run
/// use clap::Parser;
/// use opweave::{Workflow, op};
///
/// #[op]
/// async fn answer(#[params] model: &String) -> String {
///     format!("{model} says 42")
/// }
///
/// #[derive(Parser)]
/// struct Cli {
///     /// The model to call.
///     #[arg(long, global = true, default_value = "small")]
///     model: String,
///     #[command(flatten)]
///     opweave: opweave::cli::Args,
/// }
///
/// fn main() -> std::process::ExitCode {
///     let cli = Cli::parse();
///     cli.opweave.main(Workflow::all().params::<answer>(cli.model))
/// }
/// ```
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
#[group(skip)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Parser)]
#[command(about = None, long_about = None)]
struct Standalone {
    #[command(flatten)]
    args: Args,
}

#[derive(Debug, Subcommand)]
#[command(mut_subcommands = home::expand_in_paths)]
enum Command {
    /// Run the workflow
    Run(Box<RunArgs>),
    /// Validate the workflow, and print its settings and where each came from
    Check(check::CheckArgs),
    /// Print the ops of this program
    List,
    /// Draw the workflow
    Graph(graph::GraphArgs),
    /// List or prune the runs of a journal
    #[cfg(feature = "journal")]
    Runs(super::runs::RunsArgs),
    /// Print what a journal has of a node
    #[cfg(feature = "journal")]
    Show(super::show::ShowArgs),
    /// Start or stop the profilers of running processes
    #[cfg(feature = "profiler")]
    #[command(subcommand)]
    Profile(super::profile::ProfileCommand),
    /// Serve this program's ops to runs on Temporal
    #[cfg(feature = "temporal")]
    Worker(super::worker::WorkerArgs),
}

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
/// Dropping the future cancels a run, whose cleanups go on in the background. The signal handlers stay.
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
        let grace = workflow.settings().grace();
        match tokio::runtime::Runtime::new() {
            Ok(runtime) => {
                let status = runtime.block_on(self.run(workflow));
                // The cleanups of runs that ops have dropped.
                runtime.block_on(async { tokio::time::timeout(grace, drain()).await.ok() });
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
            Command::Run(args) => super::run::run(workflow, *args).await,
            Command::Graph(args) => graph::graph(workflow, &args),
            #[cfg(feature = "journal")]
            Command::Runs(args) => super::runs::runs(&workflow, &args),
            #[cfg(feature = "journal")]
            Command::Show(args) => super::show::show(&workflow, &args),
            #[cfg(feature = "profiler")]
            Command::Profile(command) => super::profile::profile(command).await,
            #[cfg(feature = "temporal")]
            Command::Worker(args) => super::worker::worker(workflow, args).await,
        };
        status.into()
    }
}
