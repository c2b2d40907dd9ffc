//! The profile folder: whatever a message says, its files are made below it.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use super::whole_file::WholeFile;

/// The longest template, run id or `event_dir`, in bytes.
pub(super) const MAX_TEXT_BYTES: usize = 1024;

pub(super) struct Folder(PathBuf);

impl Folder {
    /// Later changes of the working directory do not move it.
    pub(super) fn new(path: &Path) -> Self {
        let path = Path::new(".").join(path);
        Self(std::path::absolute(&path).unwrap_or(path))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    /// Where a file that a message asks for goes. An absolute path into the folder stays as it is;
    /// any other path is taken as relative to the folder, without its root and its `..`.
    ///
    /// It is not refused, since the protocol has no reply that could tell the client so.
    pub(super) fn confine(&self, wanted: &Path) -> PathBuf {
        let real = self.0.canonicalize().ok();
        let inside = [Some(&self.0), real.as_ref()]
            .into_iter()
            .flatten()
            .find_map(|root| wanted.strip_prefix(root).ok());
        let names = inside
            .unwrap_or(wanted)
            .components()
            .filter(|part| matches!(part, Component::Normal(_)));
        self.0.join(names.collect::<PathBuf>())
    }

    /// Makes a new file at a confined path, in place of any other.
    pub(super) fn create(&self, path: &Path) -> io::Result<WholeFile> {
        self.make_parents(path)?;
        WholeFile::replace(path)
    }

    /// Opens a file at a confined path for appending.
    pub(super) fn append(&self, path: &Path) -> io::Result<File> {
        self.make_parents(path)?;
        if fs::symlink_metadata(path).is_ok_and(|existing| !existing.is_file()) {
            return Err(io::Error::other("it is a link or not a plain file; remove it"));
        }
        OpenOptions::new().create(true).append(true).open(path)
    }

    /// A link below the folder could lead out of it, so none is followed.
    fn make_parents(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        let parents: Vec<&Path> =
            path.ancestors().skip(1).take_while(|parent| *parent != self.0).collect();
        for parent in parents.into_iter().rev() {
            match fs::create_dir(parent) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                Err(_) if !fs::symlink_metadata(parent)?.is_dir() => {
                    let parent = parent.display();
                    return Err(io::Error::other(format!(
                        "`{parent}` is a link or a file, not a folder"
                    )));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Fills in `{run_id}` and `{stage}`, but not where the run id itself spells one.
pub(super) fn expand(template: &str, run_id: &str, stage: &str) -> String {
    let parts: Vec<String> =
        template.split("{run_id}").map(|part| part.replace("{stage}", stage)).collect();
    parts.join(run_id)
}
