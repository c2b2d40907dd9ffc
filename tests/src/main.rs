//! The integration tests: one binary, a module per topic.

mod controller;
mod messages;
mod render;
mod states;
