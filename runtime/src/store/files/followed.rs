//! Following a path to what it stands for.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::spared::is_spared;
use super::stat::{self, Stat};
use crate::model::sync::lock;

/// How many files' hashes are remembered at most.
const REMEMBERED: usize = 4096;

/// What a path stands for if it names a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Folders {
    /// Its listing at any depth.
    Listed,
    /// Only its name: it is where things get written.
    Named,
}

/// A path, and what it stood for at some moment. It is stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Followed(PathBuf, Folders, State, Option<Stat>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum State {
    Missing,
    File([u8; 32]),
    /// A file that may not be read, or had changed before it was.
    Closed(Stat),
    Folder([u8; 32]),
    /// A folder that is not listed, or a journal.
    Name,
    /// A pipe or a device, which is never read.
    Unknown,
}

/// What a path stands for at one moment, with the reading of an old file left for later.
pub(crate) enum Glance {
    Followed(Followed),
    Unread(PathBuf, Folders, Stat),
}

/// Whether a path still stands for the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Same,
    /// The same, but the file had to be read to tell. Store the [`Followed`] again to spare that.
    Touched,
    Changed,
}

impl Followed {
    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Whether both found the same. A pipe or a device is never the same.
    pub(crate) fn agrees_with(&self, other: &Followed) -> bool {
        match (self.2, other.2) {
            (State::Unknown, _) => false,
            // A folder that is only a name may come and go.
            (State::Missing | State::Name, State::Missing | State::Name) => true,
            (then, now) => then == now,
        }
    }

    pub(crate) fn is_unknown(&self) -> bool {
        self.2 == State::Unknown
    }
}

/// Looks at files, and reads none of them twice while it is unchanged. Its methods block.
#[derive(Default)]
pub(crate) struct Files {
    hashes: Mutex<HashMap<Stat, [u8; 32]>>,
    /// The ops run on other machines.
    is_remote: bool,
}

impl Files {
    pub(crate) fn new(is_remote: bool) -> Files {
        Files { is_remote, ..Files::default() }
    }

    /// Whether the path may stand for something where the ops run, and for nothing here.
    pub(crate) fn is_out_of_sight(&self, followed: &Followed) -> bool {
        self.is_remote && followed.2 == State::Missing
    }
    pub(crate) fn follow(&self, path: &Path, folders: Folders) -> Followed {
        let (state, stat) = match fs::metadata(path) {
            Err(_) => (State::Missing, None),
            Ok(found) if found.is_file() => self.file(path, &found),
            Ok(found) if !found.is_dir() => (State::Unknown, None),
            Ok(_) if folders == Folders::Named => (State::Name, None),
            Ok(_) => (State::Folder(listing(path)), None),
        };
        Followed(path.to_owned(), folders, state, stat)
    }

    /// It reads only a folder's listing, and a file so new that a further write might not show.
    pub(crate) fn glance(&self, path: &Path, folders: Folders) -> Glance {
        match Stat::at(path).filter(|stat| stat.is_telling(SystemTime::now())) {
            Some(stat) if !is_spared(path) => Glance::Unread(path.to_owned(), folders, stat),
            _ => Glance::Followed(self.follow(path, folders)),
        }
    }

    /// A file that has changed since the glance counts as changed from then on.
    pub(crate) fn complete(&self, glance: Glance) -> Followed {
        match glance {
            Glance::Followed(followed) => followed,
            Glance::Unread(path, folders, then) => {
                let followed = self.follow(&path, folders);
                match Stat::at(&path) == Some(then) {
                    true => followed,
                    false => Followed(path, folders, State::Closed(then), None),
                }
            }
        }
    }

    /// Brings `followed` up to date, and says how it had stood.
    pub(crate) fn verify(&self, followed: &mut Followed) -> Verdict {
        if followed.3.is_some() && followed.3 == Stat::at(&followed.0) {
            return Verdict::Same;
        }
        let then = std::mem::replace(followed, self.follow(&followed.0, followed.1));
        match then.agrees_with(followed) {
            true if then.3 == followed.3 => Verdict::Same,
            true => Verdict::Touched,
            false => Verdict::Changed,
        }
    }

    fn file(&self, path: &Path, file: &Metadata) -> (State, Option<Stat>) {
        let stat = Stat::of(file);
        if let Some(&hash) = lock(&self.hashes).get(&stat) {
            return (State::File(hash), Some(stat));
        }
        if is_spared(path) {
            return (State::Name, None);
        }
        let is_telling = stat.is_telling(SystemTime::now());
        let Ok(hash) = content(path) else { return (State::Closed(stat), None) };
        if is_telling {
            let mut hashes = lock(&self.hashes);
            if hashes.len() == REMEMBERED {
                hashes.clear();
            }
            hashes.insert(stat, hash);
        }
        (State::File(hash), is_telling.then_some(stat))
    }
}

fn content(path: &Path) -> io::Result<[u8; 32]> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().into())
}

/// A hash of the names below a folder, and of its files' sizes and times.
fn listing(folder: &Path) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let (path, file) = match &entry {
            Ok(entry) => (entry.path(), entry.metadata().ok().filter(Metadata::is_file)),
            // A broken link, a loop, or a folder that may not be read.
            Err(error) => (error.path().unwrap_or(folder), None),
        };
        if file.is_some() && is_spared(path) {
            continue;
        }
        hasher.update(path.strip_prefix(folder).unwrap_or(path).as_os_str().as_encoded_bytes());
        hasher.update(&[0, u8::from(file.is_some())]);
        if let Some(file) = file {
            hasher.update(&file.len().to_le_bytes()).update(&stat::modified(&file).to_le_bytes());
        }
    }
    hasher.finalize().into()
}
