//! A total that grows over a run, in a bounded number of points.

use std::time::Duration;

const MAX_POINTS: usize = 1_000;

#[derive(Debug, Default)]
pub(super) struct Curve {
    /// Moments, each with the total by then. In between, it is taken to grow evenly.
    points: Vec<(Duration, f64)>,
    /// A point is left out if its two neighbours are this close. So both ends of a standstill stay.
    grain: Duration,
}

impl Curve {
    /// A time or a total that is less than the last counts as that.
    pub(super) fn add(&mut self, at: Duration, total: f64) {
        let (last_at, last_total) = self.points.last().copied().unwrap_or_default();
        self.push((at.max(last_at), total.max(last_total)));
        while self.points.len() > MAX_POINTS {
            self.grain = self.grain.saturating_mul(2).max(Duration::from_micros(1));
            std::mem::take(&mut self.points).into_iter().for_each(|point| self.push(point));
        }
    }

    fn push(&mut self, point: (Duration, f64)) {
        match &mut self.points[..] {
            [.., before, last] if point.0 - before.0 <= self.grain => *last = point,
            _ => self.points.push(point),
        }
    }

    pub(super) fn total(&self) -> f64 {
        self.points.last().map_or(0.0, |&(_, total)| total)
    }

    fn total_at(&self, at: Duration) -> f64 {
        let next = self.points.partition_point(|&(own, _)| own <= at);
        let Some(&(from, before)) = self.points[..next].last() else { return 0.0 };
        self.points.get(next).map_or(before, |&(to, after)| {
            before + (after - before) * (at - from).div_duration_f64(to - from)
        })
    }

    /// Its growth per second in each of so many equal parts of `whole`.
    pub(super) fn slopes(&self, whole: Duration, parts: u32) -> impl Iterator<Item = f64> {
        let mut before = 0.0;
        (1..=parts).map(move |part| {
            let total = self.total_at(whole.saturating_mul(part) / parts);
            (total - std::mem::replace(&mut before, total)) * f64::from(parts) / whole.as_secs_f64()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standstill_survives_a_million_points() {
        let mut curve = Curve::default();
        for item in 0..=1_000_000 {
            let pause = if item > 500_000 { 500_000 } else { 0 };
            curve.add(Duration::from_millis(item + pause), item as f64);
        }
        assert!(curve.points.len() <= MAX_POINTS);
        let slopes = curve.slopes(Duration::from_secs(1_500), 6).map(f64::round);
        assert_eq!(Vec::from_iter(slopes), [1000.0, 1000.0, 0.0, 0.0, 1000.0, 1000.0]);
    }
}
