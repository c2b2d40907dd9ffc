//! Which elements of two lists belong together.
//!
//! A list begins a level, unless it has one element for each of another list: then it shares that
//! list's level. `flatten` begins a level below the one that it reads. Two lists are related if one's
//! level is the other's or lies below it.

use std::collections::BTreeMap;

use super::edges::{EdgeKind, Edges};
use super::name::NodeIndex;

/// The nodes with `flatten` between two levels, from the top down.
pub(crate) type Between = Vec<NodeIndex>;

/// Two lists of one node that do not belong together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Unrelated {
    /// The edge by which the node reads `second`.
    pub(crate) kind: EdgeKind,
    pub(crate) first: NodeIndex,
    pub(crate) second: NodeIndex,
}

/// For each node that takes items from several lists, what lies between each list and those items.
pub(crate) fn relate(
    deps: &Edges,
    flattens: impl Fn(NodeIndex) -> bool,
) -> BTreeMap<NodeIndex, Result<Vec<Between>, Unrelated>> {
    let lists = |node| deps.of(node).iter().filter(|edge| edge.kind.is_per_item());
    let mut related = BTreeMap::new();
    if NodeIndex::all(deps.len()).all(|node| lists(node).nth(1).is_none()) {
        return related;
    }
    // A level is known by the node that begins it.
    let (mut level_of, mut above) = (BTreeMap::new(), BTreeMap::new());
    for node in deps.reversed().sorted() {
        let level = |list| level_of.get(&list).copied().unwrap_or(list);
        let between = |top: NodeIndex, bottom: NodeIndex| {
            let (mut path, mut at) = (Between::new(), level(bottom));
            while at != level(top) {
                path.push(at);
                at = *above.get(&at)?;
            }
            path.reverse();
            Some(path)
        };
        let each = lists(node).filter(|edge| edge.kind == EdgeKind::Each).map(|edge| edge.node);
        let finer = |finest, list| if between(finest, list).is_some() { list } else { finest };
        let Some(finest) = each.reduce(finer) else { continue };
        if lists(node).nth(1).is_some() {
            let paths = lists(node).map(|edge| {
                let path = match edge.kind {
                    EdgeKind::Each => between(edge.node, finest),
                    // The list that begins a level was not made from anything on that level.
                    _ => between(finest, edge.node).filter(|_| edge.node != level(finest)),
                };
                path.ok_or(Unrelated { kind: edge.kind, first: finest, second: edge.node })
            });
            related.insert(node, paths.collect());
        }
        let own = level(finest);
        _ = if flattens(node) { above.insert(node, own) } else { level_of.insert(node, own) };
    }
    related
}
