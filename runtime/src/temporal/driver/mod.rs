//! The engine's host on Temporal: the whole state of a run there.
//!
//! It is as pure as the engine and the dispatcher that it joins. A client makes it, the workflow
//! in `host` feeds it, and it passes from one history to the next as that workflow's input.

mod calls;
mod commands;
mod log;
mod spec;
mod state;

pub(super) use self::calls::{Call, Return};
pub(super) use self::log::{LogLine, Logged, Progress};
pub(super) use self::spec::{NodeSpec, Restart, RunSpec, Summary};
pub(super) use self::state::Driver;
