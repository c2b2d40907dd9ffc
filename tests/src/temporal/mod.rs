//! The Temporal driver, with a dev server and worker processes. `.ci/external` runs these.

mod behaviour;
mod cluster;
mod ops;
mod outages;
mod routing;
mod s3;
mod server;
mod settings;
mod values;
