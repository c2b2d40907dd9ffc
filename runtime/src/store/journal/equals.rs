//! Telling equal elements apart, so that no two of them get the same stored result.
//!
//! In a whole list they are counted. Counting those of a stream takes a random write for each item, so
//! that is done only for a node that must know before an item starts. Any other stores each result with
//! its element's place, and a resume gives an element the result of its place, or else an unclaimed one.

use std::collections::{HashMap, HashSet, VecDeque};

use foldhash::fast::RandomState;

use super::item::ItemKey;
use super::sql::index::Indexed;
use super::sql::items::NewItem;

/// For so many different elements it is remembered how far the search for an unclaimed result has come.
const SEARCHES: usize = 16_384;

/// With more items than this under way, the places of the oldest are written.
const UNDER_WAY: usize = 16_384;

pub(super) enum Equals {
    CountedInMemory(Counts),
    CountedOnDisk,
    Placed(UnderWay),
}

/// How many of each element have come so far. Most come once, and those take a quarter of the room.
pub(super) struct Counts {
    /// Half of each hash. Should two share it, the later is counted once too often, each time alike.
    seen: HashSet<u64, RandomState>,
    repeats: HashMap<u128, u32, RandomState>,
}

impl Counts {
    pub(super) fn new(length: usize) -> Counts {
        Counts {
            seen: HashSet::with_capacity_and_hasher(length, Default::default()),
            repeats: HashMap::default(),
        }
    }

    /// Gives how many equal ones have come before it.
    pub(super) fn add(&mut self, element: u128) -> u32 {
        if self.seen.insert(element as u64) {
            return 0;
        }
        *self.repeats.entry(element).and_modify(|k| *k += 1).or_insert(1)
    }
}

/// A lineage in 63 bits, in the order of the source's positions.
pub(super) fn place_of(lineage: u128) -> i64 {
    (((lineage >> 64) as i64) << 24 | (lineage & 0xff_ffff) as i64) & i64::MAX
}

/// The items that have begun and have no row, in the order in which they began.
///
/// One that is overtaken gets a row without a value. Otherwise a resume would take it for an element
/// that has moved, and give it the result of an equal one further on.
#[derive(Default)]
pub(super) struct UnderWay(VecDeque<(usize, NewItem)>);

impl UnderWay {
    /// Gives a row that is due.
    pub(super) fn begin(&mut self, key: &ItemKey) -> Option<NewItem> {
        let ItemKey { number, input, place, .. } = *key;
        self.0.push_back((
            key.turn,
            NewItem { number, input, place, value: Vec::new(), seen: None, pinned: None },
        ));
        (self.0.len() > UNDER_WAY).then(|| self.0.pop_front()).flatten().map(|(_, row)| row)
    }

    /// The rows of those that the items of these turns have overtaken. `saved` is sorted.
    pub(super) fn overtaken_by(&mut self, saved: &[usize]) -> impl Iterator<Item = NewItem> {
        let passed = self.0.partition_point(|(turn, _)| Some(turn) <= saved.last());
        let unsaved = self.0.drain(..passed).filter(|(turn, _)| saved.binary_search(turn).is_err());
        unsaved.map(|(_, row)| row)
    }
}

/// The stored items that a pass has reused, at a bit for each.
#[derive(Default)]
pub(super) struct Claims {
    bits: HashMap<i64, [u64; 16], RandomState>,
    /// By family and element, the entry up to which nothing is to be had.
    searched: HashMap<(i64, u128), Indexed, RandomState>,
}

impl Claims {
    fn bit(item: i64) -> (i64, usize, u64) {
        (item >> 10, (item >> 6) as usize % 16, 1 << (item & 63))
    }

    pub(super) fn has(&self, item: i64) -> bool {
        let (block, word, bit) = Claims::bit(item);
        self.bits.get(&block).is_some_and(|words| words[word] & bit != 0)
    }

    pub(super) fn add(&mut self, item: i64) {
        let (block, word, bit) = Claims::bit(item);
        self.bits.entry(block).or_default()[word] |= bit;
    }

    pub(super) fn searched(&self, family: i64, element: u128) -> Option<Indexed> {
        self.searched.get(&(family, element)).copied()
    }

    pub(super) fn note_searched(&mut self, family: i64, element: u128, up_to: Indexed) {
        if self.searched.len() >= SEARCHES {
            self.searched.clear();
        }
        self.searched.insert((family, element), up_to);
    }
}
