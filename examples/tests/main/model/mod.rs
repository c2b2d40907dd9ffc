//! kgqa with a model.

#[cfg(feature = "external")]
mod llama;
mod provider;
mod scripted;
