//! The same ops on many machines, with [Temporal](https://temporal.io). It needs the feature
//! `temporal`.
//!
//! Start this program as a [`Worker`] on each machine, and run workflows through a [`Client`].
//! Temporal keeps each run's state, so a run outlives its client, any worker, and a restart of the
//! server. Ops run at least once. A workflow's journal is kept by the client, so such a run
//! stops without it, and can be resumed.

// Plain data.
mod blob;
mod error;
mod message_faults;
mod names;
mod questions;
mod wire;

// Pure state machines: `route` picks a worker, `dispatcher` gets a job there and back, and `driver`
// joins that to the engine.
mod dispatcher;
mod driver;
mod route;

// What clients and workers share. `host` and `survey` are the two Temporal workflows.
mod cipher;
mod connect;
mod host;
mod store;
mod survey;
mod values;
mod watchers;

mod worker;

// The client.
mod client;
mod follow;
mod group;
mod handle;
mod journal;
mod keeper;
pub(crate) mod prepare;
mod relay;
mod remote_run;
#[cfg(feature = "test-util")]
pub(crate) mod replay;

pub use crate::config::client::{ApiKey, ClientConfig, EncryptionKey, ShowRoute, Tls};
pub use client::Client;
pub use dispatcher::WorkerReport;
pub use error::{Refusal, TemporalError};
pub use group::TemporalGroup;
pub use prepare::check;
pub use remote_run::RemoteRun;
pub use worker::Worker;
