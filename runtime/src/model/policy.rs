//! The run-time options of a node.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::options::{Applies, with_options};

macro_rules! policy {
    (
        plain { $($(#[$doc:meta])* $plain:ident $parameter:tt: $plain_ty:ty = $plain_default:expr, $plain_to:ident;)* }
        other { $($other:ident: $other_ty:ty = $other_default:expr, $other_to:ident;)* }
    ) => {
        policy!($($plain: $plain_ty = $plain_default, $plain_to;)* $($other: $other_ty = $other_default, $other_to;)*);
    };
    ($($key:ident: $ty:ty = $default:expr, $to:ident;)*) => {
        /// The options of a node.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        pub(crate) struct Policy {
            $(pub(crate) $key: $ty,)*
            /// Each item gives any number of elements. Only the op's code can say so.
            pub(crate) flatten: bool,
        }

        impl Policy {
            pub(crate) const DEFAULT: Policy = Policy { $($key: $default,)* flatten: false };

            /// The keys of the options that are set, with where those apply.
            pub(crate) fn set(&self) -> impl Iterator<Item = (&'static str, Applies)> {
                let default = Policy::DEFAULT;
                [$((self.$key != default.$key).then_some((stringify!($key), Applies::$to))),*].into_iter().flatten()
            }
        }
    };
}
with_options!(policy);

impl Policy {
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

/// The option `cache`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Caching {
    Off,
    On,
    /// A result that was made longer ago is made again.
    For(Duration),
}

impl Caching {
    pub(crate) fn is_on(self) -> bool {
        self != Caching::Off
    }
}

impl From<bool> for Caching {
    fn from(cache: bool) -> Caching {
        if cache { Caching::On } else { Caching::Off }
    }
}

/// The option `store`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Storing {
    /// The default: the output is stored if serde gives it back as it was.
    IfFaithful,
    /// `store = false`.
    Never,
    /// `store = true`, which vouches for the output and the params.
    Vouched,
}

impl From<bool> for Storing {
    fn from(store: bool) -> Storing {
        if store { Storing::Vouched } else { Storing::Never }
    }
}
