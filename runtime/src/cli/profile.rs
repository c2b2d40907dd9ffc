//! The `profile` command, which steers the profilers of other processes.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::output::{self, Status};
use crate::encoding::tree::duration;
use crate::exec::fault::FaultPlan;
use crate::model::duration::since_1970;
use crate::model::text::Printable;
use crate::model::value::BoxError;
use crate::observe::profiler::{Delivery, ProfilerControlClient, ProfilerStart, ProfilerStop};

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
        let now = since_1970(SystemTime::now());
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
