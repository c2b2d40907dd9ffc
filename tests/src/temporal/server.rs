//! Temporal's dev server on loopback, and other processes that must not outlive a test.

use std::env;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

/// A child process that is killed when it is dropped.
pub(crate) struct Process(pub(crate) Child);

impl Process {
    pub(crate) fn kill(&mut self) -> ExitStatus {
        let _ = self.0.kill();
        self.0.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A loopback port that was free a moment ago.
pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub(crate) fn temporal_cli() -> String {
    env::var("TEMPORAL_CLI").unwrap_or_else(|_| "temporal".into())
}

pub(crate) struct Server {
    pub(crate) port: u16,
    /// A shell that kills the server when its input closes, which it does even if the test
    /// process is killed or never drops this.
    keeper: Child,
}

impl Server {
    /// The one that tests share, each with a queue of its own.
    pub(crate) fn shared() -> &'static Server {
        static SHARED: LazyLock<Server> = LazyLock::new(|| Server::start(free_port(), None));
        &SHARED
    }

    pub(crate) fn start(port: u16, database: Option<&Path>) -> Server {
        let mut command = Command::new("sh");
        command.args([
            "-c",
            r#""$@" & exec >&-; read -r _; kill -9 $!; wait"#,
            "keeper",
            &temporal_cli(),
        ]);
        command.args([
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--log-level",
            "never",
        ]);
        command.args(["--port", &port.to_string()]).env("TEMPORAL_VERSION_CHECK_DISABLED", "1");
        for setting in [
            "frontend.enableServerVersionCheck=false",
            "history.transferProcessorMaxPollRPS=1000",
            "history.timerProcessorMaxPollRPS=1000",
            r#"history.timerProcessorMaxTimeShift="50ms""#,
        ] {
            command.args(["--dynamic-config-value", setting]);
        }
        if let Some(database) = database {
            command.arg("--db-filename").arg(database);
        }
        let mut keeper = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(keeper.stdout.take().unwrap()).lines().map_while(Result::ok);
        let is_up = lines.any(|line| line.contains("Server:") && line.contains(&port.to_string()));
        assert!(is_up, "the Temporal CLI did not start; `.ci/external` installs it");
        // The server dies if it writes to a closed pipe.
        std::thread::spawn(move || lines.count());
        Server { port, keeper }
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.keeper.stdin.take());
        let _ = self.keeper.wait();
    }
}
