//! Watching runs, and showing them. Nothing here decides anything.

#[cfg(any(feature = "cli", feature = "profiler"))]
pub(crate) mod hold_ups;
#[cfg_attr(not(feature = "full"), allow(dead_code))]
mod observer;
#[cfg(any(feature = "cli", feature = "profiler"))]
pub(crate) mod order;
#[cfg(feature = "profiler")]
pub mod profiler;
pub mod render;

pub(crate) use observer::{LiveRun, Observer, RunInfo, Standing, Watcher};
