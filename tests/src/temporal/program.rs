//! The program that the Temporal tests start as workers and as clients.
//!
//! It has the test binary's crate name and module path, so that both mean the same ops.

use std::process::ExitCode;

use opweave::Workflow;

#[path = "."]
mod temporal {
    pub(crate) mod journal_ops;
    pub(crate) mod ops;
    pub(crate) mod stream_ops;
}

fn main() -> ExitCode {
    let folder = std::env::current_dir().expect("the test gives a folder");
    let name = std::env::var("WORKER_NAME").unwrap_or_default();
    opweave::cli::main(
        Workflow::all()
            .resource(temporal::ops::Diary { folder, name })
            .pool("door", 2)
            .pool("till", 2),
    )
}
