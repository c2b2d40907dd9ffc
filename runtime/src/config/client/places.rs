//! The texts that name a server, a store, a queue or a worker.

use std::env;
use std::fmt::{self, Display};
use std::path::{self, PathBuf};

use serde::{Deserialize, Serialize};

const MAX_NAME: usize = 64;

/// Where a store is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Location {
    Folder(PathBuf),
    S3 { bucket: String, prefix: String },
}

impl Location {
    /// A relative folder is made absolute, for workers have other working directories.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let bad = || format!("{text:?} is not a store; give a folder, or `s3://bucket/prefix`");
        let folder = |text| path::absolute(text).map(Self::Folder).map_err(|_| bad());
        match text.split_once("://") {
            None => folder(text),
            Some(("file", rest)) => folder(rest),
            Some(("s3", rest)) => match rest.split_once('/').unwrap_or((rest, "")) {
                ("", _) => Err(bad()),
                (bucket, prefix) => Ok(Self::S3 { bucket: bucket.into(), prefix: prefix.into() }),
            },
            Some(_) => Err(bad()),
        }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => write!(f, "{}", path.display()),
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
        }
    }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | ':')
}

/// Refuses a name that could not stand in a queue's name or on a card.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), String> {
    if (1..=MAX_NAME).contains(&name.len()) && name.chars().all(is_name_char) {
        return Ok(());
    }
    let shown: String = name.chars().take(MAX_NAME + 1).collect();
    Err(format!(
        "{what} cannot be {shown:?}; use 1 to {MAX_NAME} ASCII letters, digits, `-`, `_`, `.` or `:`"
    ))
}

/// The running executable's name, made fit for a queue.
pub(crate) fn program_name() -> String {
    let path = env::current_exe().unwrap_or_default();
    let stem = path.file_stem().map_or("opweave".into(), |stem| stem.to_string_lossy());
    stem.chars().take(MAX_NAME).map(|c| if is_name_char(c) { c } else { '_' }).collect()
}
