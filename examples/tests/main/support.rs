//! Runs an example in a folder of its own.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Example {
    program: &'static str,
    pub(crate) folder: TempDir,
}

pub(crate) struct Finished {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Example {
    pub(crate) fn new(program: &'static str) -> Self {
        Self { program, folder: TempDir::new().unwrap() }
    }

    pub(crate) fn call(&self, args: &[&str]) -> Finished {
        let output = Command::new(self.program)
            .args(args)
            .current_dir(&self.folder)
            .env("HOME", self.folder.path().join("home"))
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

    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "`{text}` is not in:\n{}", self.stderr);
        self
    }
}
