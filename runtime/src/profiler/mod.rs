//! Chrome traces and event logs of running workflows, and their remote control.

mod broadcast;
mod client;
mod endpoint;
mod error;
mod listener;
mod protocol;
mod socket;
mod zmtp;

pub use broadcast::{Broadcast, Delivery};
pub use client::ProfilerControlClient;
pub use error::ProfilerError;
pub use listener::Listener;
pub use protocol::{
    Control, ControlHandler, ControlKind, ProfilerConfig, ProfilerStart, ProfilerStop,
};
pub use zmtp::MAX_MESSAGE_BYTES;
