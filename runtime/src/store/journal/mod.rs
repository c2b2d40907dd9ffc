//! Looking into a journal file, and what can go wrong with one. It needs the feature `journal`.
//!
//! [`Workflow::journal`](crate::Workflow::journal) records runs in one SQLite file, for
//! [`Workflow::resume`](crate::Workflow::resume) and for `cache`. [`Journal`] lists and prunes them.

// From the bottom: `file`, `claim`, `rows`, `writes` and `writer` keep the file; `recipe` and `nature` say
// when a result may be reused; `session` is the store of one run, which `forecast`, `load` and
// `recall` add to; `runs` and `advice` are the view from outside.
mod advice;
mod claim;
mod error;
mod file;
mod forecast;
mod load;
mod nature;
mod notice;
mod recall;
mod recipe;
mod rows;
mod runs;
mod session;
mod status;
mod store;
mod values;
mod writer;
mod writes;

pub use advice::Repeat;
pub(crate) use advice::{cache_problems, repeats};
pub use error::{JournalError, JournalErrorKind};
pub(crate) use rows::Resume;
pub use runs::{Journal, JournalNode, JournalRun, Pruned};
pub(crate) use session::Session;
pub use status::{NodeStatus, RunStatus};
