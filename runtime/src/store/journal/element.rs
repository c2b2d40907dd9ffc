//! What the items of a fan-out read, as far as that can be compared.

use std::any::Any;

use super::basis::Sight;
use super::item::Page;
use super::recipe::{Hash, short};
use super::session::Session;
use crate::model::name::NodeIndex;
use crate::op::Input;
use crate::store::elements::{List, Lists, Shown};
use crate::store::files::Folders;
use crate::store::{Lookup, values};

#[derive(Default)]
pub(super) struct Element {
    /// Blind to what format 1 was blind to. Idempotency keys are made of it, so it must never change.
    pub(super) content: Option<Hash>,
    /// Sees everything. `None` if a value has no encoding.
    pub(super) exact: Option<u128>,
    pub(super) sight: Sight,
    /// How many equal ones come before it, if they are counted.
    pub(super) k: u32,
    /// What it reads of its finest list.
    pub(super) shown: Option<Shown>,
}

impl Session {
    pub(super) fn elements(&self, id: NodeIndex, page: &Page) -> Vec<Element> {
        let lists = Lists::of(&self.plan, id);
        let uses = self.node(id).plan.uses.filter(|uses| uses.per_item);
        let mut uses = uses.map(|uses| (uses, self.call(id, &page.inputs)));
        let element = |item: &Lookup| {
            let sight = uses.as_mut().map(|(uses, call)| {
                call.elements.clone_from(&item.elements);
                self.evaluate(id, *uses, call)
            });
            Element::of(item, lists.read_by(item, &page.inputs), sight.unwrap_or_default())
        };
        page.items.iter().map(element).collect()
    }

    /// The number of items of a fan-out over whole lists.
    pub(super) fn length(&self, id: NodeIndex, inputs: &[Input]) -> Option<usize> {
        let (slot, finest) =
            Lists::of(&self.plan, id).0.into_iter().find(|(_, list)| list.is_finest)?;
        let limit = self.plan.limit.filter(|_| self.plan.topology.is_limited(id, finest.dep));
        Some((finest.list.length)(inputs[slot].as_ref().ok()?).min(limit.unwrap_or(usize::MAX)))
    }

    /// Whether the types of all that the node's items read have an encoding.
    pub(super) fn has_comparable_elements(&self, id: NodeIndex) -> bool {
        Lists::of(&self.plan, id)
            .0
            .values()
            .all(|list| values::Encoding::of(list.ty, list.store).is_ok())
    }
}

impl Element {
    fn of<'a>(
        item: &Lookup,
        reads: impl Iterator<Item = (usize, &'a List, &'a dyn Any)>,
        mut sight: Sight,
    ) -> Element {
        let mut shown = None;
        let parts = reads.map(|(slot, list, value)| {
            let mut inspected = values::inspect(list.ty, list.store, value, true);
            sight.paths.extend(inspected.paths.drain(..).map(|path| (path, Folders::Listed)));
            shown = shown
                .take()
                .or_else(|| Some(list.shown(item, slot, list.take_shown(&mut inspected)?)));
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
