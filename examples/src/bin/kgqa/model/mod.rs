//! Finds relations by asking a model, through an OpenAI-compatible chat endpoint.

mod client;
mod error;
mod limits;
mod params;
mod prompt;

pub(crate) use client::Llm;
pub(crate) use error::LlmError;
pub(crate) use limits::Limits;
pub(crate) use params::ModelParams;
