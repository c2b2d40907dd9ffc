//! Keeping results beyond a run.

#[cfg(any(feature = "journal", feature = "temporal"))]
pub(crate) mod files;
#[cfg(feature = "journal")]
pub mod journal;
mod seam;
#[cfg(any(feature = "journal", feature = "temporal"))]
pub(crate) mod values;

pub(crate) use seam::{Commit, Lookup, PoolCharge, Recalled, Store};
