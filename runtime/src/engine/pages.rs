//! For a host that moves the items of a stream many at a time, and has only so much room for them.

use super::admission::Pools;
use super::machine::Engine;
use super::protocol::{ItemRecord, TaskId};
use super::state::Cell;
use crate::model::name::NodeIndex;
use crate::model::time::Time;

impl<V: Clone, P: Pools> Engine<V, P> {
    /// See [`Limits::limit`](super::Limits::limit).
    pub(crate) fn limit(&self) -> Option<usize> {
        self.state.limits.limit
    }

    pub(crate) fn pools(&self) -> &P {
        &self.state.pools
    }

    /// All keys and records of items that the store may yet be told of.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &V> {
        let cells = self.state.trees.iter().flat_map(|tree| tree.cells.iter());
        let active =
            cells.filter_map(|cell| if let Cell::Active(key) = cell { key.as_ref() } else { None });
        let of_stages = self.state.stages.iter().flat_map(|stage| {
            stage.unplaced.values().chain(stage.unsaved.iter().filter_map(ItemRecord::value))
        });
        active.chain(of_stages)
    }

    /// How many items of `source` are under way, and how many more it may give.
    pub(crate) fn window(&self, source: NodeIndex) -> (usize, usize) {
        let Some(flow) = self.stage(source).and_then(|plan| plan.feeds) else { return (0, 0) };
        let under_way = self.state.under_way[flow as usize];
        (under_way, self.state.windows[flow as usize].saturating_sub(under_way))
    }

    /// Lets no more than so many items of `source` be under way, within its own window.
    pub(crate) fn narrow(&mut self, now: Time, source: NodeIndex, items: usize) {
        let Some(stage) = self.topology.rules(source).stage else { return };
        let Some(flow) = self.topology.flows.stages[stage as usize].feeds else { return };
        let window = items.clamp(1, self.topology.flows.flows[flow as usize].window);
        self.step(now, |step| {
            step.state.windows[flow as usize] = window;
            step.state.review_later(stage);
        });
    }

    /// For each item of `source` that is under way, with all that was made from it: the sum over its
    /// cells, each of which has some values.
    pub(crate) fn weigh_items(
        &self,
        source: NodeIndex,
        weigh: impl Fn(&[V]) -> usize,
    ) -> impl Iterator<Item = usize> {
        let (flow, levels) =
            (self.stage(source).and_then(|plan| plan.feeds), &self.topology.flows.levels);
        let own = self.state.trees.iter().filter(move |tree| {
            tree.rows.first().is_some_and(|row| Some(levels[row.level as usize].flow) == flow)
        });
        own.map(move |tree| {
            let cells = tree.cells.iter();
            cells
                .map(|cell| weigh(if let Cell::Made(made) = cell { made.values() } else { &[] }))
                .sum()
        })
    }

    /// Whether a reader's next item is there, so that asking for it would not park the reader.
    pub(crate) fn has_item_for(&mut self, now: Time, id: TaskId) -> bool {
        self.step(now, |step| step.has_item_for(id))
    }
}
