//! Workflows from annotated functions.

mod data;
