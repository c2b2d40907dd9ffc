//! What a workflow has been told about its journal.

use std::path::PathBuf;

use crate::store::journal::{Flags, Resume};

#[derive(Debug, Clone, Default)]
pub(crate) struct JournalSettings {
    pub(super) path: Option<PathBuf>,
    pub(super) resume: Option<Resume>,
    pub(super) reuse: Vec<String>,
    pub(super) rerun: Vec<String>,
    pub(super) flags: Option<Flags>,
    pub(super) is_remote: bool,
}

impl JournalSettings {
    pub(super) fn resume(&self) -> Option<Resume> {
        match &self.resume {
            Some(Resume::LatestUnfinished) if !self.rerun.is_empty() => Some(Resume::Latest),
            other => other.clone(),
        }
    }
}
