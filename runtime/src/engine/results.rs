//! The outcomes of a node's items, until they are put together.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::model::portable::Portable;

/// A host is asked to pack no fewer outcomes than this. The simulation's lists are short.
const PACKED: usize = if cfg!(test) { 2 } else { 256 };

/// What an item that succeeded has given.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Made<V> {
    One(V),
    /// Under `flatten`.
    Many(Box<[V]>),
}

impl<V> Made<V> {
    pub(crate) fn values(&self) -> &[V] {
        match self {
            Made::One(value) => std::slice::from_ref(value),
            Made::Many(values) => values,
        }
    }
}

/// Outcomes by position, in the order in which they came.
pub(crate) type Page<V> = Vec<(usize, Result<Made<V>, Portable>)>;

/// Puts outcomes in order, the success of an item before a failure of it.
pub(crate) fn sort<V>(page: &mut Page<V>) {
    // They are nearly in order, which the stable sort makes use of.
    page.sort_by_key(|(position, outcome)| (*position, outcome.is_err()));
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Results<V> {
    /// Pages that the host has moved elsewhere. After a restart an item may be in two, and its success counts.
    pub(crate) pages: Vec<V>,
    /// The positions that succeeded in those.
    pub(crate) paged: Ranges,
    pub(crate) tail: Page<V>,
}

impl<V> Default for Results<V> {
    fn default() -> Self {
        Results { pages: Vec::new(), paged: Ranges::default(), tail: Vec::new() }
    }
}

impl<V> From<Page<V>> for Results<V> {
    fn from(tail: Page<V>) -> Self {
        Results { tail, ..Results::default() }
    }
}

impl<V> Results<V> {
    /// The positions that succeeded.
    pub(super) fn succeeded(&self) -> Ranges {
        let tail =
            self.tail.iter().filter(|(_, outcome)| outcome.is_ok()).map(|&(at, _)| at..at + 1);
        tail.chain(self.paged.iter()).collect()
    }

    /// Outcomes that cannot be moved yet are looked at ever more seldom.
    #[inline]
    pub(super) fn is_worth_packing(&self) -> bool {
        self.tail.len() >= PACKED && self.tail.len().is_power_of_two()
    }

    /// For a host whose only page is the start of the list. Takes the single values that go on from
    /// there, up to the first that is missing or may not move.
    pub(crate) fn take_next(&mut self, may_move: impl Fn(&V) -> bool) -> impl Iterator<Item = V> {
        let start = self.paged.next_outside(0);
        sort(&mut self.tail);
        let next = self.tail.iter().zip(start..).take_while(|((position, outcome), at)| {
            position == at && matches!(outcome, Ok(Made::One(value)) if may_move(value))
        });
        let count = next.count();
        self.paged =
            Ranges::from_iter(self.paged.iter().chain(std::iter::once(start..start + count)));
        self.tail.drain(..count).filter_map(|(_, outcome)| match outcome {
            Ok(Made::One(value)) => Some(value),
            _ => None,
        })
    }

    pub(super) fn take_page(&mut self) -> Page<V> {
        self.paged = self.succeeded();
        std::mem::take(&mut self.tail)
    }
}

/// A set of positions that is small if they mostly follow each other.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ranges(Vec<(usize, usize)>);

impl Ranges {
    pub(crate) fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().map(|&(start, end)| start..end)
    }

    pub(super) fn count(&self) -> usize {
        self.iter().map(|range| range.len()).sum()
    }

    /// The first position from `start` on that is not in the set.
    pub(super) fn next_outside(&self, start: usize) -> usize {
        let found = self.0.get(self.0.partition_point(|&(_, end)| end <= start));
        found.filter(|&&(from, _)| from <= start).map_or(start, |&(_, end)| end)
    }

    pub(crate) fn contains(&self, position: usize) -> bool {
        self.next_outside(position) != position
    }
}

impl FromIterator<Range<usize>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(ranges: I) -> Ranges {
        let ranges = ranges.into_iter().filter(|range| !range.is_empty());
        let mut all = Vec::from_iter(ranges.map(|range| (range.start, range.end)));
        all.sort_unstable();
        all.dedup_by(|next, last| {
            let joins = next.0 <= last.1;
            if joins {
                last.1 = last.1.max(next.1);
            }
            joins
        });
        Ranges(all)
    }
}
