//! The items of one node, by where they are on their way.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::tree::ItemId;
use crate::engine::protocol::{ItemRecord, TaskId};
use crate::engine::results::{Ranges, Results};
use crate::model::pool::Key;
use crate::model::portable::Portable;
use crate::model::record::ItemCounts;
use crate::model::serial;
use crate::model::time::Time;

/// The most items in one `Command::LookUp`, while the window is as planned.
const PAGE: usize = 256;

/// About so many saves count towards a wider window.
const SAVES: usize = 16;

/// How many failed items of a node are noted for its report.
const FAILURES_NOTED: usize = 100;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct NotedFailure {
    pub(crate) position: usize,
    /// Its row, while that has no position yet.
    pub(crate) unnumbered: Option<ItemId>,
    pub(crate) attempts: u32,
    pub(crate) element: Option<String>,
    pub(crate) failure: Portable,
}

/// How far a fan-out has come through its whole lists. An item that has not begun is only a number.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// The next position that is not in `passed_over`.
    pub(crate) next: usize,
    pub(crate) passed_over: Ranges,
    /// Those that had succeeded before a restart.
    pub(crate) done: Ranges,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ShortBatch {
    #[default]
    None,
    WaitsUntil(Time),
    MayStart,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Stage<V> {
    pub(crate) counts: ItemCounts,
    /// What watchers were last told, and whether they are going to be told again.
    pub(crate) told: (ItemCounts, bool),
    /// The first failed items.
    pub(crate) failed: Vec<NotedFailure>,

    /// Its cells that are not finished.
    pub(crate) unfinished: usize,
    /// Those of them that have their inputs. Each is in one of the next three lists, in a job, or `lent`.
    pub(crate) active: usize,
    pub(crate) to_look_up: VecDeque<ItemId>,
    pub(crate) looking_up: Vec<ItemId>,
    pub(crate) ready: VecDeque<ItemId>,
    /// The item that its reader has now.
    pub(crate) lent: Option<ItemId>,
    /// How many items its reader has been given.
    pub(crate) given: usize,
    /// For `flatten` and for a reader that keeps the order: its rows by position, until it is through with them.
    pub(crate) in_order: VecDeque<ItemId>,
    pub(crate) cursor: Cursor,
    pub(crate) short_batch: ShortBatch,

    /// Its attempts that have started and not let go.
    pub(crate) running: usize,
    /// The keys whose turns wait until fewer are running.
    pub(crate) held_back: VecDeque<Key>,
    /// Its jobs that wait behind another of the same key.
    pub(crate) behind_their_keys: usize,
    /// For a source or a reader: its one job has not ended.
    pub(crate) has_job: bool,
    pub(crate) attempt: Option<TaskId>,

    /// Records for the store, and the trees of those and of the ones that the host has taken.
    pub(crate) unsaved: Vec<ItemRecord<V>>,
    pub(crate) unsaved_trees: Vec<u32>,
    /// How many of those trees, from the first, belong to the save under way.
    pub(crate) saving: Option<usize>,
    pub(crate) saving_since: Time,
    /// How much wider than planned its window is.
    pub(crate) widened: usize,
    /// The keys of the items that the store waits to be told the positions of.
    #[serde(
        with = "serial::pairs",
        bound(serialize = "V: Serialize", deserialize = "V: Deserialize<'de>")
    )]
    pub(crate) unplaced: BTreeMap<ItemId, V>,
    pub(crate) results: Results<V>,
    /// Outcomes that move to `results` when their trees are done.
    pub(crate) uncollected: usize,

    /// Edges along which items stream in, from deps that have not settled.
    pub(crate) inflow: u32,
    /// When the last of those settled.
    pub(crate) inflow_ended: Time,
    /// Edges to nodes that still have a use for its stream.
    pub(crate) wanted: u32,
    pub(crate) has_begun: bool,
    /// It has halted before it began.
    pub(crate) is_wound_down: bool,
    pub(crate) looks_up: bool,
    /// It takes no more items: they end as they come, with nothing.
    pub(crate) is_shut: bool,
    pub(crate) needs_review: bool,
}

impl<V> Stage<V> {
    pub(crate) fn new(inflow: usize, wanted: usize) -> Stage<V> {
        Stage {
            counts: ItemCounts::default(),
            told: Default::default(),
            failed: Vec::new(),
            unfinished: 0,
            active: 0,
            to_look_up: VecDeque::new(),
            looking_up: Vec::new(),
            ready: VecDeque::new(),
            lent: None,
            given: 0,
            in_order: VecDeque::new(),
            cursor: Cursor::default(),
            short_batch: ShortBatch::None,
            running: 0,
            held_back: VecDeque::new(),
            behind_their_keys: 0,
            has_job: false,
            attempt: None,
            unsaved: Vec::new(),
            unsaved_trees: Vec::new(),
            saving: None,
            saving_since: Time::NEVER,
            widened: 0,
            unplaced: BTreeMap::new(),
            results: Results::default(),
            uncollected: 0,
            inflow: inflow as u32,
            inflow_ended: if inflow == 0 { Time::default() } else { Time::NEVER },
            wanted: wanted as u32,
            has_begun: false,
            is_wound_down: false,
            looks_up: false,
            is_shut: false,
            needs_review: false,
        }
    }

    /// Joins `to_review` as `stage`, unless it is there.
    #[inline]
    pub(crate) fn review_later(&mut self, stage: u32, to_review: &mut VecDeque<u32>) {
        if !std::mem::replace(&mut self.needs_review, true) {
            to_review.push_back(stage);
        }
    }

    /// Items that are quicker than the store need room, so that looking up, running and saving overlap. They
    /// get what the last saves took, but of a slow one only a millisecond's worth: its items are large, or
    /// the disk is slow.
    pub(crate) fn widen(&mut self, saved: usize, took: Duration, most: usize) {
        let share =
            saved.saturating_mul(1_000) / took.as_micros().clamp(1_000, u32::MAX.into()) as usize;
        self.widened = (self.widened - self.widened.div_ceil(SAVES) + share).min(most);
    }

    pub(crate) fn page(&self) -> usize {
        PAGE + self.widened / 8
    }

    pub(crate) fn notes_failures(&self) -> bool {
        self.failed.len() < FAILURES_NOTED
    }

    /// Whether an attempt could start with items that have had none.
    #[inline]
    pub(crate) fn has_batch(&self, size: usize) -> bool {
        self.ready.len() >= size
            || (self.short_batch == ShortBatch::MayStart && !self.ready.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_large_and_quick_saves_widen_a_window_much() {
        let mut stage = Stage::<()>::new(0, 0);
        let mut after = |saved, millis| {
            (0..200).for_each(|_| stage.widen(saved, Duration::from_millis(millis), 8_000));
            stage.widened
        };
        assert_eq!(
            [after(2, 0), after(1_000, 1), after(1_000, 100), after(0, 0)],
            [17, 8_000, 160, 0]
        );
    }
}
