//! Whole files in and out, with errors that name the file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use encoding_rs::UTF_8;

use crate::home;

/// Files that the process has open already. Whoever opened them would not see a replacement.
const DESCRIPTORS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];

/// Reads UTF-8, or UTF-16 with a byte-order mark. Lines end in `\n` afterwards.
pub fn read_text(path: &Path) -> Result<String> {
    let text = fs::read(path).map_err(Into::into).and_then(|bytes| decode(&bytes));
    text.with_context(|| format!("cannot read {}", path.display()))
}

/// Other encodings are refused: a wrong guess would garble the text without a sign.
fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, malformed) = UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if malformed {
        let line = text.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1;
        bail!("line {line} is not {}; save the file as UTF-8", encoding.name());
    }
    Ok(text)
}

/// Writes a file, which appears whole or not at all, and the folders above it.
///
/// It refuses to replace one of `inputs`, or the pipeline or fault file of this command.
pub fn write_file(
    path: &Path,
    contents: impl AsRef<[u8]>,
    inputs: impl IntoIterator<Item = PathBuf>,
) -> Result<()> {
    if let Some(real) = path.canonicalize().ok().filter(|real| real.is_file()) {
        let mut inputs = inputs.into_iter().chain(files_of_flags());
        if inputs.any(|input| input.canonicalize().is_ok_and(|input| input == real)) {
            bail!("{} is an input of this run; give `output` another file", path.display());
        }
    }
    let folders = path.parent().map_or(Ok(()), fs::create_dir_all);
    folders
        .and_then(|()| write_whole(path, contents.as_ref()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// The command line itself keeps params away from the files that it writes, such as the journal.
fn files_of_flags() -> Vec<PathBuf> {
    let args: Vec<String> = std::env::args_os().filter_map(|arg| arg.into_string().ok()).collect();
    let words: Vec<&str> = args.iter().flat_map(|arg| arg.splitn(2, '=')).collect();
    let flags = words.windows(2).filter(|pair| ["--pipeline", "--faults"].contains(&pair[0]));
    flags.map(|pair| home::expanded(pair[1])).collect()
}

/// A link stays a link, a device or a pipe is written in place, and a file keeps its permissions.
fn write_whole(path: &Path, contents: &[u8]) -> io::Result<()> {
    let (place, permissions) = match fs::metadata(path) {
        Ok(found) => {
            // This also refuses a read-only file, which a rename would replace.
            let mut file = File::options().append(true).open(path)?;
            if !found.is_file() || DESCRIPTORS.iter().any(|start| path.starts_with(start)) {
                return file.write_all(contents);
            }
            (path.canonicalize()?, Some(found.permissions()))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => match path.read_link() {
            Ok(target) => return write_whole(&path.with_file_name(target), contents),
            Err(_) => (std::path::absolute(path)?, None),
        },
        Err(error) => return Err(error),
    };
    let folder = place.parent().ok_or(ErrorKind::IsADirectory)?;
    let mut part = tempfile::Builder::new().make_in(folder, |part| File::create_new(part))?;
    permissions.map_or(Ok(()), |permissions| part.as_file().set_permissions(permissions))?;
    part.as_file_mut().write_all(contents)?;
    part.as_file().sync_all()?;
    part.persist(place)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn marks_and_line_ends_make_no_difference() {
        let utf16: Vec<u8> =
            "\u{feff}é\r\n长\r".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(decode(&utf16).unwrap(), "é\n长\n");
        assert_eq!(decode("\u{feff}é\r\n长\n".as_bytes()).unwrap(), "é\n长\n");
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        let error = decode(b"plain\ncaf\xe9\n").unwrap_err();
        assert_eq!(error.to_string(), "line 2 is not UTF-8; save the file as UTF-8");
    }
}
