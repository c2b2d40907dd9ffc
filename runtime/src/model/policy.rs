//! The run-time options of a node, and the limits of a pool.

use std::fmt::{self, Display};
use std::time::Duration;

/// How a node is tried.
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Policy {
    pub(crate) retries: u32,
    pub(crate) min_backoff: Duration,
    /// See [`Policy::backoff_cap`] for the default.
    pub(crate) max_backoff: Option<Duration>,
    /// The largest share of a wait that chance may take off, from 0 to 1.
    pub(crate) jitter: f64,
    pub(crate) timeout: Option<Duration>,
    pub(crate) pools: Vec<String>,
    pub(crate) concurrency: Option<usize>,
    pub(crate) max_failed_items: Option<Tolerance>,
    pub(crate) always: bool,
}

impl Policy {
    pub(crate) const DEFAULT: Policy = Policy {
        retries: 0,
        min_backoff: Duration::from_secs(1),
        max_backoff: None,
        jitter: 0.0,
        timeout: None,
        pools: Vec::new(),
        concurrency: None,
        max_failed_items: None,
        always: false,
    };

    /// What a bare `jitter` means.
    pub(crate) const JITTER: f64 = 0.5;

    /// A minute, unless `max_backoff` is set or `min_backoff` alone asks for more.
    pub(crate) fn backoff_cap(&self) -> Duration {
        self.max_backoff.unwrap_or(self.min_backoff.max(Duration::from_secs(60)))
    }

    /// The wait after attempt number `attempt` failed. `chance` lies in `0.0..1.0`.
    pub(crate) fn backoff(&self, attempt: u32, chance: f64) -> Duration {
        let wait = doubled(self.min_backoff, attempt.saturating_sub(1)).min(self.backoff_cap());
        let cut = Duration::try_from_secs_f64(wait.as_secs_f64() * self.jitter * chance);
        wait.saturating_sub(cut.unwrap_or_default())
    }
}

/// `base` · 2^`times`, saturating.
pub(crate) fn doubled(base: Duration, times: u32) -> Duration {
    // A nanosecond saturates after 94 doublings.
    (0..times.min(96)).fold(base, |wait, _| wait.saturating_mul(2))
}

/// How many items of a fan-out may fail.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Tolerance {
    Count(usize),
    Percent(f64),
}

impl Tolerance {
    /// The number of failures allowed among `total` items, rounded down.
    pub(crate) fn of(self, total: usize) -> usize {
        match self {
            Tolerance::Count(count) => count,
            // In integers, because 29% of 100 is 28.999999999999996 in floats.
            Tolerance::Percent(percent) => {
                let billionths = (percent.clamp(0.0, 100.0) * 1e7).round() as u128;
                (total as u128 * billionths / 1_000_000_000) as usize
            }
        }
    }
}

impl Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Tolerance::Count(count) => write!(f, "{count}"),
            Tolerance::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// What a pool allows. A pool has a size, a rate, or both.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct PoolLimits {
    pub(crate) size: Option<usize>,
    pub(crate) rate: Option<Rate>,
}

/// At most `starts` attempts start in any window of length `per`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Rate {
    pub(crate) starts: usize,
    pub(crate) per: Duration,
}
