//! Streams, as a user writes them.

mod documents;
mod rules;
mod settings;
