//! Watching runs, and showing them. Nothing here decides anything.

mod observer;
#[cfg(feature = "profiler")]
pub mod profiler;
pub mod render;

pub(crate) use observer::{LiveRun, Observer, RunInfo, Standing, Watcher};
