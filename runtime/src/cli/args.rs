//! The commands and the flags that several of them share.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::check::CheckArgs;
use super::graph::GraphArgs;
use super::run::RunArgs;
use crate::exec::fault::FaultPlan;
use crate::model::problem::{Problem, ProblemKind};
use crate::report::Error;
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
    /// Validate the workflow, and print its settings and where each came from
    Check(CheckArgs),
    /// Print the ops of this program
    List,
    /// Draw the workflow
    Graph(GraphArgs),
    /// List or prune the runs of a journal
    #[cfg(feature = "journal")]
    Runs(super::runs::RunsArgs),
    /// Start or stop the profilers of running processes
    #[cfg(feature = "profiler")]
    #[command(subcommand)]
    Profile(super::profile::ProfileCommand),
    /// Serve this program's ops to runs on Temporal
    #[cfg(feature = "temporal")]
    Worker(super::worker::WorkerArgs),
}

/// The flags that say which workflow is meant.
#[derive(Debug, clap::Args)]
pub(super) struct WorkflowArgs {
    /// Only these nodes, what they need, and their cleanups
    #[arg(value_name = "TARGET")]
    pub(super) targets: Vec<String>,

    /// Take the stages, their params and their options from this YAML or JSON file
    #[arg(long, value_name = "FILE")]
    pub(super) pipeline: Option<PathBuf>,

    /// Change a param; the value is YAML
    #[arg(long, value_name = "NODE.KEY=VALUE")]
    pub(super) set: Vec<String>,

    /// Inject the faults that this YAML or JSON file lists
    #[arg(long, value_name = "FILE")]
    pub(super) faults: Option<PathBuf>,
}

impl WorkflowArgs {
    pub(super) fn apply(&self, mut workflow: Workflow) -> Result<Workflow, Error> {
        let is_file =
            |target: &&String| [".yaml", ".yml", ".json"].iter().any(|end| target.ends_with(end));
        if let Some(file) = self
            .targets
            .iter()
            .filter(is_file)
            .find(|&name| workflow.graph().names.find(name).is_none())
        {
            let message = format!(
                "there is no node `{file}`; for a pipeline file, write `--pipeline {file}`"
            );
            return Err(Error::invalid(vec![Problem::new(ProblemKind::UnknownName, message)]));
        }
        if !self.targets.is_empty() {
            workflow = workflow.targets(&self.targets);
        }
        // These come first, since they may complete the params in the file.
        workflow.settings_mut().overrides.extend_from_slice(&self.set);
        if let Some(path) = &self.pipeline {
            workflow = workflow.with_yaml_file(path)?;
        }
        if let Some(path) = &self.faults {
            let faults = FaultPlan::for_graph(path, workflow.graph())?;
            workflow = workflow.faults(faults);
        }
        Ok(workflow)
    }
}
