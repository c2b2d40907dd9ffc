//! The files of open journals, which are never opened or listed: they change all the time, and closing
//! any descriptor of one would drop the locks that SQLite holds on it.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::model::sync::lock;

static JOURNALS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Spares a journal, and the files beside it, until it is dropped.
pub(crate) struct Spared(PathBuf);

impl Spared {
    /// `journal` has its links resolved.
    pub(crate) fn new(journal: &Path) -> Spared {
        lock(&JOURNALS).push(journal.to_owned());
        Spared(journal.to_owned())
    }
}

impl Drop for Spared {
    fn drop(&mut self) {
        let mut journals = lock(&JOURNALS);
        if let Some(at) = journals.iter().position(|journal| *journal == self.0) {
            journals.swap_remove(at);
        }
    }
}

pub(super) fn is_spared(path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    lock(&JOURNALS).iter().any(|journal| {
        let path = path.as_os_str().as_encoded_bytes();
        match path.strip_prefix(journal.as_os_str().as_encoded_bytes()) {
            Some(b"" | b"-wal" | b"-shm" | b"-journal") => true,
            Some(end) => end.starts_with(b"-") && end.ends_with(b".lock"),
            None => false,
        }
    })
}
