//! What the trace's `args` and the event log's `metadata` say, in the same words.

use std::time::Duration;

use serde::Serialize;

use super::lanes::Micros;
use crate::model::duration::micros;
use crate::model::event::{Attempt, Wait};
use crate::model::failure::Failure;
use crate::model::record::ItemCounts;

/// Error messages are cut to so many characters.
const MAX_ERROR_CHARS: usize = 2000;

/// Keys without a value are left out.
#[derive(Default, Serialize)]
pub(super) struct Details<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) node: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) item: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) attempt: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) run: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) span: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) items: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) counts: Option<ItemCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) queued_us: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) waited_for: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) took_us: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) outcome: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) retry_in_us: Option<Micros>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) reused: bool,
    /// The slice shows only a part of its time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) partial: bool,
}

impl<'a> Details<'a> {
    pub(super) fn of_node(node: &'a str) -> Self {
        Self { node: Some(node), ..Self::default() }
    }

    pub(super) fn of(attempt: &'a Attempt) -> Self {
        Self { item: attempt.item, attempt: Some(attempt.number), ..Self::of_node(&attempt.node) }
    }

    pub(super) fn queued(self, queued: Duration, waited_for: Wait) -> Self {
        let waited_for = match waited_for {
            Wait::Worker => "worker",
            Wait::Pool => "pool",
            Wait::RateLimit => "rate_limit",
        };
        Self { queued_us: Some(micros(queued)), waited_for: Some(waited_for), ..self }
    }

    /// For an attempt that works on `items`.
    pub(super) fn batch(self, items: usize) -> Self {
        Self { items: (items > 1).then_some(items), ..self }
    }

    pub(super) fn ended(
        self,
        took: Duration,
        failure: Option<&Failure>,
        retry_in: Option<Duration>,
    ) -> Self {
        Self {
            took_us: Some(micros(took)),
            outcome: Some(failure.map_or("succeeded", |failure| failure.kind().as_str())),
            error: failure.map(message),
            retry_in_us: retry_in.map(micros),
            ..self
        }
    }
}

fn message(failure: &Failure) -> String {
    format!("{failure:#}").chars().take(MAX_ERROR_CHARS).collect()
}
