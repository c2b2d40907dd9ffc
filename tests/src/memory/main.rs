//! What is allocated. These tests are apart from the others, because they replace the allocator.

mod decoder;
mod runs;
