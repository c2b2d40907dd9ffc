//! The engine's notion of time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A moment, in nanoseconds since an epoch that the host chooses. All arithmetic saturates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Time(u64);

impl Time {
    /// Later than anything that will happen.
    pub(crate) const NEVER: Time = Time(u64::MAX);

    pub(crate) fn from_epoch(elapsed: Duration) -> Time {
        Time(
            elapsed
                .as_secs()
                .saturating_mul(1_000_000_000)
                .saturating_add(elapsed.subsec_nanos().into()),
        )
    }

    pub(crate) fn after(self, wait: Duration) -> Time {
        Time(self.0.saturating_add(Time::from_epoch(wait).0))
    }

    pub(crate) fn before(self, age: Duration) -> Time {
        Time(self.0.saturating_sub(Time::from_epoch(age).0))
    }

    pub(crate) fn since(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// `None` for [`Time::NEVER`].
    pub(crate) fn known(self) -> Option<Time> {
        (self != Time::NEVER).then_some(self)
    }
}
