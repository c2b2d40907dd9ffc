//! Failures and delays on purpose, to see how a workflow takes them.

mod executor;
mod plan;

pub(crate) use executor::{Faulty, Injection, Injector};
pub use plan::FaultPlan;
