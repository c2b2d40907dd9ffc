//! What the items of a fan-out read, as far as that can be compared.

use std::any::Any;
use std::collections::BTreeMap;

use super::basis::Sight;
use super::item::Page;
use super::recipe::{Hash, short};
use super::session::Session;
use crate::model::edges::EdgeKind;
use crate::model::name::NodeIndex;
use crate::op::{self, ListType, Storing, ValueType};
use crate::store::files::Folders;
use crate::store::{Lookup, values};

/// A longer element is not recorded with its item's failure.
const SHOWN_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Element {
    /// Blind to what format 1 was blind to. Idempotency keys are made of it, so it must never change.
    pub(super) content: Option<Hash>,
    /// Sees everything. `None` if a value has no encoding.
    pub(super) exact: Option<u128>,
    pub(super) sight: Sight,
    /// How many equal ones come before it, if they are counted.
    pub(super) k: u32,
    /// The encoding of what it reads of its finest list.
    pub(super) shown: Option<Vec<u8>>,
}

/// One of the lists of a fan-out.
struct List {
    list: ListType,
    /// With the `lossy` and `paths`, and the option `store`, of the op that made it.
    ty: ValueType,
    store: Storing,
    is_finest: bool,
}

impl Session {
    pub(super) fn elements(&self, id: NodeIndex, page: &Page) -> Vec<Element> {
        let lists = self.lists(id);
        let uses = self.node(id).plan.uses.filter(|uses| uses.per_item);
        let mut uses = uses.map(|uses| (uses, self.call(id, &page.inputs)));
        let element = |item: &Lookup| {
            let sight = uses.as_mut().map(|(uses, call)| {
                call.elements.clone_from(&item.elements);
                self.evaluate(id, *uses, call)
            });
            let reads = item.elements.iter().filter_map(|(slot, element)| {
                let list = &lists[slot];
                let value = match element {
                    op::Element::At(position) => {
                        (list.list.element)(page.inputs[*slot].as_ref().ok()?, *position)?.ok()?
                    }
                    op::Element::Own(value) => &**value,
                };
                Some((*slot, list, value as &dyn Any))
            });
            Element::of(reads, sight.unwrap_or_default())
        };
        page.items.iter().map(element).collect()
    }

    /// By the number of their input.
    fn lists(&self, id: NodeIndex) -> BTreeMap<usize, List> {
        let (graph, between) = (&self.plan.graph, &self.plan.topology.rules(id).between);
        let edges = self.read_edges(id).enumerate().filter(|(_, edge)| edge.kind.is_per_item());
        let lists =
            edges.zip(graph.node(id).lists()).enumerate().map(|(nth, ((slot, edge), list))| {
                let maker = graph.node(edge.node);
                let (lossy, paths) =
                    maker.op().map_or((&[][..], &[][..]), |op| (op.output.lossy, op.output.paths));
                let is_finest =
                    edge.kind == EdgeKind::Each && between.get(nth).is_none_or(Vec::is_empty);
                let ty = ValueType { lossy, paths, ..list.element_type };
                (slot, List { list, ty, store: maker.options().store, is_finest })
            });
        lists.collect()
    }

    /// The number of items of a fan-out over whole lists.
    pub(super) fn length(&self, id: NodeIndex, inputs: &[op::Input]) -> Option<usize> {
        let (slot, finest) = self.lists(id).into_iter().find(|(_, list)| list.is_finest)?;
        Some((finest.list.length)(inputs[slot].as_ref().ok()?))
    }

    /// Whether the types of all that the node's items read have an encoding.
    pub(super) fn has_comparable_elements(&self, id: NodeIndex) -> bool {
        self.lists(id).values().all(|list| values::Encoding::of(list.ty, list.store).is_ok())
    }
}

impl Element {
    fn of<'a>(
        reads: impl Iterator<Item = (usize, &'a List, &'a dyn Any)>,
        mut sight: Sight,
    ) -> Element {
        let mut shown = None;
        let parts = reads.map(|(slot, list, value)| {
            let mut inspected = values::inspect(list.ty, list.store, value, true);
            sight.paths.extend(inspected.paths.drain(..).map(|path| (path, Folders::Listed)));
            if list.is_finest && list.store != Storing::Never && shown.is_none() {
                shown = inspected.encoded.take().filter(|bytes| bytes.len() <= SHOWN_BYTES);
            }
            let exact = inspected.comparable().map(|content| content.order.unwrap_or(content.hash));
            (slot, inspected.content.map(|content| content.hash), exact)
        });
        let all = parts.reduce(|before, (slot, content, exact)| {
            let join = |before: Option<Hash>, next: Option<Hash>| {
                let mut hasher = blake3::Hasher::new();
                hasher.update(&before?).update(&(slot as u64).to_le_bytes()).update(&next?);
                Some(hasher.finalize().into())
            };
            (slot, join(before.1, content), join(before.2, exact))
        });
        let (_, content, exact) = all.unwrap_or_default();
        Element { content, exact: exact.as_ref().map(short), sight: sight.tidy(), k: 0, shown }
    }

    /// What tells it from the others wherever it stands in a list.
    pub(super) fn identity(&self) -> Option<u128> {
        Some(short(self.content.as_ref()?).wrapping_add(self.k.into()))
    }
}
