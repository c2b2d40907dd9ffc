//! From a file's bytes to its text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::error::{Place, TreeError};
use super::parse::{MAX_BYTES, check_size};
use super::value::Tree;

impl Tree {
    /// Reads a YAML or JSON file in UTF-8, or in UTF-16 with a byte-order mark. See [`Tree::parse`]
    /// for `problems`.
    pub(crate) fn read(path: &Path, problems: &mut Vec<TreeError>) -> Result<Tree, TreeError> {
        let name = path.display().to_string();
        let whole = Place::whole_file(&name);
        let mut bytes = Vec::new();
        // The path may be a pipe or a device, whose length says nothing.
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| TreeError::new(&whole, format_args!("cannot read the file: {error}")))?;
        check_size(bytes.len(), &whole)?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        // YAML allows no zero character. They are what other encodings look like when read as these.
        let is_bad = |c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER);
        if let Some((before, _)) = text.split_once(is_bad) {
            let line = before.matches('\n').count() as u32 + 1;
            let column = before.chars().rev().take_while(|&c| c != '\n').count() as u32 + 1;
            let place = Place::File { name: name.into(), line, column };
            return Err(TreeError::new(&place, "this is not UTF-8 text; save the file as UTF-8"));
        }
        Tree::parse(&text, &name, problems)
    }
}
