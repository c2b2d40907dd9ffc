//! Reads files, and remembers enough to tell whether any has changed since.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// `None` for what is missing or no regular file.
type Stamp = Option<(u64, Option<SystemTime>)>;

fn stamp(path: &Path) -> Stamp {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((metadata.len(), metadata.modified().ok()))
}

#[derive(Default)]
pub(super) struct Disk {
    seen: BTreeMap<PathBuf, Stamp>,
}

impl Disk {
    pub(super) fn bytes(&mut self, path: &Path) -> Option<Vec<u8>> {
        self.seen.entry(path.to_owned()).or_insert_with(|| stamp(path)).as_ref()?;
        fs::read(path).ok()
    }

    pub(super) fn text(&mut self, path: &Path) -> Option<String> {
        String::from_utf8(self.bytes(path)?).ok()
    }

    pub(super) fn has_changed(&self) -> bool {
        self.seen.iter().any(|(path, seen)| stamp(path) != *seen)
    }
}
