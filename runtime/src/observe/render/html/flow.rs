//! How fast the items went through each node over time, and which stage held the others up.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Weak;
use std::time::Duration;

use serde_json::{Value, json};

use super::curve::Curve;
use crate::model::duration::micros;
use crate::model::event::{Event, EventKind};
use crate::model::failure::FailureKind;
use crate::model::name::NodeIndex;
use crate::observe::LiveRun;
use crate::observe::hold_ups::HoldUps;
use crate::report::Report;

/// Each stage tells its counts on its own, and one look at the run serves them all.
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
const MAX_CHARTS: usize = 30;
/// A chart has a step for about so many items, within these bounds. Fewer would only show noise.
const ITEMS_PER_STEP: f64 = 8.0;
const STEPS: (f64, f64) = (10.0, 150.0);
/// A fan-out with fewer items gets no chart: the timeline shows each.
const FEWEST_ITEMS: f64 = 50.0;

#[derive(Default)]
pub(super) struct Flow {
    pub(super) run: Option<Weak<dyn LiveRun>>,
    next_look: Duration,
    pub(super) hold_ups: HoldUps,
    nodes: BTreeMap<NodeIndex, Throughput>,
}

#[derive(Default)]
struct Throughput {
    /// The items that it has worked on.
    done: Curve,
    /// The seconds for which it has held its stream up.
    held: Curve,
    /// The end of an attempt does not say how many items it had.
    has_batches: bool,
    /// Events tell of its items. Of a reader's they do not.
    is_told: bool,
}

impl Flow {
    pub(super) fn add(&mut self, &Event { at, ref kind }: &Event) {
        match kind {
            EventKind::FannedOut { node, .. } => {
                let own = self.nodes.entry(node.position()).or_default();
                own.is_told = true;
                own.done.add(at, 0.0);
            }
            EventKind::AttemptStarted { attempt, items: 2.., .. } => {
                self.nodes.entry(attempt.node.position()).or_default().has_batches = true;
            }
            EventKind::AttemptEnded { attempt, failure, retry_in: None, .. }
                if attempt.item.is_some()
                    && failure.as_ref().is_none_or(|it| it.kind() != FailureKind::Cancelled) =>
            {
                let own = self.nodes.entry(attempt.node.position()).or_default();
                if !own.has_batches {
                    own.done.add(at, own.done.total() + 1.0);
                }
            }
            EventKind::ItemsCounted { node, items } => {
                self.nodes.entry(node.position()).or_default().done.add(at, items.worked() as f64);
                // Counts come by a timer, a while after a change. At any other event, a look would
                // find the run in the middle of handing an item on, and miss what it then waits for.
                if at >= self.next_look {
                    self.look(at);
                }
            }
            _ => {}
        }
    }

    fn look(&mut self, at: Duration) {
        let Some(run) = self.run.as_ref().and_then(Weak::upgrade) else { return };
        let loads = run.standing().loads;
        self.next_look = at + BETWEEN_LOOKS;
        self.hold_ups.add(at, &loads);
        for (&node, load) in &loads {
            let own = self.nodes.entry(node).or_default();
            let held = self.hold_ups.totals.get(&node).copied().unwrap_or_default();
            own.held.add(at, held.as_secs_f64());
            if !own.is_told {
                own.done.add(at, load.counts.worked() as f64);
            }
        }
    }

    /// The run's last counts are in its report.
    pub(super) fn finish(&mut self, report: &Report) {
        self.run = None;
        for (node, own) in &mut self.nodes {
            let ended = &report.nodes()[node.index()];
            if let Some(items) = ended.items() {
                own.done.add(ended.settled_at(), items.worked() as f64);
            }
        }
    }

    /// The charts of the busiest among `nodes`, in the order given.
    pub(super) fn rates(&self, report: &Report, nodes: &[NodeIndex]) -> Value {
        let whole = report.elapsed();
        let charts = nodes.iter().enumerate().filter_map(|(place, node)| {
            let own = self.nodes.get(node).filter(|_| !whole.is_zero())?;
            (own.done.total() >= FEWEST_ITEMS || own.held.total() > 0.0)
                .then_some((place, node, own))
        });
        let mut charts = Vec::from_iter(charts);
        charts.sort_by_key(|(.., own)| Reverse((own.held.total() as u64, own.done.total() as u64)));
        charts.truncate(MAX_CHARTS);
        charts.sort_by_key(|&(place, ..)| place);
        Value::from_iter(charts.into_iter().map(|(_, &node, own)| {
            let steps = (own.done.total() / ITEMS_PER_STEP).clamp(STEPS.0, STEPS.1) as u32;
            let slopes = |curve: &Curve| Value::from_iter(curve.slopes(whole, steps).map(rounded));
            json!({
                "id": report.graph().name(node),
                "done": own.done.total(),
                "per_second": slopes(&own.done),
                "held": micros(self.hold_ups.totals.get(&node).copied().unwrap_or_default()),
                "held_share": slopes(&own.held),
            })
        }))
    }
}

/// To four digits, which is all that a chart can show.
fn rounded(figure: f64) -> f64 {
    format!("{figure:.3e}").parse().unwrap_or(figure)
}
