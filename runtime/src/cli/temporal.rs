//! The `worker` command, and the flags of `run` that send it to Temporal.

use std::env;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::{Map, Value, json};
use tokio::sync::oneshot;

use super::output::{self, Status};
use super::signals::Interrupts;
use super::supervise::{ControllerArgs, Supervision};
use crate::Workflow;
use crate::controller::{Controller, ControllerState};
use crate::data::problem::{Problem, ProblemKind};
use crate::data::sync::lock;
use crate::data::text::{Printable, counted};
use crate::report::{Error, Run};
use crate::temporal::{self, ApiKey, Client, ClientConfig, Worker, WorkerReport};
use crate::tree::Tree;

/// A flag would show the key to everyone who can list processes.
const KEY_VARIABLE: &str = "TEMPORAL_API_KEY";
const HEADING: &str = "Temporal";

/// The flags that clients and workers share.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = HEADING)]
struct ConnectArgs {
    /// Use the Temporal server at this address; several are tried in order. An API key is read
    /// from TEMPORAL_API_KEY
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    temporal: Vec<String>,

    /// The Temporal namespace
    #[arg(long, value_name = "NAME", requires = "temporal")]
    namespace: Option<String>,

    /// Keeps different programs' workers apart [default: the program's name]
    #[arg(long, value_name = "NAME", requires = "temporal")]
    queue_prefix: Option<String>,

    /// Where large values go: a shared folder, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "PLACE", requires = "temporal")]
    store: Option<String>,

    /// Connect with TLS
    #[arg(long, requires = "temporal")]
    tls: bool,

    /// Change a key of `client:`, such as `blocked_servers=[w3]` or `tls.ca=ca.pem`
    #[arg(long, value_name = "KEY=VALUE", requires = "temporal")]
    client: Vec<String>,
}

impl ConnectArgs {
    fn config(&self, workflow: &Workflow) -> Result<ClientConfig, Error> {
        let mut config = workflow.client_config()?;
        for setting in &self.client {
            // The value is left out of the place, for someone may try an API key here.
            let (key, value) =
                setting.split_once('=').ok_or_else(|| usage("`--client` takes KEY=VALUE"))?;
            let tree = Tree::from_setting(key, value, &format!("--client {key}"));
            config = config.with_tree(&tree.map_err(usage)?).map_err(Error::invalid)?;
        }
        config.initial_peers.clone_from(&self.temporal);
        config.namespace = self.namespace.clone().unwrap_or(config.namespace);
        config.queue_prefix = self.queue_prefix.clone().unwrap_or(config.queue_prefix);
        config.store = self.store.clone().or(config.store);
        if self.tls {
            config.tls.get_or_insert_default();
        }
        if let Some(key) = env::var_os(KEY_VARIABLE).filter(|key| !key.is_empty()) {
            config.api_key = Some(ApiKey::new(key.to_string_lossy()));
        }
        Ok(config)
    }
}

fn usage(message: impl ToString) -> Error {
    Error::invalid(vec![Problem::new(ProblemKind::Setting, message.to_string())])
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = HEADING)]
#[cfg_attr(feature = "journal", command(mut_arg("temporal", |flag| flag.conflicts_with_all(["journal", "resume"]))))]
pub(super) struct TemporalArgs {
    #[command(flatten)]
    connect: ConnectArgs,

    /// Follow a run that was started before, with the same targets and pipeline file
    #[arg(long, value_name = "RUN_ID", requires = "temporal", conflicts_with = "workers")]
    attach: Option<String>,

    /// Start the run, print its id and exit
    #[arg(long, requires = "temporal", conflicts_with_all = ["attach", "json", "max_failures", "workers"])]
    pub(super) detach: bool,

    #[arg(skip)]
    tallies: Arc<Mutex<Vec<WorkerReport>>>,
}

impl TemporalArgs {
    pub(super) fn is_wanted(&self) -> bool {
        !self.connect.temporal.is_empty()
    }

    async fn client(&self, workflow: &Workflow) -> Result<Client, Error> {
        temporal::check(workflow)?;
        Client::connect(self.connect.config(workflow)?).await
    }

    pub(super) async fn run(
        &self,
        workflow: &Workflow,
        controller: &ControllerArgs,
        supervision: &mut Supervision,
    ) -> Result<Run, Error> {
        let mut group = self.client(workflow).await?.group(workflow);
        group.tallies = Arc::clone(&self.tallies);
        let mut hint = group.run_id().map(str::to_owned);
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

#[derive(Debug, clap::Args)]
#[command(mut_arg("temporal", |address| address.required(true)))]
pub(super) struct WorkerArgs {
    /// This worker's name; it takes the place of an earlier one that has the same
    #[arg(long)]
    name: String,

    /// A label that clients may require; may be repeated
    #[arg(long, value_name = "LABEL", value_delimiter = ',')]
    label: Vec<String>,

    /// How many attempts it runs at once [default: the number of cores, at least 4]
    #[arg(long, value_name = "N")]
    slots: Option<NonZeroUsize>,

    /// Take the settings under `client:` from this pipeline file
    #[arg(long, value_name = "FILE")]
    pipeline: Option<PathBuf>,

    #[cfg(feature = "profiler")]
    #[command(flatten)]
    control: super::profile::ControlArgs,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub(super) async fn worker(workflow: Workflow, args: WorkerArgs) -> Status {
    serve(workflow, &args).await.map_or_else(|error| output::fail(&error), |()| Status::Success)
}

async fn serve(mut workflow: Workflow, args: &WorkerArgs) -> Result<(), Error> {
    if let Some(path) = &args.pipeline {
        workflow = workflow.with_yaml_file(path)?;
    }
    let config = args.connect.config(&workflow)?;
    #[cfg(feature = "profiler")]
    let (workflow, _profiling) = args.control.apply(workflow)?;
    let mut worker = args.label.iter().fold(Worker::new(workflow, &args.name), Worker::label);
    if let Some(slots) = args.slots {
        worker = worker.slots(slots.get());
    }
    let (stop, stopped) = oneshot::channel();
    let _interrupts = Interrupts::listen(move || _ = stop.send(()));
    let shutdown = async {
        // Without a listener no signal comes.
        if stopped.await.is_err() {
            std::future::pending::<()>().await;
        }
    };
    worker.serve(config, shutdown).await
}
