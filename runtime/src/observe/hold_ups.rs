//! For how long each stage has held its stream up, from looks at a run under way.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::name::NodeIndex;
use crate::model::text::OneLine;
use crate::model::usage::Load;
use crate::report::Report;

/// A stage that was the slowest for less of the run than this is not worth speeding up.
const PERCENT_WORTH_SAYING: u32 = 10;

#[derive(Debug, Default)]
pub(crate) struct HoldUps {
    /// Up to `since`.
    pub(crate) totals: BTreeMap<NodeIndex, Duration>,
    /// What the last look has found is taken to last until the next.
    slowest: Vec<NodeIndex>,
    since: Duration,
}

impl HoldUps {
    /// A look at the run, at `now` since its start.
    pub(crate) fn add(&mut self, now: Duration, loads: &BTreeMap<NodeIndex, Load>) {
        let lasted = now.saturating_sub(self.since);
        for node in self.slowest.drain(..) {
            *self.totals.entry(node).or_default() += lasted;
        }
        self.slowest.extend(loads.iter().filter(|(_, load)| load.holds_up).map(|(&node, _)| node));
        self.since = self.since.max(now);
    }

    /// `held up by answer for 94% of the run`
    pub(crate) fn line(&self, report: &Report) -> Option<String> {
        let share = |held: &Duration| held.div_duration_f64(report.elapsed()).min(1.0);
        let percents = self.totals.iter().map(|(&node, held)| (node, (100.0 * share(held)) as u32));
        let mut percents =
            Vec::from_iter(percents.filter(|&(_, percent)| percent >= PERCENT_WORTH_SAYING));
        percents.sort_by_key(|&(_, percent)| std::cmp::Reverse(percent));
        let parts = percents.iter().take(3).enumerate().map(|(at, &(node, percent))| {
            let whole = if at == 0 { " of the run" } else { "" };
            format!("by {} for {percent}%{whole}", OneLine(report.graph().name(node)))
        });
        (!percents.is_empty()).then(|| format!("held up {}", Vec::from_iter(parts).join(", ")))
    }
}
