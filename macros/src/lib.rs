//! The macros of opweave. They are documented where `opweave` re-exports them.

mod common;
