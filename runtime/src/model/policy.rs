//! The run-time options of a node.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How a node is tried.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
    /// It is a source.
    pub(crate) stream: bool,
    pub(crate) window: Option<usize>,
    /// Each item gives any number of elements.
    pub(crate) flatten: bool,
    pub(crate) batch: Option<usize>,
    /// See [`Policy::batch_wait`] for the default.
    pub(crate) batch_wait: Option<Duration>,
    /// Its `Reader` gets items as they finish.
    pub(crate) unordered: bool,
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
        stream: false,
        window: None,
        flatten: false,
        batch: None,
        batch_wait: None,
        unordered: false,
    };

    /// What a bare `jitter` means.
    pub(crate) const JITTER: f64 = 0.5;

    /// A minute, unless `max_backoff` is set or `min_backoff` alone asks for more.
    pub(crate) fn backoff_cap(&self) -> Duration {
        self.max_backoff.unwrap_or(self.min_backoff.max(Duration::from_secs(60)))
    }

    /// How long a short batch waits for more items.
    pub(crate) fn batch_wait(&self) -> Duration {
        self.batch_wait.unwrap_or(Duration::from_secs(1))
    }

    /// The items of one attempt.
    pub(crate) fn batch_size(&self) -> usize {
        self.batch.unwrap_or(1)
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
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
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

    /// The same for a stream that has not ended. A percentage counts at least 1,000 items, or the
    /// first failure would end the node.
    pub(crate) fn so_far(self, seen: usize) -> usize {
        self.of(seen.max(1_000))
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
