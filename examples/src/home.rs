//! `~` in params that are paths: a shell leaves it as it is in `--set read.input_file=~/docs`.
//!
//! It is expanded as the params are read, so that the journal follows the real file.

use std::env;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer};

/// For `#[serde(deserialize_with)]` on a `PathBuf`.
pub fn path<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
    String::deserialize(from).map(|text| expanded(&text))
}

/// For `#[serde(deserialize_with)]` on an `Option<PathBuf>`.
pub fn optional_path<'de, D: Deserializer<'de>>(from: D) -> Result<Option<PathBuf>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.map(|text| expanded(&text)))
}

/// For `#[serde(deserialize_with)]` on a `Vec<PathBuf>`.
pub fn paths<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    Ok(Vec::<String>::deserialize(from)?.iter().map(|text| expanded(text)).collect())
}

/// `text` as a path, with the home folder for a leading `~`.
pub fn expanded(text: &str) -> PathBuf {
    let home = || env::home_dir()?.into_os_string().into_string().ok();
    shellexpand::tilde_with_context(text, home).into_owned().into()
}
