//! Tests that run the example binaries, a module per topic.

mod commands;
mod crossval;
mod files;
mod hello;
mod journal;
mod kgqa;
mod linkcheck;
mod pictures;
#[cfg(unix)]
mod profiling;
mod support;
#[cfg(feature = "temporal")]
mod temporal;
