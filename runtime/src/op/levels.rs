//! Follows `each` back at compile time: whether an output is an `Items`, and whether lists belong
//! together.
//!
//! Levels are those of [`crate::model::lineage`], which has to apply them again at run time, since a
//! pipeline file may wire an op to other lists.

use super::cycle::Message;
use super::def::Link;

/// The most fan-outs that are followed back from an op with several lists.
const MOST: usize = 1024;

impl Link {
    /// Whether the output is an `Items`, which passes down through fan-outs.
    pub const fn gives_items(&'static self) -> bool {
        self.items || self.reads_items()
    }

    /// Whether one of its `each` lists is an `Items`. The bounds end the walk on a cycle, which is
    /// reported elsewhere.
    pub(crate) const fn reads_items(&'static self) -> bool {
        let (mut link, mut steps) = (self, 0);
        while let ([list], ..10_000) = (link.each, steps) {
            link = link.deps[*list];
            if link.items {
                return true;
            }
            steps += 1;
        }
        link.each.len() > 1 && joins_items(link)
    }
}

/// It is a function of its own, so that only an op with several lists pays for the table.
const fn joins_items(op: &'static Link) -> bool {
    let mut levels = Levels::EMPTY;
    matches!(levels.add(op), Some(row) if levels.rows[row].reads_items)
}

/// Whether the op takes items from lists that do not belong together.
pub const fn joins_unrelated(op: &'static Link) -> bool {
    unrelated(op).is_some()
}

/// The message for an op of which [`joins_unrelated`] is true.
pub const fn describe_unrelated(op: &'static Link) -> Message {
    match unrelated(op) {
        Some((first, second, true)) => Message::of(&[
            "cannot gather `",
            second.name,
            "` for each element of `",
            first.name,
            "`, since it is not made from those; take it whole, without `gather`",
        ]),
        Some((first, second, false)) => Message::of(&[
            "the elements of `",
            first.name,
            "` and `",
            second.name,
            "` do not belong together: neither is made from the other, nor are both made one for \
             one from the same list; take one of them whole, or with `gather`",
        ]),
        None => Message::of(&[]),
    }
}

/// Two lists, and whether the second is gathered.
const fn unrelated(op: &'static Link) -> Option<(&'static Link, &'static Link, bool)> {
    let mut levels = Levels::EMPTY;
    let Some(row) = levels.add(op) else { return None };
    let Some(finest) = levels.rows[row].finest else { return None };
    let Some(first) = levels.rows[finest].link else { return None };
    let mut lists = op.each;
    while let [list, rest @ ..] = lists {
        if matches!(levels.find(op.deps[*list]), Some(list) if !levels.leads_to(list, finest)) {
            return Some((first, op.deps[*list], false));
        }
        lists = rest;
    }
    let mut lists = op.gather;
    while let [list, rest @ ..] = lists {
        // The list that begins a level was not made from anything on that level.
        if let Some(row) = levels.add(op.deps[*list])
            && (!levels.leads_to(finest, row) || row == levels.rows[finest].level)
        {
            return Some((first, op.deps[*list], true));
        }
        lists = rest;
    }
    None
}

/// One op. Numbers are rows.
#[derive(Clone, Copy)]
struct Row {
    link: Option<&'static Link>,
    /// The op that begins its level.
    level: usize,
    /// The list that it has an item for each element of.
    finest: Option<usize>,
    reads_items: bool,
}

/// Ops, each after its `each` lists.
struct Levels {
    rows: [Row; MOST],
    len: usize,
}

impl Levels {
    const EMPTY: Levels = Levels {
        rows: [Row { link: None, level: 0, finest: None, reads_items: false }; MOST],
        len: 0,
    };

    const fn find(&self, op: &Link) -> Option<usize> {
        let mut row = self.len;
        while row > 0 {
            row -= 1;
            if matches!(self.rows[row].link, Some(known) if known.order == op.order) {
                return Some(row);
            }
        }
        None
    }

    /// Whether `lower` is on the level of `upper`, or below it.
    const fn leads_to(&self, upper: usize, lower: usize) -> bool {
        let mut level = self.rows[lower].level;
        while level != self.rows[upper].level {
            let Some(list) = self.rows[level].finest else { return false };
            level = self.rows[list].level;
        }
        true
    }

    /// The row of `op`. `None` on a cycle, or beyond [`MOST`]. The compiler allows little recursion.
    const fn add(&mut self, op: &'static Link) -> Option<usize> {
        let (mut stack, mut depth) = ([op; MOST], 1);
        while self.find(op).is_none() {
            if depth == MOST || self.len == MOST {
                return None;
            }
            match self.row_of(stack[depth - 1]) {
                Ok(row) => {
                    self.rows[self.len] = row;
                    self.len += 1;
                    depth -= 1;
                }
                Err(missing) => {
                    stack[depth] = missing;
                    depth += 1;
                }
            }
        }
        self.find(op)
    }

    /// The next row, or a list that needs its own first.
    const fn row_of(&self, op: &'static Link) -> Result<Row, &'static Link> {
        let mut row = Row { link: Some(op), level: self.len, finest: None, reads_items: false };
        let mut lists = op.each;
        while let [list, rest @ ..] = lists {
            let link = op.deps[*list];
            let Some(list) = self.find(link) else { return Err(link) };
            row.reads_items |= link.items || self.rows[list].reads_items;
            if !matches!(row.finest, Some(finest) if !self.leads_to(finest, list)) {
                row.finest = Some(list);
            }
            lists = rest;
        }
        if let (Some(finest), false) = (row.finest, op.flatten) {
            row.level = self.rows[finest].level;
        }
        Ok(row)
    }
}
