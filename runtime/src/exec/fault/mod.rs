//! Failures and delays on purpose, to see how a workflow takes them.

mod executor;
pub(crate) mod messages;
pub(crate) mod plan;
#[cfg(feature = "messages")]
mod sender;

pub(crate) use executor::{Faulty, Injection, Injector, TryCounts};
pub use plan::FaultPlan;
#[cfg(feature = "messages")]
pub use sender::{FaultySender, MessageSender};
