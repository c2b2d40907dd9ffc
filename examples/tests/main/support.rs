//! Runs an example in a folder of its own.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// A command that cannot reach the model, or the proxy, of whoever runs the tests.
pub(crate) fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    for name in ["SYNTHESIZER_MODEL", "SYNTHESIZER_BASE_URL", "SYNTHESIZER_API_KEY"] {
        command.env_remove(name);
    }
    command.env("NO_PROXY", "127.0.0.1");
    command
}

pub(crate) struct Example {
    program: &'static str,
    pub(crate) folder: TempDir,
    pub(crate) variables: Vec<(&'static str, String)>,
}

pub(crate) struct Finished {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Example {
    pub(crate) fn new(program: &'static str) -> Self {
        Self { program, folder: TempDir::new().unwrap(), variables: Vec::new() }
    }

    pub(crate) fn call(&self, args: &[&str]) -> Finished {
        let output = command(self.program)
            .args(args)
            .current_dir(&self.folder)
            .env("HOME", self.folder.path().join("home"))
            .envs(self.variables.iter().cloned())
            .output();
        let output = output.unwrap();
        Finished {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// `run --json` with arguments that are separated by spaces. It must end with `status`.
    #[track_caller]
    pub(crate) fn run(&self, args: &str, status: i32) -> Finished {
        let args: Vec<&str> =
            ["run", "--json"].into_iter().chain(args.split_whitespace()).collect();
        let finished = self.call(&args);
        assert_eq!(finished.status, Some(status), "{}", finished.stderr);
        finished
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Reads a file and removes it, so that the next run must write its own.
    pub(crate) fn take(&self, name: &str) -> Option<String> {
        let path = self.folder.path().join(name);
        fs::read_to_string(&path).ok().inspect(|_| fs::remove_file(&path).unwrap())
    }
}

impl Finished {
    /// A node's entry in the output of `--json`.
    pub(crate) fn node(&self, id: &str) -> Value {
        let run: Value = serde_json::from_str(&self.stdout).unwrap();
        run["nodes"].as_array().unwrap().iter().find(|node| node["id"] == id).unwrap().clone()
    }

    /// What `report.spent` would say.
    pub(crate) fn spent(&self, unit: &str) -> f64 {
        let run: Value = serde_json::from_str(&self.stdout).unwrap();
        run["spent"][unit].as_f64().unwrap_or_else(|| panic!("no `{unit}` in {run}"))
    }

    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "`{text}` is not in:\n{}", self.stderr);
        self
    }
}
