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

/// A value that lives until the items that read it are saved, so that the store need not keep it alive.
pub(crate) type Lent = Weak<dyn Any + Send + Sync>;

/// Where to find the element that an item is shown by, should it fail, with the number of its input. A
/// copy would double a window's memory.
pub(crate) enum Shown {
    At(u32, usize),
    Own(u32, Lent),
}

impl Shown {
    /// The element that `item` reads of the input `slot`.
    pub(crate) fn of(item: &Lookup, slot: usize) -> Option<Shown> {
        Some(match &item.elements.iter().find(|(own, _)| *own == slot)?.1 {
            Element::At(position) => Shown::At(slot as u32, *position),
            Element::Own(value) => Shown::Own(slot as u32, Arc::downgrade(value)),
        })
    }

    pub(crate) fn encoded(&self, lists: &Lists, inputs: &[Option<Lent>]) -> Option<Vec<u8>> {
        let (slot, holder, position) = match self {
            Shown::At(slot, at) => (*slot, inputs.get(*slot as usize)?.as_ref()?, Some(*at)),
            Shown::Own(slot, value) => (*slot, value, None),
        };
        let (list, holder) = (&lists.0[&(slot as usize)], holder.upgrade()?);
        let value = position.map_or(Some(&*holder), |at| (list.list.element)(&holder, at)?.ok());
        let encoded = value.and_then(|it| values::inspect(list.ty, list.store, it, false).encoded);
        drop_quietly(holder);
        encoded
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
