//! The files and variables that `include_str!`, `env!` and their like put into the code.

use std::ops::Range;

use super::index::{Index, ModuleId};
use super::lex::{File, is};
use super::outline::is_macro_call;

/// The value of a literal, or of `concat!`, `env!` and `stringify!` over literals.
/// `argument` stands for each `$name` of a macro.
pub(super) fn text(
    index: &Index,
    module: ModuleId,
    file: &File,
    arguments: Range<usize>,
    argument: Option<&str>,
) -> Option<String> {
    let (tokens, first) = (&file.tokens, file.list(arguments, false).into_iter().next()?);
    let value = |part| text(index, module, file, part, argument);
    if is!(tokens[first.start].name, "$") {
        return argument.map(str::to_owned);
    }
    if first.len() == 1 {
        return file.string(first.start).or_else(|| Some(file.text_of(first.start).to_owned()));
    }
    let bang = file.trees(first).find(|&at| is_macro_call(file, at))?;
    let inside = file.inside(bang + 1);
    match tokens[bang - 1].name {
        called if is!(called, "concat") => {
            file.list(inside, false).into_iter().map(value).collect()
        }
        called if is!(called, "stringify") => value(inside),
        called if is!(called, "env") => variable(index, module, &value(inside)?),
        _ => None,
    }
}

/// The value that a variable has for the crate of `module`.
pub(super) fn variable(index: &Index, module: ModuleId, key: &str) -> Option<String> {
    let krate = index.crate_of(module);
    match key {
        "CARGO_MANIFEST_DIR" => Some(krate.folder.to_string_lossy().into_owned()),
        _ if krate.build_script.is_some() && (key == "OUT_DIR" || key.starts_with("CARGO_")) => {
            None
        }
        _ => index.build.env.get(key).cloned(),
    }
}

/// Whether a variable only says where the build happens, or which version it has.
pub(super) fn is_incidental(key: &str) -> bool {
    matches!(key, "CARGO" | "CARGO_HOME" | "OUT_DIR")
        || ["CARGO_MANIFEST_", "CARGO_PKG_VERSION", "CARGO_TARGET_", "CARGO_BIN_EXE_"]
            .iter()
            .any(|prefix| key.starts_with(prefix))
}
