//! The integration tests: one binary, a module per topic.

mod messages;
mod states;
mod states;
mod controller;
