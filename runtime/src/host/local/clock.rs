//! One timeline for all runs of the process, since any two may share a pool.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::Instant;

use crate::model::time::Time;

static ANCHOR: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Where the anchor lies on the timeline. A paused clock may be behind it, and one that has jumped ahead
/// may have set it.
const ANCHORED_AT: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

#[inline]
pub(super) fn time_of(moment: Instant) -> Time {
    let anchor = *ANCHOR;
    match moment.checked_duration_since(anchor) {
        Some(since) => Time::from_epoch(ANCHORED_AT).after(since),
        None => Time::from_epoch(ANCHORED_AT.saturating_sub(anchor - moment)),
    }
}

#[inline]
pub(super) fn now() -> Time {
    time_of(Instant::now())
}

/// `None` for a time that will never come.
pub(super) fn moment_of(time: Time) -> Option<Instant> {
    let now = Instant::now();
    now.checked_add(time.known()?.since(time_of(now)))
}
