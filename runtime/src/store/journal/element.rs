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
    /// Sees everything.
    exact: Option<Hash>,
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
        let mut elements = Vec::from_iter(page.items.iter().map(|_| Element::default()));
        for (item, element) in page.items.iter().zip(&mut elements) {
            if let Some((uses, call)) = &mut uses {
                call.elements.clone_from(&item.elements);
                element.sight = self.evaluate(id, *uses, call);
            }
            for (nth, (slot, list, value)) in lists.read_by(item, &page.inputs).enumerate() {
                element.add(item, slot, list, value, nth == 0);
            }
            if element.sight.paths.len() > 1 {
                element.sight = std::mem::take(&mut element.sight).tidy();
            }
        }
        elements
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
    /// Takes in the value that it reads of the input `slot`.
    fn add(&mut self, item: &Lookup, slot: usize, list: &List, value: &dyn Any, is_first: bool) {
        let mut inspected = values::inspect(list.ty, list.store, value, true);
        if !inspected.paths.is_empty() {
            self.sight.paths.extend(inspected.paths.drain(..).map(|path| (path, Folders::Listed)));
        }
        if self.shown.is_none() && list.take_shown(&mut inspected).is_some() {
            self.shown = Shown::of(item, slot);
        }
        let join = |before: Option<Hash>, next: Option<Hash>| {
            if is_first {
                return next;
            }
            let mut hasher = blake3::Hasher::new();
            hasher.update(&before?).update(&(slot as u64).to_le_bytes()).update(&next?);
            Some(hasher.finalize().into())
        };
        self.content = join(self.content, inspected.content.map(|content| content.hash));
        self.exact = join(self.exact, inspected.comparable().map(|it| it.order.unwrap_or(it.hash)));
    }

    /// `None` if a value has no encoding.
    pub(super) fn exact(&self) -> Option<u128> {
        self.exact.as_ref().map(short)
    }

    /// What tells it from the others wherever it stands in a list.
    pub(super) fn identity(&self) -> Option<u128> {
        Some(short(self.content.as_ref()?).wrapping_add(self.k.into()))
    }
}
