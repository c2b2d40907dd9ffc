//! Whole files in and out, with errors that name the file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs::{Encoding, UTF_8};

/// Reads UTF-8, or UTF-16 with a byte-order mark. Lines end in `\n` afterwards.
pub fn read_text(path: &Path) -> Result<String> {
    let text = fs::read(path).map_err(Into::into).and_then(|bytes| decode(&bytes));
    text.with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a file, and the folders above it.
pub fn write_file(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let folders = path.parent().map_or(Ok(()), fs::create_dir_all);
    folders
        .and_then(|()| fs::write(path, contents))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Other encodings are refused: a wrong guess would garble the text without a sign.
fn decode(bytes: &[u8]) -> Result<String> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let (text, malformed) = encoding.decode_without_bom_handling(&bytes[mark..]);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if malformed {
        let line = text.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1;
        bail!("line {line} is not {}; save the file as UTF-8", encoding.name());
    }
    if text.chars().take(2).any(|c| c == '\0') {
        bail!("it is binary, or UTF-16 without a byte-order mark; save the file as UTF-8");
    }
    Ok(text)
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
        assert!(decode(b"a\0b\0").unwrap_err().to_string().contains("byte-order mark"));
    }
}
