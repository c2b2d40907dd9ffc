//! A file that appears whole or not at all.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// Files that the process has open already. Whoever opened them would not see a replacement.
const DESCRIPTORS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];

/// Written under another name beside its place, to which [`finish`](Self::finish) moves it. Until
/// then an older file stays as it is, and dropping this leaves nothing behind.
pub(crate) struct WholeFile {
    file: File,
    /// From where and to where. `None` for a device or a pipe, which is written in place.
    rename: Option<(TempPath, PathBuf)>,
}

impl WholeFile {
    /// Writes to what `path` leads to: a link stays a link, and a device a device.
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        match fs::metadata(path) {
            Ok(found) => {
                // This also refuses a read-only file, which a rename would replace.
                let file = File::options().append(true).open(path)?;
                if !found.is_file() || DESCRIPTORS.iter().any(|start| path.starts_with(start)) {
                    return Ok(Self { file, rename: None });
                }
                let whole = Self::replace(&path.canonicalize()?)?;
                copy_access(&found, &whole.file);
                Ok(whole)
            }
            // A loop of links is another error, so this recursion ends.
            Err(error) if error.kind() == ErrorKind::NotFound => match path.read_link() {
                Ok(target) => Self::create(&path.with_file_name(target)),
                Err(_) => Self::replace(path),
            },
            Err(error) => Err(error),
        }
    }

    /// Takes the place of whatever is at `path`, and follows no link there.
    pub(super) fn replace(path: &Path) -> io::Result<Self> {
        // The working directory may change before the file is whole.
        let path = std::path::absolute(path)?;
        let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
        let mut names = tempfile::Builder::new();
        names.prefix(".opweave-").suffix(".part");
        // Opened here to get the permissions of any new file, not those of a temporary one.
        let (file, part) = names.make_in(folder, |part| File::create_new(part))?.into_parts();
        Ok(Self { file, rename: Some((part, path)) })
    }

    /// Whether [`create`](Self::create) would work. It leaves everything as it was.
    #[cfg(feature = "cli")]
    pub(crate) fn probe(path: &Path) -> io::Result<()> {
        // To open and close a named pipe would tell its reader that all has been written.
        let is_stream = fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir());
        if is_stream { Ok(()) } else { Self::create(path).map(drop) }
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        let Some((part, path)) = self.rename else { return Ok(()) };
        self.file.sync_all()?;
        Ok(part.persist(path)?)
    }
}

/// As far as it can: only root may give a file away, and some file systems have no permissions.
fn copy_access(from: &Metadata, to: &File) {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(to, None, Some(from.gid()));
        let _ = fchown(to, Some(from.uid()), None);
    }
    let _ = to.set_permissions(from.permissions());
}

impl Write for WholeFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
