//! Items on their way: when one has its inputs, what its end sets free, and when it leaves its window.

use super::step::Step;
use crate::engine::admission::Pools;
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
    /// Puts an item under way.
    pub(super) fn add_item(&mut self, flow: u32, position: usize, element: Cell<V>) -> ItemId {
        let level = self.topology.flows.flows[flow as usize].top;
        let tree = self.state.trees.add();
        self.state.under_way[flow as usize] += 1;
        // It stays open meanwhile, so that it is retired below if nothing works on it.
        self.state.trees[tree].open = 1;
        let item = self.add_row(ItemId { tree, row: 0 }, level, 0, element);
        self.number(item, position);
        self.close_one(tree);
        item
    }

    fn add_row(&mut self, parent: ItemId, level: u32, ordinal: u32, element: Cell<V>) -> ItemId {
        let State { trees, stages, to_check, rows, .. } = self.state;
        let (tree, (made, _)) = (&mut trees[parent.tree], &mut rows[level as usize]);
        let item = ItemId { tree: parent.tree, row: tree.rows.len() as u32 };
        let first_cell = tree.cells.len() as u32;
        tree.rows.push(Row {
            level,
            parent: parent.row,
            ordinal,
            first_cell,
            position: *made,
            is_numbered: false,
        });
        *made += 1;
        tree.cells.push(element);
        for &stage in &self.topology.flows.levels[level as usize].stages {
            let (plan, own) =
                (&self.topology.flows.stages[stage as usize], &mut stages[stage as usize]);
            let below = plan.ties.iter().filter(|tie| matches!(tie.reach, Reach::Down { .. }));
            tree.cells.push(Cell::Waiting(below.count() as u32));
            tree.open += 1;
            own.unfinished += 1;
            own.counts.total += usize::from(plan.streams && !plan.is_reader && !own.is_shut);
            to_check.push_back((stage, item));
        }
        item
    }

    pub(super) fn keeps_order(&self, plan: &StagePlan) -> bool {
        plan.is_reader && !self.rules(plan.node).policy.unordered
    }

    /// Gives a row its position. Those of a level get theirs in order.
    fn number(&mut self, item: ItemId, position: usize) {
        let row = self.state.trees.row_mut(item);
        (row.position, row.is_numbered) = (position, true);
        for &stage in &self.topology.flows.levels[row.level as usize].stages {
            let plan = self.plan(stage);
            if plan.below.is_some() {
                self.state.trees[item.tree].open += 1;
            }
            if plan.below.is_some() || (self.keeps_order(plan) && !self.state.stage(stage).is_shut)
            {
                self.state.stage(stage).in_order.push_back(item);
                self.state.review_later(stage);
            }
            if item.row == 0 {
                continue;
            }
            self.place(stage, item);
            match self.state.trees.cell(item, work_of(plan).column) {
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
            Inputs::There | Inputs::Failed(_) => {
                *self.state.trees.cell_mut(item, column) = Cell::Active(None);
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
        }
    }

    /// Ends a stage's work on an item, as `Made`, `Failed` or `Void`.
    pub(super) fn finish_item(&mut self, stage: u32, item: ItemId, outcome: Cell<V>) {
        let plan = self.plan(stage);
        let column = work_of(plan).column;
        let own = &mut self.state.stages[stage as usize];
        match self.state.trees.take(item, column) {
            Cell::Active(key) => {
                own.active -= 1;
                self.state.ledger.released.values.extend(key);
            }
            earlier => debug_assert!(!earlier.is_finished(), "an item was finished twice"),
        }
        own.unfinished -= 1;
        own.uncollected += usize::from(plan.is_collected && !matches!(outcome, Cell::Void));
        let outcome = match plan.below {
            Some(level) => self.flatten(item, level, outcome),
            None => outcome,
        };
        let rows = if let Cell::Rows(rows) = &outcome { rows.len() as u32 } else { 0 };
        *self.state.trees.cell_mut(item, column) = outcome;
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
        self.close_one(item.tree);
        self.state.review_later(stage);
    }

    /// A failure is passed on as one element, since nobody knows how many there would have been.
    fn flatten(&mut self, item: ItemId, level: u32, outcome: Cell<V>) -> Cell<V> {
        let first = self.state.trees[item.tree].rows.len() as u32;
        match outcome {
            Cell::Made(Made::Many(values)) => {
                for (ordinal, value) in (0..).zip(values) {
                    self.add_row(item, level, ordinal, Cell::Made(Made::One(value)));
                }
            }
            Cell::Void => return Cell::Void,
            single => drop(self.add_row(item, level, 0, single)),
        }
        Cell::Rows(first..self.state.trees[item.tree].rows.len() as u32)
    }

    /// Nothing needs a tree any more. Its values go to the lists that are kept whole, or are released.
    pub(super) fn retire(&mut self, tree: u32) {
        let flows = &self.topology.flows;
        let flow = flows.levels[self.state.trees[tree].rows[0].level as usize].flow;
        let plan = &flows.flows[flow as usize];
        // A row comes after the one that it was made from, which may have taken its element by then.
        for row in 0..self.state.trees[tree].rows.len() as u32 {
            let item = ItemId { tree, row };
            let stages = &flows.levels[self.state.trees.row(item).level as usize].stages;
            let first = plan.source.filter(|_| row == 0);
            for (column, stage) in
                (0..).zip([first].into_iter().chain(stages.iter().copied().map(Some)))
            {
                match stage.filter(|&stage| self.plan(stage).is_collected) {
                    Some(stage) => self.collect(stage, item, column),
                    None => match self.state.trees.take(item, column) {
                        Cell::Made(made) => self.state.ledger.released.made(made),
                        Cell::Failed(failure) => {
                            self.state.ledger.released.failures.push(failure.0)
                        }
                        _ => {}
                    },
                }
            }
        }
        self.state.trees.remove(tree);
        self.state.under_way[flow as usize] -= 1;
        self.state.review_later(plan.source.unwrap_or_else(|| plan.stages[0]));
    }

    fn collect(&mut self, stage: u32, item: ItemId, column: u32) {
        let trees = &mut self.state.trees;
        let children = trees.children(item, column);
        let outcome = match trees.take(item, column) {
            Cell::Made(made) => Ok(made),
            Cell::Failed(failure) => Err(failure),
            Cell::Rows(_) => {
                let elements = children.map(|child| match trees.take(child, 0) {
                    Cell::Made(Made::One(value)) => Ok(value),
                    Cell::Failed(failure) => Err(failure),
                    _ => unreachable!("a row that `flatten` made has an element or a failure"),
                });
                elements.collect::<Result<_, _>>().map(Made::Many)
            }
            _ => return,
        };
        let position = trees.row(item).position;
        let own = self.state.stage(stage);
        own.uncollected -= 1;
        own.results.tail.push((position, outcome));
        self.state.review_later(stage);
    }
}
