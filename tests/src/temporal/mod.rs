//! The Temporal driver, with a dev server and worker processes. `.ci/external` runs these.

mod behaviour;
mod cluster;
mod journal;
mod journal_ops;
mod large;
mod ops;
mod outages;
mod recorded;
mod routing;
mod s3;
mod secrets;
mod server;
mod settings;
mod stage;
mod stream_ops;
mod streams;
mod values;
