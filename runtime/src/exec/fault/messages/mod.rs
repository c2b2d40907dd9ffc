//! Failures and delays injected into the sending of messages, whatever carries them.

#[cfg(feature = "profiler")]
mod injector;
mod plan;

#[cfg(feature = "profiler")]
pub(crate) use injector::MessageInjector;
#[cfg(feature = "profiler")]
pub use injector::SendError;
pub(crate) use plan::{MessageFaults, check_kind};
