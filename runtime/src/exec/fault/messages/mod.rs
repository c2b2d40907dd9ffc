//! Failures and delays injected into the sending of messages, whatever carries them.

#[cfg(feature = "messages")]
mod injector;
pub(crate) mod plan;

#[cfg(feature = "messages")]
pub(crate) use injector::MessageInjector;
#[cfg(feature = "messages")]
pub use injector::SendError;

pub(crate) use plan::MessageFaults;
