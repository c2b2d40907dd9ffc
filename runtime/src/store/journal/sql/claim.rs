//! One process at a time works on a run.
//!
//! The run's row names a holder: the operating system's lock on an empty file beside the journal, one
//! for all the runs of a process. It ends with its process, so there is nothing to wait out and no
//! process id to mistake.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::model::random;

pub(crate) struct Holder {
    pub(crate) id: i64,
    path: PathBuf,
    _file: File,
}

/// What has become of a holder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Alive,
    /// Its process died, and left the file behind.
    Died,
    /// It has let go.
    Left,
}

impl Holder {
    pub(super) fn new(journal: &Path) -> io::Result<Holder> {
        let id = random::fresh().cast_signed();
        let path = lock_path(journal, id);
        let file = File::create_new(&path)?;
        file.lock()?;
        Ok(Holder { id, path, _file: file })
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        // A file that stays behind is harmless: it is not locked.
        _ = fs::remove_file(&self.path);
    }
}

pub(crate) fn fate(journal: &Path, holder: i64) -> Fate {
    fate_of(&lock_path(journal, holder))
}

fn fate_of(lock: &Path) -> Fate {
    match File::open(lock).map(|file| file.try_lock_shared()) {
        Ok(Err(TryLockError::WouldBlock)) => Fate::Alive,
        Ok(_) => Fate::Died,
        Err(_) => Fate::Left,
    }
}

/// Format 1 had a lock for each run.
pub(crate) fn format1_fate(journal: &Path, run: i64) -> Fate {
    fate_of(&format1_lock_path(journal, run))
}

pub(super) fn lock_path(journal: &Path, holder: i64) -> PathBuf {
    beside(journal, &format!("-{holder:016x}.lock"))
}

pub(super) fn format1_lock_path(journal: &Path, run: i64) -> PathBuf {
    beside(journal, &format!("-run{run}.lock"))
}

pub(super) fn beside(journal: &Path, suffix: &str) -> PathBuf {
    let mut path = journal.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}
