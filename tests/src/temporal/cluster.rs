//! One test's queue, folder and worker processes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use opweave::temporal::{Client, RemoteRun};
use opweave::{ClientConfig, Error, Run, Workflow};
use tempfile::TempDir;

use super::ops::{Amount, Diary, POLL, numerals};
use super::server::{Process, Server, temporal_cli};

pub(super) fn n(n: usize) -> Amount {
    Amount { n }
}

/// Turns a hang into a failure. No test comes near it.
pub(super) async fn bounded<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future).await.expect("the test hangs")
}

pub(super) struct Cluster {
    pub(super) workers: BTreeMap<String, Process>,
    pub(super) config: ClientConfig,
    pub(super) diary: Diary,
    /// Further variables for the processes.
    pub(super) environment: Vec<(&'static str, String)>,
    pub(super) folder: TempDir,
}

impl Cluster {
    /// On the shared server, with these workers of four slots.
    pub(super) fn new(workers: &[&str]) -> Cluster {
        let mut cluster = Cluster::at(&Server::shared().address());
        workers.iter().for_each(|name| cluster.add(name, "--slots 4"));
        cluster
    }

    pub(super) fn at(address: &str) -> Cluster {
        static QUEUES: AtomicU32 = AtomicU32::new(0);
        let mut config = ClientConfig::new(address);
        config.queue_prefix = format!("test-{}", QUEUES.fetch_add(1, Ordering::Relaxed));
        config.ping_timeout = Duration::from_secs(10);
        let folder = TempDir::new().unwrap();
        let diary = Diary { folder: folder.path().to_owned(), name: String::new() };
        Cluster { workers: BTreeMap::new(), config, diary, environment: Vec::new(), folder }
    }

    /// Gives the runs a store, in the cluster's folder.
    pub(super) fn use_store(&mut self) {
        self.config.store = Some(self.folder.path().join("store").display().to_string());
    }

    /// The test program, with these words and then the flags that lead to this cluster.
    pub(super) fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_integration"));
        command.args(words.split_whitespace()).current_dir(&self.folder).stdin(Stdio::null());
        command.args(["--temporal", &self.config.initial_peers[0]]);
        command.args(["--queue-prefix", &self.config.queue_prefix]);
        command.envs(self.environment.iter().cloned());
        command
    }

    /// Starts a worker process.
    pub(super) fn add(&mut self, name: &str, flags: &str) {
        let mut command = self.command(&format!("worker --name {name} {flags}"));
        // An earlier worker of this name keeps its own file.
        let _ = std::fs::remove_file(self.log(name));
        let log = std::fs::File::create(self.log(name)).unwrap();
        let worker = command.env("WORKER_NAME", name).stderr(log).spawn().unwrap();
        self.workers.insert(name.to_owned(), Process(worker));
    }

    pub(super) fn log(&self, worker: &str) -> PathBuf {
        self.folder.path().join(format!("{worker}.log"))
    }

    pub(super) async fn until_logged(&self, worker: &str, text: &str) {
        bounded(async {
            while !std::fs::read_to_string(self.log(worker)).unwrap().contains(text) {
                tokio::time::sleep(POLL).await;
            }
        })
        .await;
    }

    /// What Temporal's own CLI prints.
    pub(super) fn ask(&self, words: &str) -> String {
        let mut command = Command::new(temporal_cli());
        command.args(words.split_whitespace()).args(["--address", &self.config.initial_peers[0]]);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// A client, once the server lists every worker. A single one is waited for by the run.
    pub(super) async fn client(&self) -> Client {
        self.ready().await;
        Client::connect(self.config.clone()).await.unwrap()
    }

    async fn ready(&self) {
        let queue = opweave::__private::queue_of(&self.config.queue_prefix);
        let question = format!(
            "task-queue describe --legacy-mode --task-queue-type-legacy activity -o json -t {queue}"
        );
        let all_poll = || {
            let pollers = self.ask(&question);
            self.workers.keys().all(|name| pollers.contains(&format!("\"{name} slots=")))
        };
        bounded(async {
            while self.workers.len() > 1 && !all_poll() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        })
        .await;
    }

    /// Gives the workflow what the ops need, with so many `numerals`.
    pub(super) fn equip(&self, workflow: Workflow, items: usize) -> Workflow {
        workflow.resource(self.diary.clone()).params::<numerals>(n(items))
    }

    pub(super) async fn start(&self, workflow: &Workflow) -> RemoteRun {
        bounded(self.client().await.start(workflow)).await.unwrap()
    }

    pub(super) async fn run(&self, workflow: &Workflow) -> Result<Run, Error> {
        bounded(self.client().await.run(workflow)).await
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for name in self.workers.keys().filter(|_| std::thread::panicking()) {
            let log = std::fs::read_to_string(self.log(name));
            eprintln!("the worker {name} said:\n{}", log.unwrap_or_default());
        }
    }
}

#[track_caller]
pub(super) fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
