//! The items under way, each with all that was made from it. See `model::flow` for the layout.

use std::ops::{Index, IndexMut, Range};

use serde::{Deserialize, Serialize};

use crate::engine::results::Made;
use crate::model::few::Few;
use crate::model::portable::Portable;

/// A tree that had more rows than this gives its memory back when it is done.
const ROWS_KEPT: usize = 64;

/// A row of a tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ItemId {
    pub(crate) tree: u32,
    pub(crate) row: u32,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) level: u32,
    /// The row that it was made from; for the first row, itself.
    pub(crate) parent: u32,
    /// Its place among the rows that were made with it.
    pub(crate) ordinal: u32,
    pub(crate) first_cell: u32,
    /// Its index in its list or, until the rows before it are known, the order in which it came.
    pub(crate) position: usize,
    pub(crate) is_numbered: bool,
}

/// One stage's work on one row, or the row's element.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Cell<V> {
    /// For its inputs, of which so many are in rows below.
    Waiting(u32),
    /// Being looked up, queued, tried or read; with the store's key for it.
    Active(Option<V>),
    Made(Made<V>),
    /// It was flattened into these rows. A failure makes one row, which has it.
    Rows(Range<u32>),
    Failed(Portable),
    /// There is nothing: the stage is a reader, or has stopped.
    Void,
}

impl<V> Cell<V> {
    pub(crate) fn has_value(&self) -> bool {
        matches!(self, Cell::Made(_) | Cell::Failed(_) | Cell::Active(Some(_)))
    }

    pub(crate) fn is_finished(&self) -> bool {
        !matches!(self, Cell::Waiting(_) | Cell::Active(_))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Tree<V> {
    /// Its unfinished cells, its results that are not saved, and its rows whose children have no
    /// positions yet. It takes up room in its window until there are none.
    pub(crate) open: u32,
    pub(crate) rows: Few<Row>,
    pub(crate) cells: Few<Cell<V>>,
}

impl<V> Tree<V> {
    /// Takes what a cell adds to its stage's list, if anything.
    #[inline]
    pub(crate) fn take_outcome(
        &mut self,
        row: &Row,
        column: u32,
    ) -> Option<Result<Made<V>, Portable>> {
        match std::mem::replace(&mut self.cells[(row.first_cell + column) as usize], Cell::Void) {
            Cell::Made(made) => Some(Ok(made)),
            Cell::Failed(failure) => Some(Err(failure)),
            Cell::Rows(rows) => Some(self.take_elements(rows).map(Made::Many)),
            _ => None,
        }
    }

    fn take_elements(&mut self, rows: Range<u32>) -> Result<Box<[V]>, Portable> {
        let elements = rows.map(|row| {
            let element = &mut self.cells[self.rows[row as usize].first_cell as usize];
            match std::mem::replace(element, Cell::Void) {
                Cell::Made(Made::One(value)) => Ok(value),
                Cell::Failed(failure) => Err(failure),
                _ => unreachable!("a row that `flatten` made has an element or a failure"),
            }
        });
        elements.collect()
    }
}

/// Trees are used again, so that an item costs no allocation.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Trees<V> {
    all: Vec<Tree<V>>,
    vacant: Vec<u32>,
}

impl<V> Default for Trees<V> {
    fn default() -> Self {
        Trees { all: Vec::new(), vacant: Vec::new() }
    }
}

impl<V> Trees<V> {
    pub(crate) fn add(&mut self) -> u32 {
        self.vacant.pop().unwrap_or_else(|| {
            self.all.push(Tree { open: 0, rows: Few::NONE, cells: Few::NONE });
            self.all.len() as u32 - 1
        })
    }

    /// Adds the tree of an item of whole lists. It has one cell, that of its stage.
    #[inline]
    pub(crate) fn add_active(&mut self, level: u32, position: usize) -> ItemId {
        let tree = self.add();
        let Tree { open, rows, cells } = &mut self[tree];
        *open = 1;
        rows.push(Row { level, parent: 0, ordinal: 0, first_cell: 0, position, is_numbered: true });
        cells.push(Cell::Active(None));
        ItemId { tree, row: 0 }
    }

    /// Its cells must hold no values any more.
    #[inline]
    pub(crate) fn remove(&mut self, tree: u32) {
        let Tree { open, rows, cells } = &mut self[tree];
        debug_assert!(*open == 0 && !cells.iter().any(Cell::has_value));
        if rows.len() > ROWS_KEPT {
            (*rows, *cells) = (Few::NONE, Few::NONE);
        }
        rows.clear();
        cells.clear();
        self.vacant.push(tree);
    }

    /// A tree that is not in use has no rows.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Tree<V>> {
        self.all.iter()
    }

    pub(crate) fn row(&self, item: ItemId) -> &Row {
        &self[item.tree].rows[item.row as usize]
    }

    pub(crate) fn row_mut(&mut self, item: ItemId) -> &mut Row {
        &mut self[item.tree].rows[item.row as usize]
    }

    pub(crate) fn cell(&self, item: ItemId, column: u32) -> &Cell<V> {
        let tree = &self[item.tree];
        &tree.cells[(tree.rows[item.row as usize].first_cell + column) as usize]
    }

    pub(crate) fn cell_mut(&mut self, item: ItemId, column: u32) -> &mut Cell<V> {
        let tree = &mut self[item.tree];
        &mut tree.cells[(tree.rows[item.row as usize].first_cell + column) as usize]
    }

    pub(crate) fn above(&self, item: ItemId, levels: u32) -> ItemId {
        (0..levels).fold(item, |item, _| ItemId { row: self.row(item).parent, ..item })
    }

    /// The rows that a cell was flattened into, so far.
    pub(crate) fn children(
        &self,
        item: ItemId,
        column: u32,
    ) -> impl Iterator<Item = ItemId> + use<V> {
        let rows = if let Cell::Rows(rows) = self.cell(item, column) { rows.clone() } else { 0..0 };
        rows.map(move |row| ItemId { row, ..item })
    }

    /// The rows of a level whose cell in this column is active. It looks at every tree.
    pub(crate) fn active_in(&self, level: u32, column: u32) -> Vec<ItemId> {
        let trees = (0..).zip(&self.all);
        let rows = trees.flat_map(|(tree, own)| {
            (0..own.rows.len() as u32).map(move |row| ItemId { tree, row })
        });
        let of_level = rows.filter(|&item| self.row(item).level == level);
        of_level.filter(|&item| matches!(self.cell(item, column), Cell::Active(_))).collect()
    }

    /// Visits, in order, the rows that are reached through these columns.
    pub(crate) fn below(&self, item: ItemId, through: &[u32], visit: &mut impl FnMut(ItemId)) {
        match through.split_first() {
            None => visit(item),
            Some((&column, rest)) => {
                self.children(item, column).for_each(|child| self.below(child, rest, visit));
            }
        }
    }
}

impl<V> Index<u32> for Trees<V> {
    type Output = Tree<V>;

    fn index(&self, tree: u32) -> &Tree<V> {
        &self.all[tree as usize]
    }
}

impl<V> IndexMut<u32> for Trees<V> {
    fn index_mut(&mut self, tree: u32) -> &mut Tree<V> {
        &mut self.all[tree as usize]
    }
}
