//! Keeps a file that a run writes from being one that it reads, or writes otherwise.

use std::path::{Path, PathBuf};

use crate::model::problem::{Problem, ProblemKind};
use crate::report::Error;

/// Each file that was given has its flag. Two flags must not name the same regular file.
pub(super) fn check_distinct<'a>(
    files: impl IntoIterator<Item = (&'static str, Option<&'a Path>)>,
) -> Result<(), Error> {
    let mut seen: Vec<(&str, PathBuf)> = Vec::new();
    for (flag, path) in files {
        let Some(path) = path.filter(|path| path.is_file() || !path.exists()) else { continue };
        let real = resolved(path);
        if let Some((other, _)) = seen.iter().find(|(_, known)| *known == real) {
            let message =
                format!("{} is also the file of {other}; give each its own", path.display());
            return Err(Error::invalid(vec![Problem::new(ProblemKind::File, message).at(flag)]));
        }
        seen.push((flag, real));
    }
    Ok(())
}

/// Without links and dots, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let in_folder = || {
        let whole = std::path::absolute(path).ok()?;
        Some(whole.parent()?.canonicalize().ok()?.join(whole.file_name()?))
    };
    path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.to_owned())
}
