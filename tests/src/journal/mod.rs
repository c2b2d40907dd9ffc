//! The journal: resuming, the cache, crashes and bad conditions.

mod cache;
mod changes;
mod children;
mod conditions;
mod crash;
mod edits;
mod files;
mod format1;
mod inputs;
mod keys;
mod looking;
mod pace;
mod random;
mod resume;
mod second_day;
mod sharing;
mod stale;
mod streams;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use opweave::{FaultPlan, Report, Workflow};
use tempfile::TempDir;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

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

impl io::Write for Calls {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.note(String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs one test of this binary in a process of its own, under the shell's `limits`. The test finds
/// `path` in [`VICTIM`].
#[cfg(unix)]
fn under_limits(limits: &str, test: &str, path: &std::path::Path) -> std::process::Output {
    std::process::Command::new("sh")
        .args(["-c", &format!(r#"{limits}; exec "$@""#), "sh"])
        .arg(std::env::current_exe().unwrap())
        .args([test, "--nocapture"])
        .env(VICTIM, path)
        .output()
        .unwrap()
}

const VICTIM: &str = "OPWEAVE_TEST_VICTIM";

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    fn pick(&mut self, from: &[usize]) -> Option<usize> {
        from.get(self.below(from.len().max(1))).copied()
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

    /// Runs, and gives what ran and the warnings.
    async fn listen(&self, workflow: Workflow) -> (String, String) {
        // While there is just one subscriber, tracing asks only the thread that first reaches a log
        // line whether anybody wants it, and that may be another test's.
        static SECOND: OnceLock<Dispatch> = OnceLock::new();
        SECOND.get_or_init(|| Dispatch::new(NoSubscriber::new()));

        let said = Calls::default();
        let writer = said.clone();
        let log = tracing_subscriber::fmt().with_ansi(false).with_max_level(tracing::Level::WARN);
        let (_, calls) = self
            .run(workflow)
            .with_subscriber(log.with_writer(move || writer.clone()).finish())
            .await;
        (calls, said.take())
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        path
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
