//! The elements that the items of a fan-out read, with what is known of their types.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::seam::Lookup;
use super::values::{self, Inspected};
use crate::encoding::codec;
use crate::graph::Plan;
use crate::model::edges::EdgeKind;
use crate::model::failure::drop_quietly;
use crate::model::name::NodeIndex;
use crate::model::policy::Storing;
use crate::op::{Element, Input, ListType, ValueType};

/// A longer element is not shown with its item's failure.
const SHOWN_BYTES: usize = 16 << 10;

/// What an item is shown by, should it fail.
pub(crate) enum Shown {
    Encoded(Vec<u8>),
    /// An element of a stream lives until its item is saved, so a copy would only double a window's memory.
    Lent(Weak<dyn Any + Send + Sync>, ValueType, Storing),
}

impl Shown {
    pub(crate) fn encoded(&self) -> Option<Vec<u8>> {
        match self {
            Shown::Encoded(bytes) => Some(bytes.clone()),
            Shown::Lent(value, ty, store) => {
                let value = value.upgrade()?;
                let encoded = values::inspect(*ty, *store, &*value, false).encoded;
                drop_quietly(value);
                encoded
            }
        }
    }
}

/// One of the lists of a fan-out.
pub(crate) struct List {
    pub(crate) dep: NodeIndex,
    pub(crate) list: ListType,
    /// With the `lossy` and `paths`, and the option `store`, of the op that made it.
    pub(crate) ty: ValueType,
    pub(crate) store: Storing,
    pub(crate) is_finest: bool,
}

/// The lists of a fan-out, by the number of their input.
pub(crate) struct Lists(pub(crate) BTreeMap<usize, List>);

impl Lists {
    pub(crate) fn of(plan: &Plan, node: NodeIndex) -> Lists {
        let (graph, between) = (&plan.graph, &plan.topology.rules(node).between);
        let inputs = graph.deps.of(node).iter().filter(|edge| edge.kind.reads()).enumerate();
        let edges = inputs.filter(|(_, edge)| edge.kind.is_per_item());
        let lists =
            edges.zip(graph.node(node).lists()).enumerate().map(|(nth, ((slot, edge), list))| {
                let maker = graph.node(edge.node);
                let (lossy, paths) =
                    maker.op().map_or((&[][..], &[][..]), |op| (op.output.lossy, op.output.paths));
                let is_finest =
                    edge.kind == EdgeKind::Each && between.get(nth).is_none_or(Vec::is_empty);
                let (ty, store) =
                    (ValueType { lossy, paths, ..list.element_type }, maker.options().policy.store);
                (slot, List { dep: edge.node, list, ty, store, is_finest })
            });
        Lists(lists.collect())
    }

    /// Each element that an item reads, with the number of its input and its list.
    pub(crate) fn read_by<'a>(
        &'a self,
        item: &'a Lookup,
        inputs: &'a [Input],
    ) -> impl Iterator<Item = (usize, &'a List, &'a dyn Any)> {
        item.elements.iter().filter_map(|(slot, element)| {
            let list = &self.0[slot];
            let value = match element {
                Element::At(position) => {
                    (list.list.element)(inputs[*slot].as_ref().ok()?, *position)?.ok()?
                }
                Element::Own(value) => &**value,
            };
            Some((*slot, list, value as &dyn Any))
        })
    }
}

impl List {
    /// For the element with this `encoding` that `item` reads of the input `slot`.
    pub(crate) fn shown(&self, item: &Lookup, slot: usize, encoding: Vec<u8>) -> Shown {
        match item.elements.iter().find(|(own, _)| *own == slot) {
            Some((_, Element::Own(value))) => {
                Shown::Lent(Arc::downgrade(value), self.ty, self.store)
            }
            _ => Shown::Encoded(encoding),
        }
    }
    /// Takes the encoding of an element, if that is the one by which a failed item is shown.
    pub(crate) fn take_shown(&self, element: &mut Inspected) -> Option<Vec<u8>> {
        element.encoded.take().filter(|bytes| {
            self.is_finest && self.store != Storing::Never && bytes.len() <= SHOWN_BYTES
        })
    }
}

/// The element of each item, as JSON.
pub(crate) fn shown(
    plan: &Plan,
    node: NodeIndex,
    inputs: &[Input],
    items: &[Lookup],
) -> Vec<Option<String>> {
    let lists = Lists::of(plan, node);
    let shown = |item| {
        let (_, list, value) = lists.read_by(item, inputs).find(|(_, list, _)| list.is_finest)?;
        codec::to_json(&list.take_shown(&mut values::inspect(list.ty, list.store, value, false))?)
            .ok()
    };
    items.iter().map(shown).collect()
}
