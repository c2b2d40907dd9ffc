//! Items on their way: when one has its inputs, what its end sets free, and when it leaves its window.

use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::protocol::Command;
use crate::engine::results::Made;
use crate::engine::state::{Cell, ItemId, Phase, Row, State};
use crate::model::edges::EdgeKind;
use crate::model::flow::{Follower, Reach, Spot, StagePlan};
use crate::model::portable::Portable;

/// What an item finds when it looks at its inputs.
enum Inputs {
    NotYet,
    /// One of them has failed.
    Failed(Portable),
    /// One of them will never be made.
    Missing,
    There,
}

pub(super) fn work_of(plan: &StagePlan) -> Spot {
    plan.work.expect("only stages and readers have items to work on")
}

impl<V: Clone, P: Pools> Step<'_, V, P> {
    /// Puts the item of a source under way.
    pub(super) fn add_item(&mut self, flow: u32, position: usize, element: Cell<V>) -> ItemId {
        let level = self.topology.flows.flows[flow as usize].top;
        let tree = self.state.trees.add();
        self.state.under_way[flow as usize] += 1;
        let item = self.add_row(ItemId { tree, row: 0 }, level, 0, Some(position), element);
        if self.state.trees[tree].open == 0 {
            // Nothing works on it.
            self.state.done_trees.push(tree);
        }
        item
    }

    /// A row without a `position` gets one from [`Step::number_rows`].
    #[inline]
    fn add_row(
        &mut self,
        parent: ItemId,
        level: u32,
        ordinal: u32,
        position: Option<usize>,
        element: Cell<V>,
    ) -> ItemId {
        let State { trees, stages, to_check, rows, .. } = self.state;
        let (tree, (made, _)) = (&mut trees[parent.tree], &mut rows[level as usize]);
        let item = ItemId { tree: parent.tree, row: tree.rows.len() as u32 };
        tree.rows.push(Row {
            level,
            parent: parent.row,
            ordinal,
            first_cell: tree.cells.len() as u32,
            position: position.unwrap_or(*made),
            is_numbered: position.is_some(),
        });
        *made += 1;
        tree.cells.push(element);
        let mut has_order = false;
        let columns = &self.topology.flows.levels[level as usize].stages;
        for &stage in columns {
            let (plan, own) =
                (&self.topology.flows.stages[stage as usize], &mut stages[stage as usize]);
            tree.cells.push(Cell::Waiting(plan.ties_down));
            tree.open += 1;
            own.unfinished += 1;
            has_order |= plan.is_reader || plan.below.is_some();
            own.counts.total += usize::from(!plan.is_reader && !own.is_shut);
            to_check.push_back((stage, item));
        }
        if has_order && position.is_some() {
            columns.iter().for_each(|&stage| self.line_up(stage, item));
        }
        item
    }

    pub(super) fn keeps_order(&self, plan: &StagePlan) -> bool {
        plan.is_reader && !self.rules(plan.node).policy.unordered
    }

    /// For a row that has got its position, if the stage takes its rows in order.
    fn line_up(&mut self, stage: u32, item: ItemId) {
        let plan = self.plan(stage);
        if plan.below.is_some() {
            self.state.trees[item.tree].open += 1;
        }
        if plan.below.is_some() || (self.keeps_order(plan) && !self.state.stage(stage).is_shut) {
            self.state.stage(stage).in_order.push_back(item);
            self.state.review_later(stage);
        }
    }

    /// Gives a row that `flatten` has made its position. Those of a level get theirs in order.
    fn number(&mut self, item: ItemId, position: usize) {
        let row = self.state.trees.row_mut(item);
        (row.position, row.is_numbered) = (position, true);
        for &stage in &self.topology.flows.levels[row.level as usize].stages {
            self.line_up(stage, item);
            self.place(stage, item);
            match self.state.trees.cell(item, work_of(self.plan(stage)).column) {
                Cell::Waiting(_) => self.state.to_check.push_back((stage, item)),
                Cell::Failed(_) | Cell::Rows(_) => {
                    let noted = self.state.stage(stage).failed.iter_mut();
                    for noted in noted.filter(|noted| noted.unnumbered == Some(item)) {
                        (noted.position, noted.unnumbered) = (position, None);
                    }
                }
                _ => {}
            }
        }
    }

    /// Numbers the rows that `flatten` has made, as far as all before them are made.
    #[inline(never)]
    pub(super) fn number_rows(&mut self, stage: u32, level: u32) {
        let column = work_of(self.plan(stage)).column;
        while let Some(&item) = self.state.stages[stage as usize].in_order.front()
            && self.state.trees.cell(item, column).is_finished()
        {
            self.state.stage(stage).in_order.pop_front();
            for child in self.state.trees.children(item, column) {
                let position = self.state.rows[level as usize].1;
                self.state.rows[level as usize].1 += 1;
                self.number(child, position);
            }
            self.close_one(item.tree);
        }
    }

    #[inline]
    pub(super) fn close_one(&mut self, tree: u32) {
        let open = &mut self.state.trees[tree].open;
        *open -= 1;
        if *open == 0 {
            self.state.done_trees.push(tree);
        }
    }

    fn inputs(&self, plan: &StagePlan, item: ItemId) -> Inputs {
        let mut found = Inputs::There;
        let up = plan.ties.iter().filter_map(|tie| match tie.reach {
            Reach::Up { levels, column } => Some((
                tie.kind,
                self.state.trees.cell(self.state.trees.above(item, levels), column),
            )),
            _ => None,
        });
        if up.clone().any(|(_, cell)| !cell.is_finished()) {
            return Inputs::NotYet;
        }
        for (_, cell) in up.filter(|&(kind, _)| kind != EdgeKind::Order) {
            match cell {
                Cell::Failed(failure) if matches!(found, Inputs::There) => {
                    found = Inputs::Failed(failure.clone())
                }
                Cell::Void => return Inputs::Missing,
                _ => {}
            }
        }
        found
    }

    /// Looks whether an item that waits has all that it needs.
    #[inline(never)]
    pub(super) fn check_item(&mut self, stage: u32, item: ItemId) {
        let plan = self.plan(stage);
        let column = work_of(plan).column;
        let Cell::Waiting(below) = *self.state.trees.cell(item, column) else { return };
        let needs_position = self.rules(plan.node).positional && !plan.is_reader;
        if below > 0 || (needs_position && !self.state.trees.row(item).is_numbered) {
            return;
        }
        match self.inputs(plan, item) {
            Inputs::NotYet => {}
            Inputs::Failed(failure) if !plan.is_reader && !self.state.stage(stage).is_shut => {
                self.state.stage(stage).counts.carried += 1;
                self.finish_item(stage, item, Cell::Failed(failure));
            }
            Inputs::Failed(failure)
                if self.state.stage(stage).is_shut || !self.keeps_order(plan) =>
            {
                self.state.ledger.released.failures.push(failure.0);
                self.finish_item(stage, item, Cell::Void);
            }
            Inputs::Missing => self.finish_item(stage, item, Cell::Void),
            Inputs::There if self.state.stage(stage).is_shut => {
                self.finish_item(stage, item, Cell::Void)
            }
            Inputs::There | Inputs::Failed(_) => self.activate(stage, plan, item),
        }
    }

    /// An item has its inputs, and waits to be looked up, tried or read.
    fn activate(&mut self, stage: u32, plan: &StagePlan, item: ItemId) {
        *self.state.trees.cell_mut(item, work_of(plan).column) = Cell::Active(None);
        let (keeps_order, has_begun) =
            (self.keeps_order(plan), self.state.node(plan.node).phase == Phase::Working);
        let own = self.state.stage(stage);
        own.active += 1;
        if plan.fans_out() && (own.looks_up || !has_begun) {
            own.to_look_up.push_back(item);
        } else if !keeps_order {
            own.ready.push_back(item);
        }
        self.state.review_later(stage);
    }

    /// Ends a stage's work on an item, as `Made`, `Failed` or `Void`.
    #[inline]
    pub(super) fn finish_item(&mut self, stage: u32, item: ItemId, outcome: Cell<V>) {
        let plan = self.plan(stage);
        let is_collected = plan.is_collected && !matches!(outcome, Cell::Void);
        let outcome = match plan.below {
            Some(level) => self.flatten(item, level, outcome),
            None => outcome,
        };
        let rows = if let Cell::Rows(rows) = &outcome { rows.len() as u32 } else { 0 };
        let cell = self.state.trees.cell_mut(item, work_of(plan).column);
        let own = &mut self.state.stages[stage as usize];
        match std::mem::replace(cell, outcome) {
            Cell::Active(key) => {
                own.active -= 1;
                self.state.ledger.released.value(key);
            }
            earlier => debug_assert!(!earlier.is_finished(), "an item was finished twice"),
        }
        own.unfinished -= 1;
        own.uncollected += usize::from(is_collected);
        if !plan.followers.is_empty() {
            self.tell_followers(plan, item, rows);
        }
        self.close_one(item.tree);
        self.state.review_later(stage);
    }

    /// A finished item has made so many `rows`.
    #[inline(never)]
    fn tell_followers(&mut self, plan: &StagePlan, item: ItemId, rows: u32) {
        for follower in &plan.followers {
            let State { trees, to_check, .. } = self.state;
            match *follower {
                Follower::Below { stage, ref through } => {
                    trees.below(item, through, &mut |row| to_check.push_back((stage, row)));
                }
                Follower::Above { stage, levels, further } => {
                    let row = trees.above(item, levels);
                    let column = work_of(&self.topology.flows.stages[stage as usize]).column;
                    let Cell::Waiting(below) = trees.cell_mut(row, column) else {
                        unreachable!("an item waits for all that it reaches down to")
                    };
                    *below = *below + if further { rows } else { 0 } - 1;
                    to_check.extend((*below == 0).then_some((stage, row)));
                }
            }
        }
    }

    /// A failure is passed on as one element, since nobody knows how many there would have been.
    #[inline(never)]
    fn flatten(&mut self, item: ItemId, level: u32, outcome: Cell<V>) -> Cell<V> {
        let first = self.state.trees[item.tree].rows.len() as u32;
        match outcome {
            Cell::Made(Made::Many(values)) => {
                for (ordinal, value) in (0..).zip(values) {
                    self.add_row(item, level, ordinal, None, Cell::Made(Made::One(value)));
                }
            }
            Cell::Void => return Cell::Void,
            single => drop(self.add_row(item, level, 0, None, single)),
        }
        Cell::Rows(first..self.state.trees[item.tree].rows.len() as u32)
    }

    /// Nothing needs a tree any more. Its values go to the lists that are kept whole, or are released.
    pub(super) fn retire(&mut self, id: u32) {
        let (flows, State { trees, stages, ledger, to_review, commands, .. }) =
            (&self.topology.flows, &mut *self.state);
        let tree = &mut trees[id];
        let flow = flows.levels[tree.rows[0].level as usize].flow as usize;
        // A row comes after the one that it was made from, which may have taken its element by then.
        for at in 0..tree.rows.len() {
            let row = tree.rows[at];
            for &(column, stage) in &flows.levels[row.level as usize].collected {
                let Some(outcome) = tree.take_outcome(&row, column) else { continue };
                let own = &mut stages[stage as usize];
                own.uncollected -= 1;
                own.results.tail.push((row.position, outcome));
                own.review_later(stage, to_review);
                if own.results.is_worth_packing() && !flows.stages[stage as usize].streams {
                    commands.push_back(Command::Pack(flows.stages[stage as usize].node));
                }
            }
        }
        for cell in tree.cells.iter_mut().filter(|cell| cell.has_value()) {
            match std::mem::replace(cell, Cell::Void) {
                Cell::Made(made) => ledger.released.made(made),
                Cell::Failed(failure) => ledger.released.failures.push(failure.0),
                _ => {}
            }
        }
        trees.remove(id);
        self.state.under_way[flow] -= 1;
        let plan = &flows.flows[flow];
        self.state.review_later(plan.source.unwrap_or_else(|| plan.stages[0]));
    }
}
