//! The host on tokio. It decides nothing: it runs what the engine starts, and reports back.
//!
//! There is no task in the middle. Runners call the engine themselves, under one lock, and whoever
//! finishes an attempt goes straight on with the next. While more is ready, one further runner is on
//! standby, and calls up another when it takes work. The caller's future only keeps the timers.
//!
//! None of the user's code runs under that lock: not ops, serde, `Display` or destructors, and no watcher.

mod child_watcher;
mod children;
mod chores;
mod clock;
mod core;
mod family;
mod job;
mod launch;
mod nested;
mod pace;
mod pools;
mod port;
mod registry;
mod remote;
mod runner;
mod shared;
mod spending;
mod step;
mod supervisor;
mod threads;

pub(crate) use children::{Inheritance, Parent};
pub(crate) use launch::Launch;
pub(crate) use pools::{RunPools, SharedPool};
pub(crate) use registry::UnderWay;
pub use registry::drain;
pub(crate) use remote::Remote;
pub(crate) use supervisor::joined;
