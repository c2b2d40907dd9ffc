//! What the examples share: reading text and CSV as people save them, writing results, and HTTP.
//! The workflows themselves are in `src/bin/`.

mod file;
pub mod home;
pub mod http;
mod table;

pub use file::{read_text, write_file};
pub use table::{Row, Table};
