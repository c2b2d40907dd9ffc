//! Durations as people write them.

use std::fmt::Display;
use std::time::Duration;

/// Why a text is not a duration.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not a duration ({cause}); write one like `30s`, `500ms` or `1m 30s`")]
pub(crate) struct BadDuration {
    text: String,
    cause: String,
}

/// Reads `30s`, `1m 30s`, `500ms`, `1.5h`, or a bare number of seconds.
pub(crate) fn parse(text: &str) -> Result<Duration, BadDuration> {
    let bad = |cause: &dyn Display| BadDuration { text: text.to_owned(), cause: cause.to_string() };
    match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map_err(|error| bad(&error)),
        Err(_) => humantime::parse_duration(text.trim()).map_err(|error| bad(&error)),
    }
}
