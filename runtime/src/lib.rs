//! Workflows from annotated functions.

#[cfg(any(feature = "journal", feature = "temporal"))]
mod codec;
mod data;
