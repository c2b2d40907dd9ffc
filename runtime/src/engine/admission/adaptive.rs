//! The size of a pool that finds out what its provider bears.
//!
//! Being throttled costs a pause, so the pool must stay near the limit and touch it seldom. After a
//! throttling its size follows a cubic curve: quickly back to nearly what it had, a long time there,
//! and then ever faster beyond, in case the limit has risen.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::time::Time;

/// Its size at first.
const SMALL: f64 = 2.0;
/// The share that it backs off by.
const BACK_OFF: f64 = 0.25;
/// The way back to the size that was throttled takes at least so many successes, so many for each
/// slot, and so many times the pause.
const SUCCESSES: f64 = 60.0;
const ROUNDS: f64 = 12.0;
const PAUSES: f64 = 16.0;
/// A longer pause is an outage or a quota's period, and says nothing about what the next will cost.
const USUAL_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Adaptive {
    size: f64,
    most: f64,
    /// `None` while it doubles.
    setback: Option<Setback>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Setback {
    /// Attempts from before this belong to the same wave, and say nothing new.
    at: Time,
    from_size: f64,
    pause: Duration,
    /// At 1, it is back at `from_size`.
    recovery: f64,
}

impl Adaptive {
    pub(super) fn new(most: Option<usize>) -> Adaptive {
        let most = most.map_or(f64::from(u32::MAX), |most| most as f64);
        Adaptive { size: SMALL.min(most), most, setback: None }
    }

    pub(super) fn size(&self) -> usize {
        self.size as usize
    }

    fn is_news(&self, started_at: Time) -> bool {
        self.setback.as_ref().is_none_or(|setback| started_at > setback.at)
    }

    /// It grows by successes and not by time, so a pause adds nothing; and only while it is in use.
    pub(super) fn succeeded(&mut self, now: Time, started_at: Time, taken: usize) {
        if !self.is_news(started_at) || 2 * taken < self.size() {
            return;
        }
        let grown = match &mut self.setback {
            None => self.size + 1.0,
            Some(Setback { from_size, pause, recovery, .. }) => {
                let took = now.since(started_at).max(Duration::from_millis(1));
                let rounds = ROUNDS.max(PAUSES * pause.div_duration_f64(took));
                *recovery += 1.0 / SUCCESSES.max(rounds * *from_size);
                let beyond = *recovery - 1.0;
                *from_size * (1.0 + BACK_OFF * beyond * beyond * beyond)
            }
        };
        self.size = grown.max(self.size).min(self.most);
    }

    pub(super) fn throttled(&mut self, now: Time, started_at: Time, pause: Duration) {
        if self.is_news(started_at) {
            let (from_size, pause) = (self.size, pause.min(USUAL_PAUSE));
            self.setback = Some(Setback { at: now, from_size, pause, recovery: 0.0 });
            self.size = (from_size * (1.0 - BACK_OFF)).max(1.0);
        }
    }
}
