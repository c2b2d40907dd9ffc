//! The flags with which `run` and `worker` profile their own process.

use std::path::{Path, PathBuf};

use super::output;
use crate::model::problem::{Problem, ProblemKind};
use crate::model::text::Printable;
use crate::observe::profiler::{Listener, Profiler, ProfilerStop};
use crate::report::Error;
use crate::workflow::Workflow;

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

/// Dropping it stops listening, and finishes what is being recorded.
#[derive(Default)]
#[must_use]
pub(super) struct Profiling {
    listener: Option<Listener>,
    profilers: Vec<Profiler>,
}

impl Profiling {
    pub(super) fn add(&mut self, profiler: Profiler) {
        self.profilers.push(profiler);
    }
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

    pub(super) fn profiler(&self) -> Profiler {
        let program = || {
            let path = std::env::args_os().next()?;
            Some(Path::new(&path).file_stem()?.to_string_lossy().into_owned())
        };
        let stage = self.stage.clone().or_else(program).unwrap_or_else(|| "main".to_owned());
        Profiler::new(stage, &self.profile_dir)
    }
}
