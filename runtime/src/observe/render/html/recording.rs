//! What the page needs of a run's events, in memory that does not grow with the number of items.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::duration::micros;
use crate::model::event::{Attempt, Event, EventKind, Wait};
use crate::model::failure::{Failure, FailureKind};
use crate::model::name::NodeIndex;

/// Beyond so many attempts the timeline is thinned out. The figures still count every one. A slice
/// takes some 30 bytes of the page, which is to stay under 2 MB.
const MAX_SLICES: usize = 30_000;
/// So many first attempts of each fan-out are thinned out late, so that a small one stays whole.
const FIRST_ATTEMPTS: u64 = 32;
/// Distinct messages per node, and the characters of each.
const MAX_ERRORS: usize = 10;
const MAX_MESSAGE: usize = 2_000;

#[derive(Debug, Default)]
pub(super) struct Recording {
    pub(super) nodes: BTreeMap<NodeIndex, Tally>,
    pub(super) slices: Vec<Slice>,
    /// Slices of a lower [`Slice::priority`] are dropped.
    floor: u32,
    pub(super) attempts: u64,
}

/// One attempt on the timeline. Times are in microseconds.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slice {
    pub(super) node: NodeIndex,
    pub(super) item: Option<usize>,
    pub(super) number: u32,
    pub(super) start: u64,
    pub(super) took: u64,
    pub(super) failure: Option<FailureKind>,
    /// Its place, from 1, among the attempts of its fan-out, or else among all. Stages take turns, so
    /// every other one of all attempts could be all those of one stage.
    serial: u64,
}

/// The sums of one node.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub(super) durations: Histogram,
    pub(super) busy: Duration,
    pub(super) worker: Duration,
    pub(super) pool: Duration,
    pub(super) rate_limit: Duration,
    pub(super) backoff: Duration,
    /// How long a fan-out had items left and its `concurrency` in flight.
    pub(super) saturated: Duration,
    /// The same since the last first try. It counts once another shows that items were left.
    maybe_saturated: Duration,
    last_start: Option<Duration>,
    /// How many attempts run now, and since when.
    running: (usize, Duration),
    /// The most that have run at once, and for how long in all.
    pub(super) peak: (usize, Duration),
    attempts: u64,
    pub(super) failed_attempts: u64,
    pub(super) errors: Vec<ErrorGroup>,
}

#[derive(Debug)]
pub(super) struct ErrorGroup {
    pub(super) message: String,
    pub(super) count: u64,
    pub(super) first_item: Option<usize>,
}

impl Recording {
    pub(super) fn add(&mut self, event: &Event) {
        match &event.kind {
            EventKind::AttemptStarted { attempt, queued, waited_for, .. } => {
                let tally = self.nodes.entry(attempt.node.position()).or_default();
                tally.set_running(tally.running.0 + 1, event.at);
                let sum = match waited_for {
                    Wait::Worker => &mut tally.worker,
                    Wait::Pool => &mut tally.pool,
                    Wait::RateLimit => &mut tally.rate_limit,
                };
                *sum = sum.saturating_add(*queued);
                // A fan-out queues for its next item as soon as it has room for one. So the rest
                // of the time between two starts, it had none.
                let before = tally.last_start.replace(event.at).unwrap_or(event.at);
                tally.maybe_saturated += event.at.saturating_sub(before).saturating_sub(*queued);
                if attempt.number == 1 {
                    tally.saturated += std::mem::take(&mut tally.maybe_saturated);
                }
            }
            EventKind::AttemptEnded { attempt, elapsed: took, failure, retry_in } => {
                let Attempt { ref node, item, number } = *attempt;
                let tally = self.nodes.entry(node.position()).or_default();
                tally.set_running(tally.running.0.saturating_sub(1), event.at);
                tally.durations.add(micros(*took));
                tally.busy = tally.busy.saturating_add(*took);
                tally.backoff = tally.backoff.saturating_add(retry_in.unwrap_or_default());
                if let Some(failure) = failure {
                    tally.add_failure(failure, item);
                }
                self.attempts += 1;
                tally.attempts += 1;
                let serial = if item.is_some() { tally.attempts } else { self.attempts };
                self.keep(Slice {
                    node: node.position(),
                    item,
                    number,
                    start: micros(event.at.saturating_sub(*took)),
                    took: micros(*took),
                    failure: failure.as_ref().map(Failure::kind),
                    serial,
                });
            }
            _ => {}
        }
    }

    fn keep(&mut self, slice: Slice) {
        if slice.priority() >= self.floor {
            self.slices.push(slice);
        }
        while self.slices.len() > MAX_SLICES {
            self.floor += 1;
            self.slices.retain(|slice| slice.priority() >= self.floor);
        }
    }
}

impl Slice {
    /// Each step up halves the slices that are left, evenly over the run. Failures and whole nodes
    /// have a head start, so that the successful items go first.
    fn priority(&self) -> u32 {
        let stands_out =
            self.failure.is_some() || self.item.is_none() || self.serial <= FIRST_ATTEMPTS;
        self.serial.trailing_zeros() + if stands_out { 8 } else { 0 }
    }
}

impl Tally {
    fn set_running(&mut self, running: usize, now: Duration) {
        let (before, since) = std::mem::replace(&mut self.running, (running, now));
        if running > self.peak.0 {
            self.peak = (running, Duration::ZERO);
        } else if before == self.peak.0 {
            self.peak.1 += now.saturating_sub(since);
        }
    }

    fn add_failure(&mut self, failure: &Failure, item: Option<usize>) {
        self.failed_attempts += 1;
        let message = shortened(failure);
        if let Some(group) = self.errors.iter_mut().find(|group| group.message == message) {
            group.count += 1;
        } else if self.errors.len() < MAX_ERRORS {
            self.errors.push(ErrorGroup { message, count: 1, first_item: item });
        }
    }
}

/// The failure with its causes, cut to a length that a page can hold many of.
pub(super) fn shortened(failure: &Failure) -> String {
    cut(&format!("{failure:#}"), MAX_MESSAGE)
}

pub(super) fn cut(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Counts values by their leading eight bits, so that a percentile is off by less than 1%.
#[derive(Debug, Default)]
pub(super) struct Histogram(BTreeMap<u64, Bucket>);

#[derive(Debug, Default)]
struct Bucket {
    count: u64,
    largest: u64,
}

impl Histogram {
    fn add(&mut self, value: u64) {
        let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(8);
        let bucket = self.0.entry(value >> dropped << dropped).or_default();
        *bucket = Bucket { count: bucket.count + 1, largest: bucket.largest.max(value) };
    }

    /// By nearest rank. It is always a value that was added.
    pub(super) fn percentile(&self, percent: u64) -> Option<u64> {
        let total: u64 = self.0.values().map(|bucket| bucket.count).sum();
        let (rank, mut seen) = (total.saturating_mul(percent).div_ceil(100), 0);
        self.0.values().find_map(|bucket| {
            seen += bucket.count;
            (seen >= rank).then_some(bucket.largest)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_one_percent_in_little_room() {
        let mut histogram = Histogram::default();
        assert_eq!(histogram.percentile(50), None);
        (1..=100_000).for_each(|value| histogram.add(value));
        for percent in [1, 50, 95, 100] {
            let exact = percent * 1_000;
            assert!((exact..exact + exact / 100).contains(&histogram.percentile(percent).unwrap()));
        }
        assert!(histogram.0.len() < 1_500);
    }

    #[test]
    fn a_long_run_is_thinned_evenly_and_keeps_its_failures() {
        let mut recording = Recording::default();
        for serial in 1..=1_000_000 {
            let failure = (serial % 1_000 == 1).then_some(FailureKind::Error);
            let (node, item) = (NodeIndex(0), Some(0));
            recording.keep(Slice {
                node,
                item,
                number: 1,
                start: serial,
                took: 1,
                failure,
                serial,
            });
        }
        let kept = |test: fn(&&Slice) -> bool| recording.slices.iter().filter(test).count();
        assert!(recording.slices.len() <= MAX_SLICES);
        assert_eq!(kept(|slice| slice.failure.is_some()), 1_000);
        let halves = (kept(|slice| slice.start <= 500_000), kept(|slice| slice.start > 500_000));
        assert!(halves.0.abs_diff(halves.1) <= FIRST_ATTEMPTS as usize, "{halves:?}");
    }
}
