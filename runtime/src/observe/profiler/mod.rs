//! Chrome traces and event logs of running workflows, and their remote control. It needs the
//! feature `profiler`.
//!
//! A [`Profiler`] records the runs of one process, and a [`ProfilerControlClient`] starts and stops
//! those of many. Here a **stage** is such a process, not an entry of a pipeline file, and a
//! `run_id` names a recording, which may hold many runs of workflows.

mod broadcast;
mod client;
mod details;
mod endpoint;
mod error;
mod event_log;
mod folder;
mod handle;
mod lanes;
mod listener;
mod protocol;
mod queue;
mod recording;
mod socket;
mod thread;
mod timeline;
mod trace;
mod watcher;
pub(crate) mod whole_file;
mod zmtp;

pub use broadcast::{Broadcast, Delivery};
pub use client::ProfilerControlClient;
pub use error::ProfilerError;
pub use handle::Profiler;
pub use listener::Listener;
pub use protocol::{
    Control, ControlHandler, ControlKind, ProfilerConfig, ProfilerStart, ProfilerStop,
};
