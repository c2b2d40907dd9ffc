//! The files that a result depends on: what a path stands for, and whether it still does.

mod followed;
mod spared;
mod stat;
#[cfg(test)]
mod tests;

pub(crate) use followed::{Files, Folders, Followed, Glance, Verdict};
pub(crate) use spared::Spared;
pub(crate) use stat::Stat;
