//! The hosts, which carry out what the engine decides.

pub(crate) mod local;
