//! Decides about a node that is ready, and that the forecast left in doubt.

use std::collections::HashMap;

use super::error::Result;
use super::nature::NotReusable;
use super::recipe::{
    Change, Extent, Flaw, Hash, Kept, Recipe, Role, StoredResult, bytes_of, hash_of,
};
use super::rows;
use super::session::{Fan, Session};
use super::values::{self, BadValue};
use super::writes::Write;
use crate::model::name::NodeIndex;
use crate::model::rerun::{RerunKind, RerunReason};
use crate::model::topology::EdgeKind;
use crate::model::value::Value;
use crate::op::Input;
use crate::store::Recalled;

/// Why a node runs although it has run before.
#[derive(Debug, thiserror::Error)]
enum Reason {
    #[error(transparent)]
    NotReusable(NotReusable),
    #[error(transparent)]
    Change(Change),
    #[error(transparent)]
    Flaw(Flaw),
    #[error("its stored value is unusable: {0}")]
    Unusable(BadValue),
    #[error("a cleanup has released its output")]
    Released,
}

impl From<Reason> for RerunReason {
    fn from(reason: Reason) -> RerunReason {
        let kind = match &reason {
            Reason::NotReusable(_) | Reason::Flaw(_) => RerunKind::NotReusable,
            Reason::Change(Change::Params) => RerunKind::ParamsChanged,
            Reason::Change(Change::Op | Change::Output(_) | Change::Code | Change::Version) => {
                RerunKind::CodeChanged
            }
            Reason::Change(Change::Deps | Change::Input(_) | Change::DepRan(_)) => {
                RerunKind::InputsChanged
            }
            Reason::Unusable(_) => RerunKind::Unreadable,
            Reason::Released => RerunKind::Released,
        };
        RerunReason { kind, words: reason.to_string() }
    }
}

type Items = Vec<(usize, Value)>;

struct List {
    /// The content hash of each element that has one.
    contents: Vec<Option<Hash>>,
    /// The number of positions that have failed already.
    carried: usize,
}

/// What tells each item from the others wherever it stands in a list: its element's content, and
/// how many equal ones come before it. Idempotency keys are made of these, so they must never change.
fn identities(contents: &[Option<Hash>]) -> Vec<Option<u128>> {
    let mut seen = HashMap::<&Hash, u128>::new();
    let identities = contents.iter().map(|content| {
        let content = content.as_ref()?;
        let earlier = *seen.entry(content).and_modify(|count| *count += 1).or_default();
        Some(u128::from_be_bytes(*content.first_chunk()?).wrapping_add(earlier))
    });
    identities.collect()
}

impl Session {
    pub(super) fn recall(&self, id: NodeIndex, inputs: &[Input]) -> Result<Recalled> {
        let node = self.node(id);
        let recipe = self.recipe(id, |dep| self.node(dep).slot().ended);
        let (old_recipe, old_made) = {
            let slot = node.slot();
            (slot.recipe.clone(), slot.made.clone())
        };

        let mut reason =
            old_recipe.as_ref().and_then(|old| self.judge(id, &recipe, old, old_made.as_ref()));
        if old_made.as_ref().is_some_and(|made| made.is_released) {
            reason.get_or_insert(Reason::Released);
        }
        if let (None, Some(made)) = (&reason, &old_made) {
            match self.load(id, &recipe, made)? {
                Ok(output) => return Ok(Recalled::Reused(Some(output))),
                Err(error) => reason = Some(Reason::Unusable(error)),
            }
        }
        if node.nature.cache {
            match self.load_cached(id, &recipe)? {
                Ok((stamp, output)) => {
                    let made = StoredResult::new(stamp, self.content(id, &output), Kept::Cache);
                    // Should the op lose its `cache`, these would pass for items of the new recipe.
                    self.writer.queue(Write::DropItems { node: node.row });
                    self.record(node, recipe, made, None, None)?;
                    return Ok(Recalled::Reused(Some(output)));
                }
                Err(BadValue::Gone) if old_recipe.is_none() => {
                    reason = self.explain_miss(id, &recipe)?;
                }
                Err(BadValue::Gone) => {}
                Err(error) => reason = Some(Reason::Unusable(error)),
            }
        }

        let keeps_items = !node.nature.cache
            && old_recipe
                .as_ref()
                .is_some_and(|old| recipe.change_from(old, Extent::Items).is_none());
        // A recipe that does not decode may have items too.
        if !keeps_items && (old_recipe.is_some() || self.plan.graph.node(id).fan().is_some()) {
            self.writer.queue(Write::DropItems { node: node.row });
        }
        self.writer.queue(Write::Started { node: node.row, recipe: bytes_of(&recipe) });
        let items = self.open_fan(id, &recipe, inputs, keeps_items, &mut reason)?;
        {
            let mut slot = node.slot();
            (slot.recipe, slot.made) = (Some(recipe), None);
        }
        let releases = self.release_leases(id);
        // Once the op has begun, earlier effects are in doubt even if this process dies.
        if old_made.is_some() || releases { self.writer.flush() } else { self.writer.check() }?;
        Ok(Recalled::Run { items, why: reason.map(RerunReason::from) })
    }

    /// Marks what a cleanup is about to release, and says whether there is any.
    fn release_leases(&self, cleanup: NodeIndex) -> bool {
        let mut any = false;
        for lease in self.plan.topology.leases_of(cleanup).map(|lease| self.node(lease)) {
            if let Some(made) = &mut lease.slot().made {
                (made.is_released, any) = (true, true);
                self.writer.queue(Write::Released { node: lease.row, made: bytes_of(made) });
            }
        }
        any
    }

    /// What speaks against the work that was done after `old`, which gave `made` if it ended.
    fn judge(
        &self,
        id: NodeIndex,
        new: &Recipe,
        old: &Recipe,
        made: Option<&StoredResult>,
    ) -> Option<Reason> {
        if made.is_none() && self.plan.graph.node(id).fan().is_none() {
            return None;
        }
        match (self.node(id).nature.storage, new.change_from(old, Extent::Node), made) {
            (Err(bar), ..) => Some(Reason::NotReusable(bar)),
            (_, Some(change), _) => Some(Reason::Change(change)),
            (_, _, Some(StoredResult { kept: Kept::Flawed(flaw), .. })) => {
                Some(Reason::Flaw(flaw.clone()))
            }
            _ => None,
        }
    }

    /// Why the cache has nothing for a node that an earlier run had too.
    fn explain_miss(&self, id: NodeIndex, recipe: &Recipe) -> Result<Option<Reason>> {
        let name = self.plan.graph.name(id);
        let earlier = self.writer.read(|sql| rows::precedent(sql, self.run, name))?;
        Ok(earlier.and_then(|row| self.judge(id, recipe, &row.recipe?, row.made.as_ref())))
    }

    /// Readies a fan-out for saving its items, and gives those that are done already.
    fn open_fan(
        &self,
        id: NodeIndex,
        recipe: &Recipe,
        inputs: &[Input],
        keeps_items: bool,
        reason: &mut Option<Reason>,
    ) -> Result<Items> {
        let node = self.node(id);
        let is_stored = node.nature.storage.is_ok();
        let list = (is_stored || node.nature.has_context).then(|| self.list(id, inputs));
        let Some(List { contents, carried }) = list.flatten() else { return Ok(Items::new()) };
        let identities = if node.nature.has_context { identities(&contents) } else { Vec::new() };
        node.slot().identities.clone_from(&identities);
        let list = recipe.inputs.iter().find(|input| input.role == Role::List);
        let Some(list) = list.filter(|_| is_stored) else { return Ok(Items::new()) };
        let known = |(position, content): (usize, Option<Hash>)| match identities.get(position) {
            // Of equal elements, only the one whose idempotency key it had may get an item back.
            Some(Some(identity)) if !node.nature.cache => hash_of(&(content, identity)),
            // An element that has no encoding is known by its place in this very list.
            _ => content.unwrap_or_else(|| hash_of(&(list.print, position))),
        };
        let elements: Vec<Hash> = contents.into_iter().enumerate().map(known).collect();
        let key = recipe.key(Extent::Items);
        let stored = if node.nature.cache {
            self.cached_items(id, &key, &elements)?
        } else if keeps_items {
            self.stored_items(id, &elements)?
        } else {
            Vec::new()
        };
        let mut items = Items::new();
        for (position, bytes) in stored.into_iter().enumerate() {
            match bytes.map(|bytes| self.decode(id, &bytes)) {
                Some(Ok(value)) => items.push((position, value)),
                Some(Err(error)) => _ = reason.get_or_insert(Reason::Unusable(error)),
                None => {}
            }
        }
        if items.len() + carried == elements.len() {
            // Nothing is going to run, so there is nothing to explain.
            *reason = None;
        }
        if node.nature.cache {
            self.writer.queue(Write::CachedItems { node: node.row, count: items.len() });
        }
        let reused = items.len();
        node.slot().fan = Some(Fan { key, elements, reused, saved: 0, has_unencodable: false });
        Ok(items)
    }

    /// The list that a node fans out over, if it does.
    fn list(&self, id: NodeIndex, inputs: &[Input]) -> Option<List> {
        let fan = self.plan.graph.node(id).fan()?;
        let mut read = self.plan.graph.deps.of(id).iter().filter(|edge| edge.kind.reads());
        let list = inputs.get(read.position(|edge| edge.kind == EdgeKind::Each)?)?.as_ref().ok()?;
        let content = |position| {
            values::content(fan.element_type.codec, (fan.element)(list, position)?.ok()?)
        };
        let positions = 0..(fan.length)(list);
        let has_failed = |&position: &usize| matches!((fan.element)(list, position), Some(Err(_)));
        Some(List {
            contents: positions.clone().map(content).collect(),
            carried: positions.filter(has_failed).count(),
        })
    }
}
