//! From a file's bytes to its text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::parse::MAX_BYTES;
use super::{Place, Tree, TreeError};

impl Tree {
    /// Reads a YAML or JSON file in UTF-8, UTF-16 or UTF-32. See [`Tree::parse`] for `problems`.
    pub(crate) fn read(path: &Path, problems: &mut Vec<TreeError>) -> Result<Tree, TreeError> {
        let name = path.display().to_string();
        let whole = Place::whole_file(&name);
        let mut bytes = Vec::new();
        // The path may be a pipe or a device, whose length says nothing.
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| TreeError::new(&whole, format_args!("cannot read the file: {error}")))?;
        super::parse::check_size(bytes.len(), &whole)?;
        let text = decode(&bytes).map_err(|(encoding, valid)| {
            let line = valid.matches('\n').count() as u32 + 1;
            let column = valid.chars().rev().take_while(|&c| c != '\n').count() as u32 + 1;
            let place = Place::File { name: name.as_str().into(), line, column };
            TreeError::new(
                &place,
                format_args!("this is not {encoding} text; save the file as UTF-8"),
            )
        })?;
        Tree::parse(&text, &name, problems)
    }
}

/// The name of an encoding, and the text before the first bytes that break it.
type Undecodable = (&'static str, String);

/// Tells encodings apart as the YAML specification does: by a byte-order mark, or else by the zero
/// bytes of the first character.
fn decode(bytes: &[u8]) -> Result<String, Undecodable> {
    match bytes {
        [0, 0, 0xFE, 0xFF, ..] | [0, 0, 0, _, ..] => utf32(bytes, u32::from_be_bytes),
        [0xFF, 0xFE, 0, 0, ..] | [_, 0, 0, 0, ..] => utf32(bytes, u32::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes),
        [0xFF, 0xFE, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
        _ => str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
            ("UTF-8", String::from_utf8_lossy(&bytes[..error.valid_up_to()]).into_owned())
        }),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Undecodable> {
    let (units, rest) = bytes.as_chunks();
    let chars = char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok);
    collect("UTF-16", chars, rest)
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String, Undecodable> {
    let (units, rest) = bytes.as_chunks();
    collect("UTF-32", units.iter().copied().map(unit).map(char::from_u32), rest)
}

fn collect(
    encoding: &'static str,
    chars: impl Iterator<Item = Option<char>>,
    left_over: &[u8],
) -> Result<String, Undecodable> {
    let mut text = String::new();
    for c in chars {
        match c {
            Some(c) => text.push(c),
            None => return Err((encoding, text)),
        }
    }
    if left_over.is_empty() { Ok(text) } else { Err((encoding, text)) }
}
