//! Which model to ask, and how. The key is no param, since params are shown by `check`.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ModelParams {
    /// Default: `$SYNTHESIZER_MODEL`. Without a model, rules find the relations.
    pub(super) model: Option<String>,
    /// What stands before `/chat/completions`. Default: `$SYNTHESIZER_BASE_URL`.
    pub(super) base_url: Option<String>,
    /// The longest answer, reasoning included.
    pub(super) max_tokens: NonZeroU32,
    /// Further fields of each request, for what providers differ in. `null` takes a field away.
    pub(super) request: Map<String, Value>,
}

impl Default for ModelParams {
    fn default() -> Self {
        let max_tokens = const { NonZeroU32::new(2048).unwrap() };
        Self { model: None, base_url: None, max_tokens, request: Map::new() }
    }
}
