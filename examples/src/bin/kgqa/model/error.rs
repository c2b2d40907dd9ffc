//! What can go wrong with a request, and what follows from each.

use std::sync::Arc;

use opweave_examples::http::MAX_BODY_MIB;
use reqwest::StatusCode;

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum LlmError {
    #[error(transparent)]
    Fatal(#[from] Fatal),
    #[error("the provider answered {0}: {1}")]
    Busy(StatusCode, String),
    #[error("cannot reach the provider")]
    Transport(#[source] Arc<reqwest::Error>),
    #[error("the provider refused this chunk with {0}: {1}")]
    Refused(StatusCode, String),
    #[error("the model's answer was cut off; raise `max_tokens`, or lower `chunk_size`")]
    CutOff,
    #[error("the model or its content filter declined to answer")]
    Declined,
    #[error("the model's answer is malformed: {0}")]
    Malformed(String),
    #[error("the provider's answer is larger than {MAX_BODY_MIB} MiB")]
    TooLarge,
}

/// What every other request would run into as well.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Fatal {
    #[error(
        "a model needs both `model` and `base_url`, or SYNTHESIZER_MODEL and SYNTHESIZER_BASE_URL"
    )]
    HalfNamed,
    #[error("the model's base URL is not an address like https://host/v1")]
    BadUrl,
    #[error("SYNTHESIZER_API_KEY holds a character that no key has")]
    UnusableKey,
    // The provider's own words are left out, since they may quote a part of the key.
    #[error("the provider answered {0}; check SYNTHESIZER_API_KEY and what it may use")]
    BadKey(StatusCode),
    #[error("the provider's quota is spent; add to it, and resume the run: {0}")]
    QuotaSpent(String),
    #[error("the provider answered {0}; check the model's name and base URL: {1}")]
    NoModel(StatusCode, String),
    #[error("the provider does not take a field of the request; change it with `request`: {0}")]
    BadField(String),
}

impl LlmError {
    /// Whether another try may end differently, without paying for a second answer.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(self, Self::Busy(..) | Self::Transport(_))
    }
}

impl From<reqwest::Error> for LlmError {
    fn from(error: reqwest::Error) -> Self {
        // Some providers take the key in the URL.
        Self::Transport(Arc::new(error.without_url()))
    }
}
