//! What a store has of a stage's items, and what it and the report are told of them.

use super::items::work_of;
use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::protocol::{Found, ItemRecord, TaskId};
use crate::engine::state::{Cell, ItemId, NotedFailure, Phase};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::portable::Portable;

impl<V: Clone, P: Pools> Step<'_, V, P> {
    pub(super) fn looked_up(&mut self, node: NodeIndex, answer: Result<Vec<Found<V>>, Failure>) {
        let stage = self.stage_of(node);
        let found = match answer {
            Ok(found) => found,
            Err(failure) => return self.fail_stage(node, failure),
        };
        let (column, mut found) = (work_of(self.plan(stage)).column, found.into_iter());
        // There are none if the stage was shut meanwhile.
        let items = std::mem::take(&mut self.state.stage(stage).looking_up);
        debug_assert!(items.is_empty() || items.len() == found.len());
        for (item, Found { key, result, awaits_position }) in items.into_iter().zip(found.by_ref())
        {
            let row = *self.state.trees.row(item);
            if let Some(key) = key.as_ref().filter(|_| awaits_position) {
                self.state.stage(stage).unplaced.insert(item, key.clone());
                if row.is_numbered {
                    self.place(stage, item);
                }
            }
            *self.state.trees.cell_mut(item, column) = Cell::Active(key);
            let own = self.state.stage(stage);
            match result {
                _ if own.cursor.done.contains(row.position) => {
                    result.into_iter().for_each(|made| self.state.ledger.released.made(made));
                    self.finish_item(stage, item, Cell::Void);
                }
                Some(made) => {
                    own.counts.succeeded += 1;
                    own.counts.reused += 1;
                    self.finish_item(stage, item, Cell::Made(made));
                }
                None => own.ready.push_back(item),
            }
        }
        for Found { key, result, .. } in found {
            self.state.ledger.released.values.extend(key);
            result.into_iter().for_each(|made| self.state.ledger.released.made(made));
        }
        self.state.review_later(stage);
    }

    /// Tells the store where an item stands, if it was looked up before that was known.
    pub(super) fn place(&mut self, stage: u32, item: ItemId) {
        let Some(key) = self.state.stage(stage).unplaced.remove(&item) else { return };
        if self.state.node(self.plan(stage).node).phase == Phase::Working {
            let position = self.state.trees.row(item).position;
            self.save(stage, item, ItemRecord::Placed(key, position));
            self.state.review_later(stage);
        } else {
            self.state.ledger.released.values.push(key);
        }
    }

    /// An item keeps its room in the window until it is saved, so a slow store slows the run.
    #[inline(never)]
    pub(super) fn save(&mut self, stage: u32, item: ItemId, record: ItemRecord<V>) {
        let own = self.state.stage(stage);
        own.unsaved.push(record);
        own.unsaved_trees.push(item.tree);
        if self.state.trees[item.tree].open == 0 {
            // A source's item on which nothing works.
            self.state.done_trees.retain(|&tree| tree != item.tree);
        }
        self.state.trees[item.tree].open += 1;
    }

    pub(super) fn saved(&mut self, node: NodeIndex, answer: Result<(), Failure>) {
        let stage = self.stage_of(node);
        let (now, most) =
            (self.state.now, if self.plan(stage).streams { 0 } else { self.state.limits.widening });
        let own = self.state.stage(stage);
        let count = own.saving.take().unwrap_or_default();
        own.widen(count, now.since(own.saving_since), most);
        for tree in Vec::from_iter(own.unsaved_trees.drain(..count)) {
            self.close_one(tree);
        }
        if let Err(failure) = answer {
            self.fail_stage(node, failure);
        }
        self.state.review_later(stage);
    }

    pub(super) fn note_shown(&mut self, id: TaskId, elements: Vec<Option<String>>) {
        let items = self.state.running.get(id).map_or(&[][..], |attempt| &attempt.job.items);
        self.state.shown =
            items.iter().zip(elements).filter_map(|(&item, shown)| Some((item, shown?))).collect();
    }

    /// For an item that has failed for good, before its cell is finished.
    pub(super) fn count_failure(
        &mut self,
        stage: u32,
        item: ItemId,
        attempts: u32,
        failure: &Portable,
    ) {
        let (row, plan) = (*self.state.trees.row(item), self.plan(stage));
        let shown = self.state.shown.iter().find(|(own, _)| *own == item);
        let element = shown.map(|(_, element)| element.clone());
        let own = self.state.stage(stage);
        own.counts.failed += 1;
        if own.notes_failures() {
            let (position, unnumbered) = (row.position, (!row.is_numbered).then_some(item));
            own.failed.push(NotedFailure {
                position,
                unnumbered,
                attempts,
                element,
                failure: failure.clone(),
            });
        }
        if own.looks_up && !self.state.limits.is_dry_run {
            let cell = plan
                .work
                .filter(|_| plan.fans_out())
                .map(|work| self.state.trees.cell(item, work.column));
            let key = if let Some(Cell::Active(key)) = cell { key.clone() } else { None };
            let position = row.is_numbered.then_some(row.position);
            self.save(
                stage,
                item,
                ItemRecord::Failed { key, position, attempts, failure: failure.clone() },
            );
        }
    }
}
