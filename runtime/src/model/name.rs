//! What a node is known by: its index inside the library, and its id, which is a name, outside it.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt::{self, Debug, Display, Write};
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use foldhash::fast::FixedState;

/// A node's position in its graph. It means nothing outside that graph, and is never stored.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct NodeIndex(pub(crate) u32);

impl NodeIndex {
    /// Graphs refuse to grow anywhere near the range of `u32`, so this never saturates in a valid one.
    #[inline]
    pub(crate) fn at(index: usize) -> NodeIndex {
        NodeIndex(u32::try_from(index).unwrap_or(u32::MAX))
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }

    /// The indices of a graph of `count` nodes.
    pub(crate) fn all(count: usize) -> impl DoubleEndedIterator<Item = NodeIndex> + Clone {
        (0..NodeIndex::at(count).0).map(NodeIndex)
    }
}

/// The names of a graph's nodes, in one allocation.
#[derive(Debug, Default)]
pub(crate) struct Names {
    text: String,
    ends: Vec<u32>,
    is_full: bool,
    /// Made on the first look-up, after which no name is added.
    index: OnceLock<Index>,
}

/// A hash table of nodes by name, with linear probing. A `HashMap` would have to hold the names as
/// well, which makes checking them take three times as long.
#[derive(Debug)]
struct Index {
    /// At least half are [`VACANT`], and their number is a power of two.
    slots: Vec<NodeIndex>,
    /// Each node that has the name of an earlier one, after the first of that name.
    repeats: Vec<(NodeIndex, NodeIndex)>,
}

const VACANT: NodeIndex = NodeIndex(u32::MAX);

impl Names {
    #[inline]
    pub(crate) fn push(&mut self, name: impl Display) -> NodeIndex {
        // Writing to a `String` fails only if `name` does, and then its name is what it wrote.
        let _ = write!(self.text, "{name}");
        self.push_str("")
    }

    #[inline]
    pub(crate) fn push_str(&mut self, name: &str) -> NodeIndex {
        debug_assert!(self.index.get().is_none(), "a name was added after a look-up");
        self.text.push_str(name);
        let end = u32::try_from(self.text.len()).unwrap_or_else(|_| self.leave_out());
        self.ends.push(end);
        NodeIndex::at(self.ends.len() - 1)
    }

    /// Takes back a name for which there is no room, and gives where the one before it ends.
    #[cold]
    fn leave_out(&mut self) -> u32 {
        let end = self.ends.last().copied().unwrap_or(0);
        self.text.truncate(end as usize);
        self.is_full = true;
        end
    }

    /// Whether a name was left out, which makes its graph invalid.
    pub(crate) fn is_full(&self) -> bool {
        self.is_full
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    fn range(&self, node: NodeIndex) -> Range<usize> {
        let start = node.index().checked_sub(1).map_or(0, |previous| self.ends[previous]);
        start as usize..self.ends[node.index()] as usize
    }

    pub(crate) fn get(&self, node: NodeIndex) -> &str {
        &self.text[self.range(node)]
    }

    /// The first node of this name.
    pub(crate) fn find(&self, name: &str) -> Option<NodeIndex> {
        let slots = &self.index().slots;
        Some(slots[self.slot_of(name.as_bytes(), slots)]).filter(|&node| node != VACANT)
    }

    /// The nodes whose name is taken, each after the node that took it.
    pub(crate) fn repeats(&self) -> &[(NodeIndex, NodeIndex)] {
        &self.index().repeats
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        NodeIndex::all(self.len()).map(|node| self.get(node))
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut slots = vec![VACANT; (self.len() * 3).next_power_of_two()];
            let (mut repeats, mut start) = (Vec::new(), 0);
            for (node, end) in
                NodeIndex::all(self.len()).zip(self.ends.iter().map(|&end| end as usize))
            {
                let slot = self.slot_of(&self.text.as_bytes()[start..end], &slots);
                match slots[slot] {
                    VACANT => slots[slot] = node,
                    first => repeats.push((first, node)),
                }
                start = end;
            }
            Index { slots, repeats }
        })
    }

    /// The slot that has this name, or else the one where it belongs.
    #[inline]
    fn slot_of(&self, name: &[u8], slots: &[NodeIndex]) -> usize {
        let mut hasher = FixedState::default().build_hasher();
        hasher.write(name);
        let mut slot = hasher.finish() as usize;
        loop {
            slot &= slots.len() - 1;
            if slots[slot] == VACANT || self.text.as_bytes()[self.range(slots[slot])] == *name {
                return slot;
            }
            slot += 1;
        }
    }
}

/// The id of a node: a string that is cheap to clone, and that compares and hashes as one.
#[derive(Clone)]
pub struct NodeId {
    names: Arc<Names>,
    node: NodeIndex,
}

impl NodeId {
    pub(crate) fn new(names: &Arc<Names>, node: NodeIndex) -> NodeId {
        NodeId { names: Arc::clone(names), node }
    }

    pub(crate) fn position(&self) -> NodeIndex {
        self.node
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        self.names.get(self.node)
    }
}

impl Deref for NodeId {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for NodeId {
    fn as_ref(&self) -> &str {
        self
    }
}

impl<T: AsRef<str> + ?Sized> PartialEq<T> for NodeId {
    fn eq(&self, other: &T) -> bool {
        self.as_str() == other.as_ref()
    }
}

impl Eq for NodeId {}

impl Ord for NodeId {
    fn cmp(&self, other: &NodeId) -> Ordering {
        self.as_str().cmp(other)
    }
}

impl PartialOrd for NodeId {
    fn partial_cmp(&self, other: &NodeId) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for NodeId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl Borrow<str> for NodeId {
    fn borrow(&self) -> &str {
        self
    }
}

impl Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self.as_str(), f)
    }
}

impl Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Debug::fmt(self.as_str(), f)
    }
}
