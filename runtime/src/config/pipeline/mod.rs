//! Pipeline files and fault files: workflows that change without a compiler.
//!
//! A file is read (`file`, `stage`), its stages get their ops (`catalog`, `lookup`), their cleanups
//! (`cleanups`) and their edges (`wiring`), and the result goes through the same builder and
//! validator as any other graph.

mod catalog;
mod cleanups;
mod faults;
mod file;
mod load;
mod lookup;
mod options;
mod pools;
mod reader;
mod stage;
mod wiring;

pub(crate) use self::file::PipelineFile;
pub(crate) use self::load::load;
pub(crate) use self::reader::Source;
#[cfg(feature = "cli")]
pub(crate) use self::{
    reader::At,
    stage::{Stage, Wire},
};
