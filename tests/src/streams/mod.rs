//! Streams, as a user writes them.

mod documents;
