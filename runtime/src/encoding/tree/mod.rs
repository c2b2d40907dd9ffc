//! YAML-shaped values that remember where each part was written.
//!
//! Params from a file, from code and from `--set` all become a [`Tree`], so they can be merged and
//! printed alike, and read into the op's own type with errors that name a place.

mod change;
mod de;
mod de_error;
mod debug_fields;
mod diagnose;
mod display;
pub(crate) mod duration;
mod error;
mod file;
mod flag;
mod hidden;
mod links;
mod losses;
mod merge;
mod parse;
mod path;
mod round_trip;
mod scalar;
mod ser;
#[cfg(test)]
mod tests;
mod value;
mod variables;
mod wording;

pub(crate) use self::change::{Base, Refusal};
pub(crate) use self::diagnose::from_tree;
pub(crate) use self::error::{Place, TreeError};
pub(crate) use self::merge::read_merged;
pub(crate) use self::round_trip::Serde;
pub(crate) use self::ser::to_tree;
pub(crate) use self::value::{Pair, Tree};
