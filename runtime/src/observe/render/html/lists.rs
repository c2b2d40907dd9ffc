//! A node's errors, failed items and children: users' text, of which a page has room for only so much.

use serde_json::{Value, json};

use super::recording::{Recording, Tally, cut};
use crate::model::duration::micros;
use crate::model::record::Origin;
use crate::report::{NodeReport, Report};

/// For all lists together.
const BYTES: usize = 600_000;
const ELEMENT_CHARACTERS: usize = 200;
const ERROR_CHARACTERS: usize = 500;

/// JSON with no `<`, so that nothing in it can end its script element or open a comment there.
pub(super) fn embedded(data: &Value) -> String {
    data.to_string().replace('<', "\\u003c")
}

/// The bytes of the page that one list may take.
#[derive(Clone, Copy)]
pub(super) struct Room(usize);

impl Room {
    /// An equal share for each list that is not empty.
    pub(super) fn for_each(report: &Report, recording: &Recording) -> Room {
        let errors = recording.nodes.values().map(|tally| tally.errors.len());
        let nodes = report.nodes().iter();
        let others = nodes.flat_map(|node| [node.failed_items().len(), node.children().len()]);
        Room(BYTES / errors.chain(others).filter(|&length| length > 0).count().max(1))
    }

    /// As many as fit, and at least the first.
    fn filled(self, entries: impl Iterator<Item = Value>) -> Value {
        let mut taken = 0;
        let fitting = entries.enumerate().take_while(|(at, entry)| {
            taken += embedded(entry).len() + 1;
            *at == 0 || taken <= self.0
        });
        fitting.map(|(_, entry)| entry).collect()
    }
}

pub(super) fn errors(tally: &Tally, room: Room) -> Value {
    room.filled(tally.errors.iter().map(|group| {
        json!({ "message": group.message, "count": group.count, "first_item": group.first_item })
    }))
}

pub(super) fn failed_items(node: &NodeReport, room: Room) -> Value {
    room.filled(node.failed_items().iter().map(|item| {
        json!({
            "position": item.position,
            "element": item.element.as_deref().map(|element| cut(element, ELEMENT_CHARACTERS)),
            "attempts": item.attempts,
            "error": cut(&format!("{:#}", item.failure), ERROR_CHARACTERS),
        })
    }))
}

/// The nodes of its children, each followed by those of its own children.
pub(super) fn children(node: &NodeReport, room: Room) -> Value {
    let mut to_visit =
        Vec::from_iter(child_nodes(node).rev().map(|(child, id, node)| (child, 0, id, node)));
    room.filled(std::iter::from_fn(|| {
        let (child, depth, id, node) = to_visit.pop()?;
        to_visit.extend(child_nodes(node).rev().map(|(_, id, node)| (child, depth + 1, id, node)));
        let failure = node.failure().map(|failure| format!("{failure:#}"));
        let remarks = Vec::from_iter(node.remarks().into_iter().chain(failure)).join(", ");
        let origin = node.origin().filter(|&origin| origin != Origin::Computed);
        Some(json!({
            "child": child,
            "depth": depth,
            "id": cut(&id, ELEMENT_CHARACTERS),
            "state": origin.map_or(node.state().as_str(), Origin::as_str),
            "items": node.items().map(|items| items.total),
            "attempts": node.attempts(),
            "took": node.started_at().map(|_| micros(node.elapsed())),
            "remarks": cut(&remarks, ERROR_CHARACTERS),
        }))
    }))
}

/// Each with the number of its child, and its name there.
fn child_nodes(
    parent: &NodeReport,
) -> impl DoubleEndedIterator<Item = (usize, String, &NodeReport)> {
    parent.children_by_item().into_iter().enumerate().flat_map(|(at, child)| {
        child.own_nodes().map(move |node| (at, format!("{}/{}", child.label(), node.id()), node))
    })
}
