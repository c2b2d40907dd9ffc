//! The flags that profile this process, and the `profile` command, which steers others.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::output::{self, Status};
use crate::Workflow;
use crate::data::duration;
use crate::data::problem::{Problem, ProblemKind};
use crate::data::text::Printable;
use crate::data::value::BoxError;
use crate::fault::FaultPlan;
use crate::profiler::{
    Delivery, Listener, Profiler, ProfilerControlClient, ProfilerStart, ProfilerStop,
};
use crate::report::Error;

/// The flags of a process that can be told to profile itself.
#[derive(Debug, clap::Args)]
pub(super) struct ControlArgs {
    /// Obey `profile start` and `profile stop` here: tcp://127.0.0.1:PORT or ipc://PATH
    #[arg(long, value_name = "ENDPOINT")]
    control: Option<String>,

    /// Let other machines and users reach --control, which has no authentication
    #[arg(long, requires = "control")]
    control_public: bool,

    /// This process's name in profiles [default: the program's name]
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,

    /// The folder that --control writes below
    #[arg(long, value_name = "DIR", default_value = "profiles")]
    profile_dir: PathBuf,
}

/// The flags of `run`.
#[derive(Debug, clap::Args)]
pub(super) struct ProfilerArgs {
    /// Write a Chrome trace of the whole run, compressed if FILE ends in .gz
    #[arg(long, value_name = "FILE")]
    pub(super) trace: Option<PathBuf>,

    #[command(flatten)]
    control: ControlArgs,
}

/// Dropping it stops listening, and finishes what is being recorded.
#[derive(Default)]
#[must_use]
pub(super) struct Profiling {
    listener: Option<Listener>,
    profilers: Vec<Profiler>,
}

impl Drop for Profiling {
    fn drop(&mut self) {
        self.listener = None;
        // A write error was logged when it happened.
        let files = self.profilers.iter().flat_map(|profiler| profiler.stop(&ProfilerStop::any()));
        for path in files.flatten() {
            output::say(format_args!("profile: {}", Printable(path.display())));
        }
    }
}

impl ControlArgs {
    pub(super) fn apply(&self, workflow: Workflow) -> Result<(Workflow, Profiling), Error> {
        let Some(endpoint) = &self.control else { return Ok((workflow, Profiling::default())) };
        let profiler = self.profiler();
        let listen = if self.control_public { Profiler::listen_publicly } else { Profiler::listen };
        let listener = listen(&profiler, endpoint).map_err(|error| {
            Error::invalid(vec![
                Problem::new(ProblemKind::Setting, error.to_string()).at("--control"),
            ])
        })?;
        output::say(format_args!("profiler control: {}", Printable(listener.endpoint())));
        Ok((
            workflow.profiler(&profiler),
            Profiling { listener: Some(listener), profilers: vec![profiler] },
        ))
    }

    fn profiler(&self) -> Profiler {
        let program = || {
            let path = std::env::args_os().next()?;
            Some(Path::new(&path).file_stem()?.to_string_lossy().into_owned())
        };
        let stage = self.stage.clone().or_else(program).unwrap_or_else(|| "main".to_owned());
        Profiler::new(stage, &self.profile_dir)
    }
}

impl ProfilerArgs {
    pub(super) fn apply(&self, workflow: Workflow) -> Result<(Workflow, Profiling), Error> {
        let (workflow, mut profiling) = self.control.apply(workflow)?;
        let Some(path) = &self.trace else { return Ok((workflow, profiling)) };
        // A run that cannot start must not overwrite the last trace.
        workflow.check()?;
        // A profiler of its own, so that no remote stop cuts this trace short.
        let profiler = self.control.profiler();
        if let Err(error) = profiler.trace_to(path) {
            output::say(format_args!("warning: {error}; the run goes on without it"));
        }
        profiling.profilers.push(profiler.clone());
        Ok((workflow.profiler(&profiler), profiling))
    }
}

#[derive(Debug, clap::Subcommand)]
pub(super) enum ProfileCommand {
    /// Start recording in processes that run with --control
    Start(StartArgs),
    /// Finish recording, and write the traces
    Stop {
        /// Only the recording with this id [default: whichever is running]
        #[arg(long, value_name = "ID")]
        run_id: Option<String>,

        #[command(flatten)]
        stages: StageArgs,
    },
}

#[derive(Debug, clap::Args)]
pub(super) struct StartArgs {
    /// The recording's id [default: from the time]
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,

    /// Where the trace goes, below each stage's --profile-dir
    #[arg(long, value_name = "PATH", default_value = ProfilerStart::DEFAULT_TEMPLATE)]
    template: String,

    /// Also write an event log, in this folder below each stage's --profile-dir
    #[arg(long, value_name = "DIR")]
    event_dir: Option<String>,

    /// Write only the event log
    #[arg(long, requires = "event_dir")]
    no_trace: bool,

    /// Record only these nodes
    #[arg(long, value_name = "NODE", value_delimiter = ',')]
    ops: Vec<String>,

    #[command(flatten)]
    stages: StageArgs,
}

#[derive(Debug, clap::Args)]
pub(super) struct StageArgs {
    /// A process's name and its --control
    #[arg(long, value_name = "STAGE=ENDPOINT", required = true, num_args = 1.., value_parser = named_endpoint)]
    endpoint: Vec<(String, String)>,

    /// Tell only these stages [default: all]
    #[arg(long, value_name = "NAME", num_args = 1..)]
    stage: Vec<String>,

    /// How long to try to reach a stage
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration::parse)]
    connect_timeout: Duration,

    /// How long one send may take
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration::parse)]
    send_timeout: Duration,

    /// Tries after the first
    #[arg(long, value_name = "N", default_value_t = 5)]
    retries: u32,

    /// Inject the message faults that this YAML or JSON file lists
    #[arg(long, value_name = "FILE")]
    faults: Option<PathBuf>,
}

fn named_endpoint(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((stage, endpoint)) if !stage.is_empty() => Ok((stage.to_owned(), endpoint.to_owned())),
        _ => Err("name the stage, as in `train=tcp://127.0.0.1:7001`"),
    }
}

impl StartArgs {
    fn message(&self) -> ProfilerStart {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let run_id = self.run_id.clone().unwrap_or_else(|| format!("profile-{}", now.as_millis()));
        let mut start = ProfilerStart::new(run_id).trace_path_template(&self.template);
        start.event_dir.clone_from(&self.event_dir);
        start.enable_trace = !self.no_trace;
        if self.ops.is_empty() { start } else { start.ops(&self.ops) }
    }
}

impl StageArgs {
    fn client(&self) -> Result<ProfilerControlClient, BoxError> {
        let faults = self.faults.as_ref().map(FaultPlan::from_yaml_file).transpose()?;
        let client = ProfilerControlClient::new(self.endpoint.iter().cloned())?
            .faults(&faults.unwrap_or_default())?;
        Ok(client
            .connect_timeout(self.connect_timeout)
            .send_timeout(self.send_timeout)
            .retries(self.retries))
    }
}

pub(super) async fn profile(command: ProfileCommand) -> Status {
    let (ProfileCommand::Start(StartArgs { stages, .. }) | ProfileCommand::Stop { stages, .. }) =
        &command;
    let client = match stages.client() {
        Ok(client) => client,
        Err(error) => {
            output::error(error);
            return Status::BadUsage;
        }
    };
    let chosen: Vec<&str> = stages.stage.iter().map(String::as_str).collect();
    let broadcast = match &command {
        ProfileCommand::Start(args) => {
            let start = args.message();
            output::say(format_args!("starting `{}`", Printable(&start.run_id)));
            client.broadcast_start(start, &chosen).await
        }
        ProfileCommand::Stop { run_id, .. } => {
            client.broadcast_stop(ProfilerStop { run_id: run_id.clone() }, &chosen).await
        }
    };
    output::say(&broadcast);
    if broadcast.iter().any(|(_, delivery)| matches!(delivery, Delivery::Unknown)) {
        Status::BadUsage
    } else if broadcast.all_sent() {
        Status::Success
    } else {
        Status::Failed
    }
}
