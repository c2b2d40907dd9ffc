//! The integration tests: one binary, a module per topic.

mod states;
mod controller;
