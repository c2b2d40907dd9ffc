//! Stretches of time that an op marks inside itself.

use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use crate::model::event::Attempt;

/// Where the spans of one run go.
pub(crate) trait SpanSink: Send + Sync {
    /// Starts a span, which ends when the result is dropped. `None` while nothing records.
    fn enter(
        self: Arc<Self>,
        attempt: &Attempt,
        name: &dyn Display,
    ) -> Option<Box<dyn Send + Sync>>;
}

/// A stretch of an attempt, from [`Context::span`](crate::Context::span) until this is dropped.
/// It may be held across an `.await`.
#[must_use = "a span ends when it is dropped; bind it with `let _span = ..`"]
pub struct Span {
    open: Vec<Box<dyn Send + Sync>>,
}

impl Span {
    pub(super) fn enter(
        sinks: &[Arc<dyn SpanSink>],
        attempt: &Attempt,
        name: &dyn Display,
    ) -> Span {
        Span {
            open: sinks.iter().filter_map(|sink| Arc::clone(sink).enter(attempt, name)).collect(),
        }
    }
}

impl Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Span").field("recorded", &!self.open.is_empty()).finish()
    }
}
