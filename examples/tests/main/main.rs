//! Tests that run the example binaries, a module per topic.

mod commands;
mod crossval;
mod files;
mod graphgen;
mod hello;
mod journal;
mod kgqa;
mod linkcheck;
mod model;
mod newsletter;
mod pictures;
#[cfg(unix)]
mod profiling;
#[cfg(feature = "external")]
mod server;
mod support;
#[cfg(feature = "temporal")]
mod temporal;
