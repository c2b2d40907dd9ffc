//! The flags that send a run to Temporal.

use std::sync::{Arc, Mutex};

use serde_json::{Map, Value, json};

use super::supervise::{ControllerArgs, Supervision};
use crate::cli::connect::{ConnectArgs, HEADING};
use crate::cli::output::{self, Status};
use crate::controller::{Controller, ControllerState};
use crate::model::sync::lock;
use crate::model::text::{Printable, counted};
use crate::report::{Error, Run};
use crate::temporal::{self, Client, WorkerReport};
use crate::workflow::Workflow;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = HEADING)]
#[cfg_attr(feature = "journal", command(mut_args(without_journal)))]
pub(super) struct TemporalArgs {
    #[command(flatten)]
    connect: ConnectArgs,

    /// Follow a run that was started before, with the same targets and pipeline file
    #[arg(long, value_name = "RUN_ID", requires = "temporal", conflicts_with = "workers")]
    attach: Option<String>,

    /// Start the run without a journal, print its id and exit
    #[arg(long, requires = "temporal", conflicts_with_all = ["attach", "json", "max_failures", "workers"])]
    detach: bool,

    #[arg(skip)]
    tallies: Arc<Mutex<Vec<WorkerReport>>>,
}

/// A journal is kept by the client that starts the run, for as long as that lasts.
#[cfg(feature = "journal")]
fn without_journal(flag: clap::Arg) -> clap::Arg {
    match flag.get_id().as_str() {
        "attach" | "detach" => flag.conflicts_with_all([
            "journal",
            "resume",
            "resume_or_start",
            "rerun",
            "reuse",
            "dry_run",
        ]),
        _ => flag,
    }
}

impl TemporalArgs {
    /// The workflow with its journal as these flags have it.
    pub(super) fn apply(&self, mut workflow: Workflow) -> Workflow {
        if self.detach || self.attach.is_some() {
            workflow.forget_journal();
        }
        if self.is_wanted() { workflow.on_other_machines() } else { workflow }
    }

    pub(super) fn is_wanted(&self) -> bool {
        !self.connect.temporal.is_empty()
    }

    pub(super) fn is_detached(&self) -> bool {
        self.detach
    }

    async fn client(&self, workflow: &Workflow) -> Result<Client, Error> {
        workflow.plan()?;
        let config = self.connect.config(workflow)?;
        temporal::prepare::check_under(workflow, &config)?;
        Client::connect(config).await
    }

    pub(super) async fn run(
        &self,
        workflow: &Workflow,
        controller: &ControllerArgs,
        supervision: &mut Supervision,
        has_journal: bool,
    ) -> Result<Run, Error> {
        let mut group = self.client(workflow).await?.group(workflow);
        group.tallies = Arc::clone(&self.tallies);
        let mut hint = group.run_id().filter(|_| !has_journal).map(str::to_owned);
        if let Some(run_id) = &self.attach {
            (group, hint) = (group.attach(run_id), None);
        }
        if let Some(workers) = controller.workers.filter(|workers| workers.min > 1) {
            output::say(format_args!("waiting for {}", counted(workers.min, "worker")));
        }
        let supervisor = Controller::with_group(group).on_transition(move |step| {
            if let Some(id) = hint.take_if(|_| matches!(step.to, ControllerState::Running)) {
                output::say(format_args!(
                    "the run outlives this client; to follow it again, add `--attach {id}`"
                ));
            }
        });
        let result = supervision.run(supervisor, controller).await;
        for WorkerReport { name, attempts, lost, bans } in lock(&self.tallies).iter() {
            let trouble = match lost {
                0 => String::new(),
                _ => format!(", {lost} lost, banned {}", counted(*bans as usize, "time")),
            };
            let attempts = counted(*attempts as usize, "attempt");
            output::say(format_args!("worker {}: {attempts}{trouble}", Printable(name)));
        }
        result
    }

    pub(super) async fn start(&self, workflow: Result<Workflow, Error>) -> Status {
        let started = async {
            let workflow = workflow?;
            self.client(&workflow).await?.start(&workflow).await
        };
        started.await.map_or_else(|error| output::fail(&error), |run| output::print(run.id()))
    }

    pub(super) fn add_json(&self, outcome: &mut Map<String, Value>) {
        if self.is_wanted() {
            outcome.insert("workers".to_owned(), json!(*lock(&self.tallies)));
        }
    }
}
