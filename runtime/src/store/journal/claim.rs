//! One process at a time works on a run.
//!
//! The claim is the operating system's lock on an empty file beside the journal. It ends with its
//! process, so there is no lease to wait out and no process id to mistake.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread};

/// [`is_claimed`] holds the lock for an instant, which must not turn a claimant away.
const TRIES: u32 = 50;
const PAUSE: Duration = Duration::from_millis(5);

pub(super) struct Claim {
    file: File,
    path: PathBuf,
}

impl Claim {
    /// `None` if a live process, this one included, has the claim.
    pub(super) fn take(journal: &Path, run: i64) -> io::Result<Option<Self>> {
        let path = lock_path(journal, run);
        for _ in 0..TRIES {
            let file = File::options().write(true).create(true).truncate(false).open(&path)?;
            match file.try_lock() {
                Ok(()) if is_linked(&file)? => return Ok(Some(Self { file, path })),
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => thread::sleep(PAUSE),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(None)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // A file that stays behind is harmless: it is not locked.
        _ = fs::remove_file(&self.path);
        _ = self.file.unlock();
    }
}

pub(super) fn is_claimed(journal: &Path, run: i64) -> bool {
    File::open(lock_path(journal, run))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn lock_path(journal: &Path, run: i64) -> PathBuf {
    let mut path = journal.as_os_str().to_owned();
    path.push(format!("-run{run}.lock"));
    path.into()
}

/// False if the last holder removed the file after we opened it: a lock on it would exclude nobody.
#[cfg(unix)]
fn is_linked(file: &File) -> io::Result<bool> {
    Ok(std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) > 0)
}

#[cfg(not(unix))]
fn is_linked(_: &File) -> io::Result<bool> {
    Ok(true)
}
