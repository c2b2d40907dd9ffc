//! The flags of `run` that are about its journal.

use std::path::PathBuf;
use std::sync::Arc;

use crate::cli::args::WorkflowArgs;
use crate::cli::output;
use crate::model::failure::Failure;
use crate::model::random;
use crate::model::record::NodeState;
use crate::model::text::{Printable, counted};
use crate::report::{Error, Report};
use crate::store::journal::{Flags, Journal, JournalError, NodeStatus};
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
pub(super) struct JournalArgs {
    /// Record the run in this SQLite file, so that it can be resumed and ops can be cached
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,

    /// Go on with this run of the journal, with its targets, pipeline file, `--set` and `--input` [default: its latest unfinished run]
    #[arg(long, value_name = "RUN_ID")]
    resume: Option<Option<String>>,

    /// Resume the latest run if it is unfinished, and otherwise start a new one
    #[arg(long = "continue", conflicts_with = "resume")]
    resume_or_start: bool,

    /// Ignore this node's stored and cached results; repeatable
    #[arg(long, value_name = "NODE")]
    rerun: Vec<String>,

    /// Accept this node's stored results although its code or files have changed; repeatable
    #[arg(long, value_name = "NODE")]
    reuse: Vec<String>,
}

impl JournalArgs {
    /// Also gives the flags in effect: those that a resumed run has recorded, under the `given` ones.
    pub(super) fn apply(
        &self,
        workflow: Workflow,
        given: &WorkflowArgs,
    ) -> Result<(Workflow, WorkflowArgs), Error> {
        let workflow = self.journal.iter().fold(workflow, Workflow::journal);
        let workflow = self.reuse.iter().fold(workflow, |workflow, node| workflow.reuse([node]));
        let workflow = self.rerun.iter().fold(workflow, |workflow, node| workflow.rerun([node]));
        let mut workflow = match &self.resume {
            Some(Some(id)) => workflow.resume(id),
            Some(None) => workflow.resume_latest(),
            None if self.resume_or_start => workflow.resume_or_start(),
            None => workflow,
        };
        if workflow.journal_path().is_none() {
            return Ok((workflow, given.clone()));
        } else if !self.rerun.is_empty() && self.resume.is_none() && !self.resume_or_start {
            output::say(
                "note: this is a new run, which reuses only what has `cache`; to repeat one step of the last run, add `--resume`",
            );
        }
        let program = program(&workflow);
        // Flags that choose nodes say which run is meant. Without them, any run of this program may be.
        let chooses_nodes = !given.targets.is_empty() || given.pipeline.is_some();
        let names =
            given.nodes(workflow.clone()).unwrap_or_else(|| Arc::clone(&workflow.graph().names));
        let whose = (!chooses_nodes).then_some(program);
        if !workflow.is_resuming()
            && let Ok(Some((id, _))) = workflow.clone().resume_or_start().choose_run(&names, whose)
        {
            output::say(Printable(format_args!(
                "note: this is a new run, and the last one is unfinished; to reuse its work, add `--resume {id}`"
            )));
        }
        // Without its run, a resume lacks its flags too, and would complain of those.
        let recorded = workflow.choose_run(&names, whose)?.and_then(|(_, flags)| flags);
        let args = under(given, recorded.unwrap_or_default());
        let repeated = args
            .set
            .iter()
            .chain(&args.inputs)
            .filter(|it| !given.set.contains(it) && !given.inputs.contains(it));
        workflow.settings_mut().recorded = repeated.cloned().collect();
        let pipeline = args
            .pipeline
            .as_ref()
            .map(|file| std::path::absolute(file).unwrap_or_else(|_| file.clone()).into());
        let WorkflowArgs { targets, set, inputs, .. } = args.clone();
        Ok((workflow.recording(Flags { program, targets, pipeline, set, inputs }), args))
    }

    pub(super) fn has_journal(&self, workflow: &Workflow) -> bool {
        self.journal.is_some() || workflow.journal_path().is_some()
    }
}

/// Stands for a program's workflow, before any flag.
fn program(workflow: &Workflow) -> u64 {
    let names = workflow.graph().names.iter();
    random::mix(0, names.flat_map(|name| name.bytes().chain([0])).map(u64::from))
}

fn under(given: &WorkflowArgs, recorded: Flags) -> WorkflowArgs {
    let merged = |mut recorded: Vec<String>, given: &[String]| {
        let key = |setting: &str| setting.split('=').next().map(str::to_owned);
        recorded.retain(|old| given.iter().all(|new| key(new) != key(old)));
        [&recorded, given].concat()
    };
    WorkflowArgs {
        targets: if given.targets.is_empty() { recorded.targets } else { given.targets.clone() },
        pipeline: given.pipeline.clone().or(recorded.pipeline.map(PathBuf::from)),
        set: merged(recorded.set, &given.set),
        inputs: merged(recorded.inputs, &given.inputs),
        faults: given.faults.clone(),
    }
}

/// Says what the journal has of a run that did not succeed, and how to go on with it.
pub(super) fn suggest_resume(error: &Error) {
    let Some(report) = error.report() else { return };
    let stored = match failed_write(report) {
        None => "its finished work is in the journal".to_owned(),
        Some(error) => what_is_stored(error, report.run_id())
            .unwrap_or_else(|_| "the journal lacks some of its finished work".to_owned()),
    };
    let id = report.run_id();
    output::say(Printable(format_args!("{stored}; repeat this command with `--resume {id}`")));
}

fn failed_write(report: &Report) -> Option<&JournalError> {
    let failures = report.failures().map(|(_, failure)| failure);
    let mut with_items =
        failures.flat_map(|failure| failure.items().map(|(_, item)| item).chain([failure]));
    with_items.find_map(Failure::downcast_ref)
}

/// As the file itself tells it.
fn what_is_stored(error: &JournalError, run: &str) -> Result<String, JournalError> {
    let nodes = Journal::open(error.path())?.nodes(run)?;
    let (whole, rest): (Vec<_>, Vec<_>) =
        nodes.iter().partition(|node| node.status == NodeStatus::Settled(NodeState::Succeeded));
    let begun = rest.iter().filter(|node| node.stored_items > 0);
    let items: String = begun
        .map(|node| format!(" and {} of `{}`", counted(node.stored_items, "item"), node.id))
        .collect();
    Ok(format!(
        "the journal could not take all of its work: it has {} of {}{items}",
        whole.len(),
        counted(nodes.len(), "node")
    ))
}
