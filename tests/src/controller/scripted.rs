//! A worker group that does as a script says, and a log of the controller's moves.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opweave::Controller;
use opweave::controller::ControllerState;
use opweave::controller::{ControllerError, RunAttempt, ScalingDecision, WorkerGroup};
use tokio::time::{Instant, sleep_until, timeout};

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Trouble {
    #[error("{0}")]
    Scripted(&'static str),
    #[error(transparent)]
    Controller(#[from] ControllerError),
}

#[derive(Clone, Copy)]
pub(super) enum Act {
    Succeed,
    Fail(&'static str),
    Hang,
}

impl Act {
    async fn play(self) -> Result<(), Trouble> {
        match self {
            Self::Succeed => Ok(()),
            Self::Fail(message) => Err(Trouble::Scripted(message)),
            Self::Hang => pending().await,
        }
    }
}

/// Once a list has run out, the group succeeds.
pub(super) struct Scripted {
    /// From which second on how many workers are on offer.
    pub(super) offers: Vec<(u64, usize)>,
    pub(super) starts: VecDeque<Act>,
    pub(super) runs: VecDeque<Act>,
    pub(super) run_time: Duration,
    pub(super) shutdown: Act,
    pub(super) calls: Arc<Mutex<Vec<String>>>,
    pub(super) born: Instant,
    pub(super) ends: Option<Instant>,
}

impl Default for Scripted {
    fn default() -> Self {
        Self {
            offers: vec![(0, 4)],
            starts: VecDeque::new(),
            runs: VecDeque::new(),
            run_time: Duration::from_secs(10),
            shutdown: Act::Succeed,
            calls: Arc::default(),
            born: Instant::now(),
            ends: None,
        }
    }
}

impl Scripted {
    fn note(&self, call: impl Into<String>) {
        self.calls.lock().unwrap().push(call.into());
    }
}

impl WorkerGroup for Scripted {
    type Output = ();
    type Error = Trouble;

    async fn capacity(&mut self) -> usize {
        self.note("capacity");
        let now = self.born.elapsed().as_secs();
        self.offers.iter().rfind(|(from, _)| *from <= now).map_or(0, |&(_, workers)| workers)
    }

    async fn start(&mut self, attempt: &RunAttempt, size: &ScalingDecision) -> Result<(), Trouble> {
        self.note(format!("start {} with {:?}", attempt.number(), size.workers()));
        self.starts.pop_front().unwrap_or(Act::Succeed).play().await?;
        self.ends.get_or_insert(Instant::now() + self.run_time);
        Ok(())
    }

    async fn wait(&mut self) -> Result<(), Trouble> {
        sleep_until(self.ends.expect("the group was started")).await;
        self.ends = None;
        self.runs.pop_front().unwrap_or(Act::Succeed).play().await
    }

    async fn abort(&mut self) -> Option<Trouble> {
        self.note("abort");
        None
    }

    async fn shut_down(&mut self) -> Result<(), Trouble> {
        self.note("shut down");
        self.shutdown.play().await
    }

    fn is_fatal(&self, error: &Trouble) -> bool {
        *error == Trouble::Scripted("fatal")
    }
}

pub(super) struct Entry {
    pub(super) at: Duration,
    pub(super) state: ControllerState,
    pub(super) attempt: RunAttempt,
}

pub(super) struct Played {
    pub(super) result: Result<(), Trouble>,
    pub(super) entries: Vec<Entry>,
    pub(super) calls: Vec<String>,
}

impl Played {
    /// The states after the initial one.
    pub(super) fn path(&self) -> String {
        let names: Vec<_> = self.entries.iter().map(|entry| entry.state.kind().name()).collect();
        names.join(" ")
    }

    /// When the state of that name was entered, in milliseconds.
    pub(super) fn times(&self, name: &str) -> Vec<u128> {
        let entries = self.entries.iter().filter(|entry| entry.state.kind().name() == name);
        entries.map(|entry| entry.at.as_millis()).collect()
    }

    pub(super) fn calls_of(&self, method: &str) -> Vec<&str> {
        self.calls.iter().map(String::as_str).filter(|call| call.starts_with(method)).collect()
    }
}

pub(super) async fn play(
    group: Scripted,
    configure: impl FnOnce(Controller<Scripted>) -> Controller<Scripted>,
) -> Played {
    let (calls, born) = (group.calls.clone(), group.born);
    let (log, entries) = std::sync::mpsc::channel();
    let controller = configure(Controller::with_group(group)).on_transition(move |step| {
        let (state, attempt) = (step.to.clone(), step.attempt.clone());
        log.send(Entry { at: born.elapsed(), state, attempt }).unwrap();
    });
    let run = timeout(Duration::from_secs(86_400), tokio::spawn(controller.run()));
    let result = run.await.expect("the controller ends within a virtual day").unwrap();
    let calls = calls.lock().unwrap().clone();
    Played { result, entries: entries.try_iter().collect(), calls }
}
