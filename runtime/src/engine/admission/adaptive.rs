//! The size of a pool that finds out what its provider bears.

use serde::{Deserialize, Serialize};

use crate::model::time::Time;

/// Its size at first.
const SMALL: f64 = 2.0;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Adaptive {
    size: f64,
    most: f64,
    /// When it last shrank. Attempts from before that belong to the same wave, and say nothing new.
    shrunk_at: Option<Time>,
}

impl Adaptive {
    pub(super) fn new(most: Option<usize>) -> Adaptive {
        let most = most.map_or(f64::from(u32::MAX), |most| most as f64);
        Adaptive { size: SMALL.min(most), most, shrunk_at: None }
    }

    pub(super) fn size(&self) -> usize {
        self.size as usize
    }

    fn is_news(&self, started_at: Time) -> bool {
        self.shrunk_at.is_none_or(|shrunk_at| started_at > shrunk_at)
    }

    /// It grows by successes and not by time, so a pause adds nothing; and only while it is in use.
    pub(super) fn succeeded(&mut self, started_at: Time, taken: usize) {
        if self.is_news(started_at) && 2 * taken >= self.size() {
            let step = if self.shrunk_at.is_none() { 1.0 } else { 1.0 / self.size };
            self.size = (self.size + step).min(self.most);
        }
    }

    pub(super) fn throttled(&mut self, now: Time, started_at: Time) {
        if self.is_news(started_at) {
            (self.size, self.shrunk_at) = ((self.size * 0.75).max(1.0), Some(now));
        }
    }
}
