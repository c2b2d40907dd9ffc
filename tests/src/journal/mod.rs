//! The journal: resuming, the cache, crashes and bad conditions.

mod cache;
mod changes;
mod conditions;
mod crash;
mod doubts;
mod format;
mod keys;
mod random;
mod resume;
mod sharing;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use opweave::{FaultPlan, Report, Workflow};
use tempfile::TempDir;

/// What ran. Ops get it as a resource.
#[derive(Clone, Default)]
struct Calls(Arc<Mutex<Vec<String>>>);

impl Calls {
    fn note(&self, call: impl ToString) {
        self.0.lock().unwrap().push(call.to_string());
    }

    /// The calls since the last time, sorted.
    fn take(&self) -> String {
        let mut calls = std::mem::take(&mut *self.0.lock().unwrap());
        calls.sort();
        calls.join(" ")
    }
}

/// A journal of a test's own.
struct Desk {
    folder: TempDir,
    calls: Calls,
}

impl Desk {
    fn new() -> Desk {
        Desk { folder: TempDir::new().unwrap(), calls: Calls::default() }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("journal.db")
    }

    fn sql(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path()).unwrap()
    }

    fn set_up(&self, workflow: Workflow) -> Workflow {
        workflow.resource(self.calls.clone()).journal(self.path())
    }

    /// Runs, with whatever outcome. Gives the report and what ran.
    async fn run(&self, workflow: Workflow) -> (Report, String) {
        let report = match self.set_up(workflow).run().await {
            Ok(run) => run.report().clone(),
            Err(error) => error.report().unwrap_or_else(|| panic!("{error}")).clone(),
        };
        (report, self.calls.take())
    }

    /// Leaves a run behind in which `node` has failed.
    async fn fail_at(&self, node: &str, workflow: Workflow) {
        let (report, _) = self.run(workflow.faults(FaultPlan::new().fail(node, 1))).await;
        assert!(!report.is_ok());
    }

    /// Resumes the latest unfinished run, which must succeed.
    async fn resume(&self, workflow: Workflow) -> (Report, String) {
        let (report, calls) = self.run(workflow.resume_latest()).await;
        assert!(report.is_ok(), "{:?}", report.failures().collect::<Vec<_>>());
        (report, calls)
    }
}

fn reason(report: &Report, node: &str) -> String {
    report.node(node).unwrap().rerun_reason().map_or("none".to_owned(), ToString::to_string)
}
