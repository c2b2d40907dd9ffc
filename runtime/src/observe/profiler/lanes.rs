//! Puts slices on the rows of a trace so that none overlap.

use std::collections::BTreeMap;

/// Whole microseconds since 1970. Viewers read times as floats: fractions would be rounded, and
/// slices that touch would overlap.
pub(super) type Micros = u64;

/// The rows of one group. A slice that has begun holds its row until it is released.
#[derive(Default)]
pub(super) struct Lanes {
    /// The rows that nothing holds, each with the end of its last slice.
    free: BTreeMap<u32, Micros>,
    count: u32,
}

impl Lanes {
    pub(super) fn count(&self) -> u32 {
        self.count
    }

    /// The first row that has been empty since `start`; a new one if there is none.
    pub(super) fn take(&mut self, start: Micros) -> u32 {
        self.take_empty(start).unwrap_or_else(|| self.add())
    }

    /// Like [`take`](Self::take), with at most `limit` rows. Beyond those, it gives the row that has
    /// been empty for longest, and the later start that fits there.
    pub(super) fn take_within(&mut self, start: Micros, limit: u32) -> Option<(u32, Micros)> {
        if self.count < limit {
            return Some((self.take(start), start));
        }
        if let Some(lane) = self.take_empty(start) {
            return Some((lane, start));
        }
        let (&lane, _) = self.free.iter().min_by_key(|&(_, &since)| since)?;
        self.free.remove_entry(&lane)
    }

    pub(super) fn release(&mut self, lane: u32, end: Micros) {
        self.free.insert(lane, end);
    }

    fn take_empty(&mut self, start: Micros) -> Option<u32> {
        let (&lane, _) = self.free.iter().find(|&(_, &since)| since <= start)?;
        self.free.remove(&lane);
        Some(lane)
    }

    fn add(&mut self) -> u32 {
        self.count += 1;
        self.count - 1
    }
}
