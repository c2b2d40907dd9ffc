//! Reads the source around an op: what it can reach, and what serde would lose of its types.
//!
//! `load` fills the `index` from the files, `resolve` and `owners` say what a name leads to, `scan`
//! reads one item, and `walk` and `shape` go from the op through the rest. Journals store the hash,
//! so a change to what goes into it makes users' ops run again.

mod build;
mod disk;
mod embed;
mod index;
mod layout;
mod lex;
mod load;
mod locals;
mod manifest;
mod outline;
mod owners;
mod project;
mod resolve;
mod rules;
mod scan;
mod serde_options;
mod shape;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use project::facts;
