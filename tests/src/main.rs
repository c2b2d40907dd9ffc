//! The integration tests: one binary, a module per topic.

mod controller;
mod messages;
mod pipeline;
mod render;
mod states;
