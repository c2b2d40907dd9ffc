//! The SQLite file: opening and sharing it, and every statement that a run needs.

pub(super) mod charges;
pub(super) mod choice;
pub(super) mod claim;
pub(super) mod file;
pub(super) mod format1;
pub(super) mod index;
pub(super) mod items;
mod migrate;
pub(super) mod prune;
pub(super) mod results;
pub(super) mod row;
pub(super) mod runs;
pub(super) mod wait;
pub(super) mod writer;
