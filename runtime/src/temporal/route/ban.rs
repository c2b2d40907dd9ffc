//! What a run remembers of one worker's conduct: its bans, and its round trip.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::policy::doubled;

/// Keeps a worker that failed to answer out of use, for longer each time.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Ban {
    pub(super) until: Duration,
    /// Bans since the last success.
    streak: u32,
}

impl Ban {
    pub(super) fn holds(&self, now: Duration) -> bool {
        now < self.until
    }

    /// Gives the length of the new ban, if this failure begins one.
    pub(super) fn fail(&mut self, base: Duration, now: Duration) -> Option<Duration> {
        if base.is_zero() || self.holds(now) {
            return None;
        }
        let length = doubled(base, self.streak);
        *self = Self { until: now.saturating_add(length), streak: self.streak.saturating_add(1) };
        Some(length)
    }
}

/// The estimate of a worker's round trip.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Distance {
    #[default]
    Unknown,
    Finite(Duration),
    /// Its last ping failed.
    Infinite,
}

impl Distance {
    pub(super) fn after(self, sample: Option<Duration>) -> Self {
        match (self, sample) {
            (_, None) => Self::Infinite,
            (Self::Finite(old), Some(new)) => Self::Finite(new / 5 + old / 5 * 4),
            (_, Some(new)) => Self::Finite(new),
        }
    }
}
