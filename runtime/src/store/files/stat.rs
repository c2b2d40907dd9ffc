//! What the file system tells of a file without opening it.

use std::fs::{self, Metadata};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::model::duration::since_1970;

/// While this stays the same, so does the content. It is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Stat(u64, Nanos, Nanos, u64, u64);

/// Since 1970.
type Nanos = u128;

impl Stat {
    pub(super) fn of(file: &Metadata) -> Stat {
        let (changed, device, inode) = identity(file);
        Stat(file.len(), modified(file), changed, device, inode)
    }

    /// `None` if the path names no regular file.
    pub(crate) fn at(path: &Path) -> Option<Stat> {
        fs::metadata(path).ok().filter(Metadata::is_file).map(|file| Stat::of(&file))
    }

    /// Whether any write after `now` would show. File times tick coarsely, so one in the same tick
    /// would not. Nor would that of a file which the kernel makes up, and calls empty.
    pub(super) fn is_telling(&self, now: SystemTime) -> bool {
        let Stat(size, _, changed, ..) = *self;
        let has_whole_seconds = changed.is_multiple_of(1_000_000_000);
        let tick = Duration::from_millis(if has_whole_seconds { 2000 } else { 20 });
        size > 0 && changed + tick.as_nanos() < since_1970(now).as_nanos()
    }
}

pub(super) fn modified(file: &Metadata) -> Nanos {
    file.modified().map_or(0, |time| since_1970(time).as_nanos())
}

/// The time of the last change of any kind, the device and the inode.
#[cfg(unix)]
fn identity(file: &Metadata) -> (Nanos, u64, u64) {
    use std::os::unix::fs::MetadataExt;
    let part = |part: i64| Nanos::try_from(part).unwrap_or(0);
    (part(file.ctime()) * 1_000_000_000 + part(file.ctime_nsec()), file.dev(), file.ino())
}

#[cfg(not(unix))]
fn identity(file: &Metadata) -> (Nanos, u64, u64) {
    (modified(file), 0, 0)
}
