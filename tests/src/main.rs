//! The integration tests: one binary, a module per topic.
#![expect(
    clippy::unit_arg,
    reason = "`Ok(sleep(..).await)` keeps a node that only waits on one line"
)]
#![expect(clippy::ptr_arg, reason = "params and resources are found by their exact types")]

mod children;
mod command_line;
mod controller;
mod docs;
mod engine;
mod fan_out;
mod journal;
mod layers;
mod leases;
mod message_faults;
mod messages;
mod op_lints;
mod ops;
#[cfg(feature = "external")]
mod outside;
mod pipeline;
mod pools;
mod profiler;
#[cfg(unix)]
mod recipes;
mod render;
mod retries;
mod settings;
mod spans;
mod states;
mod stopping;
mod streams;
mod support;
#[cfg(feature = "temporal")]
mod temporal;
