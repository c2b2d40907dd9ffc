//! How fast a node has lately been, which after a pause or a burst is not its average.

use std::collections::VecDeque;
use std::time::Duration;

/// The rate is over this time, or over as much longer as it takes to see some items.
const RECENT: Duration = Duration::from_secs(10);
const ENOUGH_ITEMS: usize = 20;
const MAX_MARKS: usize = 3600;

/// Moments a second or more apart, each with the number of items that were done by then.
#[derive(Default)]
pub(super) struct Pace(VecDeque<(Duration, usize)>);

impl Pace {
    pub(super) fn mark(&mut self, now: Duration, done: usize) {
        if self.0.back().is_none_or(|&(last, _)| now.saturating_sub(last).as_secs() > 0) {
            self.0.push_back((now, done));
        }
        let suffices = |&(at, before): &(Duration, usize)| {
            now.saturating_sub(at) >= RECENT && done.saturating_sub(before) >= ENOUGH_ITEMS
        };
        while self.0.len() > MAX_MARKS || self.0.get(1).is_some_and(suffices) {
            self.0.pop_front();
        }
    }

    /// Items a second, once there have been any.
    pub(super) fn rate(&self, now: Duration, done: usize) -> Option<f64> {
        let &(at, before) = self.0.front()?;
        let (items, time) = (done.saturating_sub(before), now.saturating_sub(at));
        (items > 0 && !time.is_zero()).then(|| items as f64 / time.as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate_after(seconds: u64, done: impl Fn(u64) -> u64) -> Option<f64> {
        let mut pace = Pace::default();
        (0..=seconds).for_each(|at| pace.mark(Duration::from_secs(at), done(at) as usize));
        pace.rate(Duration::from_secs(seconds), done(seconds) as usize)
    }

    #[test]
    fn a_first_burst_is_forgotten_and_a_slow_node_still_has_a_rate() {
        assert_eq!(rate_after(60, |at| if at == 0 { 0 } else { 600 + 5 * at }), Some(5.0));
        assert_eq!(rate_after(6_000, |at| at / 60).map(|rate| (rate * 60.0).round()), Some(1.0));
        assert_eq!(rate_after(5, |_| 0), None);
    }
}
