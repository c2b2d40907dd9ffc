//! kgqa with a model.

#[cfg(feature = "external")]
mod llama;
pub(crate) mod provider;
mod scripted;
