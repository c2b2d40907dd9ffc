//! The commands and the flags that several of them share.

use clap::{Parser, Subcommand};

use super::graph::GraphArgs;
use super::run::RunArgs;
use crate::Workflow;
use crate::report::Error;

/// Our commands and flags, to flatten into a `clap` parser that has flags of your own.
///
/// ```no_run
/// use clap::Parser;
/// use opweave::Workflow;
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
///     cli.opweave.main(Workflow::all().share("model", cli.model))
/// }
/// ```
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
#[group(skip)]
pub struct Args {
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Parser)]
#[command(about = None, long_about = None)]
pub(super) struct Standalone {
    #[command(flatten)]
    pub(super) args: Args,
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Run the workflow
    Run(RunArgs),
    /// Draw the workflow
    Graph(GraphArgs),
}

/// The flags that say which workflow is meant.
#[derive(Debug, clap::Args)]
pub(super) struct WorkflowArgs {
    /// Only these nodes, what they need, and their cleanups
    #[arg(value_name = "TARGET")]
    pub(super) targets: Vec<String>,

    /// Change a param; the value is YAML
    #[arg(long, value_name = "NODE.KEY=VALUE")]
    pub(super) set: Vec<String>,
}

impl WorkflowArgs {
    pub(super) fn apply(&self, mut workflow: Workflow) -> Result<Workflow, Error> {
        if !self.targets.is_empty() {
            workflow = workflow.targets(&self.targets);
        }
        Ok(self.set.iter().fold(workflow, Workflow::set))
    }
}
