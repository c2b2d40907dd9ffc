//! `~` in the paths of flags. A shell leaves it as it is in `--journal=~/runs.db`, and between quotes.

use std::any::TypeId;
use std::env;
use std::path::{Path, PathBuf};

use clap::Command;
use clap::builder::{PathBufValueParser, TypedValueParser};

/// Makes every flag of `command` that takes a `PathBuf` expand it, so that none is forgotten.
pub(super) fn expand_in_paths(command: Command) -> Command {
    command.mut_subcommands(expand_in_paths).mut_args(|flag| {
        if flag.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
            flag.value_parser(PathBufValueParser::new().map(|path| expanded(&path)))
        } else {
            flag
        }
    })
}

/// The path with the home folder in place of a leading `~`.
fn expanded(path: &Path) -> PathBuf {
    path.to_str().map_or_else(|| path.to_owned(), |text| expanded_text(text).into())
}

/// Like [`expanded`], for text that may be a path.
pub(super) fn expanded_text(text: &str) -> String {
    let home = || env::home_dir()?.into_os_string().into_string().ok();
    shellexpand::tilde_with_context(text, home).into_owned()
}
