//! The `worker` command.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use tokio::sync::oneshot;

use super::connect::ConnectArgs;
use super::output::{self, Status};
use super::signals::Interrupts;
use crate::report::Error;
use crate::temporal::Worker;
use crate::workflow::Workflow;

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
    control: super::profiling::ControlArgs,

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
