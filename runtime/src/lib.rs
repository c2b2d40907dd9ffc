//! Workflows from annotated functions.

mod data;
#[cfg(feature = "yaml")]
mod tree;
