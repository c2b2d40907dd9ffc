//! Node ids: positions inside the library, names outside it.

use std::fmt::{self, Debug, Display, Write};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

/// A node's position in its graph. It means nothing outside that graph, and is never stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct NodeId(pub(crate) u32);

impl NodeId {
    /// Graphs refuse to grow anywhere near the range of `u32`, so this never saturates in a valid one.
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
    /// Made on the first look-up: most runs never need it.
    sorted: OnceLock<Vec<NodeId>>,
}

impl Names {
    pub(crate) fn push(&mut self, name: impl Display) -> NodeId {
        // Writing to a `String` fails only if `name` does, and then its name is what it wrote.
        let _ = write!(self.text, "{name}");
        self.ends.push(self.text.len());
        self.sorted.take();
        NodeId::at(self.ends.len() - 1)
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn get(&self, node: NodeId) -> &str {
        let start = node.index().checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.text[start..self.ends[node.index()]]
    }

    pub(crate) fn find(&self, name: &str) -> Option<NodeId> {
        let sorted = self.sorted.get_or_init(|| {
            let mut ids: Vec<NodeId> = NodeId::all(self.len()).collect();
            ids.sort_by_key(|&node| self.get(node));
            ids
        });
        sorted.binary_search_by_key(&name, |&node| self.get(node)).ok().map(|at| sorted[at])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        NodeId::all(self.len()).map(|node| self.get(node))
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
