//! Looking into a journal file, and what can go wrong with one. It needs the feature `journal`.
//!
//! [`Workflow::journal`](crate::Workflow::journal) records runs in one SQLite file, for
//! [`Workflow::resume`](crate::Workflow::resume) and for `cache`. [`Journal`] lists and prunes them.

// From the bottom: `recipe`, `basis` and `node_plan` say what a result depends on; `sql` keeps the
// file; `session` is the store of one run, which the modules from `sight` to `commit` add to, and
// `api` offers; `runs` and `advice` are the view from outside.
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) mod advice;
mod api;
mod basis;
mod begin_pass;
mod children;
mod commit;
mod element;
mod equals;
mod error;
mod find;
mod find_item;
mod forecast;
mod item;
mod load;
mod look_up;
mod node_plan;
mod notice;
mod opening;
mod outlook;
mod params;
mod pass;
mod reason;
mod recall;
mod recipe;
mod runs;
mod save;
mod session;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) mod show;
mod sight;
mod spending;
mod sql;
mod status;
mod store;
mod streams;
#[cfg(test)]
mod tests;

pub use advice::Repeat;
pub(crate) use advice::{cache_problems, repeats};
pub use error::{JournalError, JournalErrorKind};
pub(crate) use opening::Opening;
pub use runs::{Journal, JournalNode, JournalRun, Pruned};
pub(crate) use session::Session;
pub use show::JournalFailure;
pub(crate) use sql::choice::{Flags, Resume};
pub use status::{NodeStatus, RunStatus};
pub(crate) use store::SessionStore;
