//! What the tests of the core share.

use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Duration;

use opweave::{Error, NodeState, Report, Run};
use tokio::time::Instant;
use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The report of a run, however it ended.
pub(crate) fn report(result: &Result<Run, Error>) -> &Report {
    match result {
        Ok(run) => run.report(),
        Err(error) => error.report().unwrap_or_else(|| panic!("nothing ran: {error}")),
    }
}

pub(crate) fn state(report: &Report, id: &str) -> NodeState {
    report.node(id).unwrap_or_else(|| panic!("no node `{id}`")).state()
}

pub(crate) fn ids(report: &Report) -> Vec<&str> {
    let mut ids: Vec<&str> = report.nodes().iter().map(|node| node.id()).collect();
    ids.sort_unstable();
    ids
}

/// Call before setting a subscriber. While there is just one, tracing lets the first thread that
/// reaches a call decide for all whether it is enabled, and that may be the thread of another test.
pub(crate) fn allow_scoped_subscribers() {
    static SECOND: OnceLock<Dispatch> = OnceLock::new();
    SECOND.get_or_init(|| Dispatch::new(NoSubscriber::new()));
}

/// What happened, and when in tokio's time.
#[derive(Clone)]
pub(crate) struct Log(Instant, Arc<Mutex<Vec<(String, Duration)>>>);

impl Log {
    pub(crate) fn new() -> Log {
        Log(Instant::now(), Arc::default())
    }

    pub(crate) fn note(&self, what: impl ToString) {
        self.1.lock().unwrap().push((what.to_string(), self.0.elapsed()));
    }

    pub(crate) fn entries(&self) -> Vec<String> {
        self.1.lock().unwrap().iter().map(|(what, _)| what.clone()).collect()
    }

    pub(crate) fn times(&self, wanted: &str) -> Vec<Duration> {
        self.1
            .lock()
            .unwrap()
            .iter()
            .filter(|(what, _)| what == wanted)
            .map(|&(_, at)| at)
            .collect()
    }
}

/// Holds blocking code until it is opened.
#[derive(Clone, Default)]
pub(crate) struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub(crate) fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    /// A gate that nobody opens fails its test, which would otherwise hang.
    pub(crate) fn wait(&self) {
        let waited =
            self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), secs(300), |open| !*open);
        assert!(!waited.unwrap().1.timed_out(), "the gate was never opened");
    }
}
