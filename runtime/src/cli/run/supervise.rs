//! The flags of `run` that go to the controller.

use std::str::FromStr;
use std::sync::{Arc, Mutex};

use crate::cli::output;
use crate::cli::signals::Interrupts;
use crate::controller::{
    Controller, ControllerState, ControllerStateKind, ElasticScaling, FixedScaling, WorkerGroup,
};
use crate::model::sync::lock;

#[derive(Debug, clap::Args)]
pub(super) struct ControllerArgs {
    /// How many attempts may run at once; a range takes what is on offer
    #[arg(long, value_name = "N|MIN..MAX")]
    pub(super) workers: Option<Workers>,

    /// Restart a failed run up to N times, keeping its finished work
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_failures: u32,
}

/// Both ends count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Workers {
    pub(super) min: usize,
    pub(super) max: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("write a number from 1, or a range such as `2..8` with the smaller number first")]
pub(super) struct BadWorkers;

impl FromStr for Workers {
    type Err = BadWorkers;

    fn from_str(text: &str) -> Result<Workers, BadWorkers> {
        let (min, max) = text.split_once("..=").or(text.split_once("..")).unwrap_or((text, text));
        match (min.parse(), max.parse()) {
            (Ok(min @ 1..), Ok(max)) if min <= max => Ok(Workers { min, max }),
            _ => Err(BadWorkers),
        }
    }
}

/// What the command line keeps of a supervised run, besides its result.
#[derive(Default)]
pub(super) struct Supervision {
    interrupts: Option<Interrupts>,
    states: Arc<Mutex<Vec<ControllerStateKind>>>,
}

impl Supervision {
    /// Runs `controller` as the flags say. An interrupt aborts it, which runs cleanup.
    pub(super) async fn run<G: WorkerGroup>(
        &mut self,
        controller: Controller<G>,
        args: &ControllerArgs,
    ) -> Result<G::Output, G::Error> {
        let controller = match args.workers {
            Some(Workers { min, max }) if min < max => {
                controller.scaling(ElasticScaling::new(min, max))
            }
            Some(Workers { max, .. }) => controller.scaling(FixedScaling::new(max)),
            None => controller,
        };
        let handle = controller.handle();
        self.interrupts = Some(Interrupts::listen(move || handle.abort()));

        let states = Arc::clone(&self.states);
        lock(&states).push(ControllerStateKind::INITIAL);
        let controller = controller.max_failures(args.max_failures).on_transition(move |step| {
            lock(&states).push(step.to.kind());
            match step.to {
                ControllerState::Restarting(failure) => {
                    output::say(format_args!("{failure}\nrestarting from the finished work"));
                }
                ControllerState::Rescheduling(failure) => {
                    output::say(format_args!("{failure}\ntrying again"));
                }
                _ => {}
            }
        });
        controller.run().await
    }

    pub(super) fn was_interrupted(&self) -> bool {
        self.interrupts.as_ref().is_some_and(Interrupts::were_seen)
    }

    /// The names of the states that were passed, for `--json`.
    pub(super) fn states(&self) -> serde_json::Value {
        lock(&self.states).iter().map(|state| state.name()).collect()
    }
}
