//! What can go wrong around the profiler.

use std::io;
use std::path::PathBuf;

use crate::model::text::{Printable, quoted_list};

/// Why a profiler could not record or listen, or a client could not be made or connect.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProfilerError {
    /// A text is not an endpoint.
    #[error(
        "`{}` is not an endpoint: {cause}; write one like `tcp://127.0.0.1:7001` or `ipc:///run/app.sock`",
        Printable(endpoint)
    )]
    #[non_exhaustive]
    BadEndpoint {
        /// The text.
        endpoint: String,
        /// What is wrong with it.
        cause: &'static str,
    },
    /// Other machines could reach the endpoint, and that was not asked for.
    #[error(
        "other machines could reach `{endpoint}`, and profiler control has no authentication; use \
         127.0.0.1 or `ipc://`, or allow it with `--control-public` (in code, `listen_publicly`)"
    )]
    #[non_exhaustive]
    NotLoopback {
        /// The endpoint.
        endpoint: String,
    },
    /// The endpoint could not be bound.
    #[error("cannot listen on `{}`: {cause}", Printable(endpoint))]
    #[non_exhaustive]
    Listen {
        /// The endpoint.
        endpoint: String,
        /// What the system said.
        cause: io::Error,
    },
    /// A client was given one name twice.
    #[error(
        "the stage `{}` has two endpoints; give each process a name of its own",
        Printable(stage)
    )]
    #[non_exhaustive]
    DuplicateStage {
        /// The name.
        stage: String,
    },
    /// A client could not connect to some stages.
    #[error(
        "cannot reach {}; check that they run with `--control`",
        Printable(quoted_list(stages))
    )]
    #[non_exhaustive]
    Unreachable {
        /// Their names, sorted.
        stages: Vec<String>,
    },
    /// A text in a [`ProfilerStart`](super::ProfilerStart) is too long to be part of a path.
    #[error("`{key}` is longer than {} bytes; shorten it", super::folder::MAX_TEXT_BYTES)]
    #[non_exhaustive]
    TooLong {
        /// Its key.
        key: &'static str,
    },
    /// A trace or an event log could not be written.
    #[error("cannot write `{}`: {cause}", Printable(path.display()))]
    #[non_exhaustive]
    Write {
        /// The file.
        path: PathBuf,
        /// What the system said, or why the path was refused.
        cause: io::Error,
    },
}
