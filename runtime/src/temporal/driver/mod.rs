//! The engine's host on Temporal: the whole state of a run there.
//!
//! It is as pure as the engine and the dispatcher that it joins. A client makes it, the workflow
//! in `host` feeds it, and it passes from one history to the next as that workflow's input.

mod asking;
mod calls;
mod channel;
mod commands;
mod jobs;
mod journal;
mod lists;
mod log;
mod snapshot;
mod spec;
mod state;
mod streams;

pub(super) use self::calls::{Call, Return};
pub(super) use self::log::{LogLine, Logged, Progress, Standing};
pub(super) use self::snapshot::Snapshot;
pub(super) use self::spec::{NodeSpec, Restart, RunSpec, Summary, needs_shape, time_at};
pub(super) use self::state::Driver;
