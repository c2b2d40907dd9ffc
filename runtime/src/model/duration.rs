//! Durations as people read them.

use std::fmt::{self, Display};
use std::time::{Duration, SystemTime};

/// Shows a measured duration to about three digits: `840µs`, `12.3ms`, `1.05s`, `2m 03s`.
pub(crate) struct Rounded(pub(crate) Duration);

impl Display for Rounded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, exact) = (self.0.as_secs(), self.0.as_secs_f64());
        let (amount, unit) = match seconds {
            3600.. => return f.pad(&format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60)),
            60.. => return f.pad(&format!("{}m {:02}s", seconds / 60, seconds % 60)),
            1.. => (exact, "s"),
            0 if exact >= 1e-3 => (exact * 1e3, "ms"),
            0 => (exact * 1e6, "µs"),
        };
        let decimals = usize::from(amount < 100.0) + usize::from(amount < 10.0);
        let digits = format!("{amount:.decimals$}");
        let digits =
            if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
        f.pad(&format!("{digits}{unit}"))
    }
}

/// Whole microseconds, saturating.
pub(crate) fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)
}

/// The time from 1970 to `time`; zero on a clock that is set before that.
pub(crate) fn since_1970(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
