//! Node ids: positions inside the library, names outside it.

use std::fmt::{self, Debug, Display, Write};
use std::hash::{BuildHasher, Hasher};
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;

/// A node's position in its graph. It means nothing outside that graph, and is never stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct NodeId(pub(crate) u32);

impl NodeId {
    /// Graphs refuse to grow anywhere near the range of `u32`, so this never saturates in a valid one.
    #[inline]
    pub(crate) fn at(index: usize) -> NodeId {
        NodeId(u32::try_from(index).unwrap_or(u32::MAX))
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }

    /// The ids of a graph of `count` nodes.
    pub(crate) fn all(count: usize) -> impl DoubleEndedIterator<Item = NodeId> + Clone {
        (0..NodeId::at(count).0).map(NodeId)
    }
}

/// The names of a graph's nodes, in one allocation.
#[derive(Debug, Default)]
pub(crate) struct Names {
    text: String,
    ends: Vec<usize>,
    /// Made on the first look-up, after which no name is added.
    index: OnceLock<Index>,
}

/// A hash table of nodes by name, with linear probing. A `HashMap` would have to hold the names as
/// well, which makes checking them take three times as long.
#[derive(Debug)]
struct Index {
    /// At least half are [`VACANT`], and their number is a power of two.
    slots: Vec<NodeId>,
    /// Each node that has the name of an earlier one, after the first of that name.
    repeats: Vec<(NodeId, NodeId)>,
}

const VACANT: NodeId = NodeId(u32::MAX);

impl Names {
    #[inline]
    pub(crate) fn push(&mut self, name: impl Display) -> NodeId {
        // Writing to a `String` fails only if `name` does, and then its name is what it wrote.
        let _ = write!(self.text, "{name}");
        self.push_str("")
    }

    #[inline]
    pub(crate) fn push_str(&mut self, name: &str) -> NodeId {
        debug_assert!(self.index.get().is_none(), "a name was added after a look-up");
        self.text.push_str(name);
        self.ends.push(self.text.len());
        NodeId::at(self.ends.len() - 1)
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    fn range(&self, node: NodeId) -> Range<usize> {
        let start = node.index().checked_sub(1).map_or(0, |previous| self.ends[previous]);
        start..self.ends[node.index()]
    }

    pub(crate) fn get(&self, node: NodeId) -> &str {
        &self.text[self.range(node)]
    }

    /// The first node of this name.
    pub(crate) fn find(&self, name: &str) -> Option<NodeId> {
        let slots = &self.index().slots;
        Some(slots[self.slot_of(name.as_bytes(), slots)]).filter(|&node| node != VACANT)
    }

    /// The nodes whose name is taken, each after the node that took it.
    pub(crate) fn repeats(&self) -> &[(NodeId, NodeId)] {
        &self.index().repeats
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        NodeId::all(self.len()).map(|node| self.get(node))
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut slots = vec![VACANT; (self.len() * 3).next_power_of_two()];
            let (mut repeats, mut start) = (Vec::new(), 0);
            for (node, &end) in NodeId::all(self.len()).zip(&self.ends) {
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
    #[inline(always)]
    fn slot_of(&self, name: &[u8], slots: &[NodeId]) -> usize {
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

/// The id of a node: a string that is cheap to clone.
#[derive(Clone)]
pub struct NodeName {
    names: Arc<Names>,
    node: NodeId,
}

impl NodeName {
    pub(crate) fn new(names: &Arc<Names>, node: NodeId) -> NodeName {
        NodeName { names: Arc::clone(names), node }
    }

    pub(crate) fn position(&self) -> NodeId {
        self.node
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        self.names.get(self.node)
    }
}

impl Deref for NodeName {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for NodeName {
    fn as_ref(&self) -> &str {
        self
    }
}

impl<T: AsRef<str> + ?Sized> PartialEq<T> for NodeName {
    fn eq(&self, other: &T) -> bool {
        self.as_str() == other.as_ref()
    }
}

impl Eq for NodeName {}

impl Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self.as_str(), f)
    }
}

impl Debug for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Debug::fmt(self.as_str(), f)
    }
}
