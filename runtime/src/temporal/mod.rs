//! The same ops on many machines, with [Temporal](https://temporal.io). It needs the feature
//! `temporal`.
//!
//! Start this program as a [`Worker`] on each machine, and run workflows through a [`Client`].
//! Temporal keeps each run's state, so a run outlives its client, any worker, and a restart of the
//! server. Ops run at least once.

// Plain data.
mod config;
#[cfg(feature = "yaml")]
mod config_file;
mod error;
mod names;
mod portable;
mod sabotage;
mod wire;

// Pure state machines, from the bottom: which worker, how a job gets there, the whole run.
mod route;

mod courier;

mod conductor;

// What clients and workers share.
mod connect;
mod gallery;
mod host;
mod store;
mod survey;
mod values;

mod worker;

// The client.
mod audience;
mod client;
mod follow;
mod group;
mod prepare;
mod replay;

pub use client::Client;
pub use config::{ApiKey, ClientConfig, ShowRoute, Tls};
pub use courier::WorkerReport;
pub use error::TemporalError;
pub use follow::RemoteRun;
pub use group::TemporalGroup;
pub use prepare::check;
pub use replay::replay;
pub use worker::Worker;
