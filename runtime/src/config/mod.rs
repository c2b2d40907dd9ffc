//! Settings from files.

#[cfg(feature = "temporal")]
pub(crate) mod client;
#[cfg(feature = "yaml")]
pub(crate) mod pipeline;
