//! The flags that several commands share.

use std::path::PathBuf;

use crate::exec::fault::FaultPlan;
use crate::model::problem::{Problem, ProblemKind};
use crate::report::Error;
use crate::workflow::Workflow;

/// The flags that say which workflow is meant.
#[derive(Debug, Clone, clap::Args)]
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

    /// Give an op that has no body its output; the value is YAML
    #[arg(long = "input", value_name = "NODE=VALUE")]
    pub(super) inputs: Vec<String>,

    /// Inject the faults that this YAML or JSON file lists
    #[arg(long, value_name = "FILE")]
    pub(super) faults: Option<PathBuf>,
}

impl WorkflowArgs {
    /// The nodes that a run with these flags has, though it may lack params or inputs.
    #[cfg(feature = "journal")]
    pub(super) fn nodes(
        &self,
        workflow: Workflow,
    ) -> Option<std::sync::Arc<crate::model::name::Names>> {
        let workflow = self.apply(workflow).ok()?;
        Some(crate::graph::Plan::nodes(workflow.graph(), workflow.settings()))
    }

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
        workflow.settings_mut().inputs.extend_from_slice(&self.inputs);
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
