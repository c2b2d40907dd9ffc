//! The `graph` command.

use super::args::WorkflowArgs;
use super::output::{self, Status};
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
pub(super) struct GraphArgs {
    #[command(flatten)]
    workflow: WorkflowArgs,

    /// What to write to standard output
    #[arg(long, value_enum, default_value_t = Format::Mermaid)]
    format: Format,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Source for Mermaid, which GitHub draws in Markdown
    Mermaid,
    /// Source for Graphviz
    Dot,
    /// The finished picture
    Svg,
}

pub(super) fn graph(workflow: Workflow, args: &GraphArgs) -> Status {
    let diagram = match args.workflow.apply(workflow).and_then(|workflow| workflow.diagram()) {
        Ok(diagram) => diagram,
        Err(error) => return output::fail(&error),
    };
    let text = match args.format {
        Format::Mermaid => Ok(diagram.mermaid()),
        Format::Dot => Ok(diagram.dot()),
        Format::Svg => diagram.svg(),
    };
    match text {
        Ok(text) => output::print(text.trim_end()),
        Err(limit) => {
            output::error(limit);
            Status::BadUsage
        }
    }
}
