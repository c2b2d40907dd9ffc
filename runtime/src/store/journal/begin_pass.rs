//! Readying a fan-out that is going to look up its items.

use std::sync::Arc;

use super::basis::{Judging, Sight};
use super::equals::{Claims, Counts, Equals, UnderWay};
use super::error::Result;
use super::notice;
use super::pass::{Pass, Sources, Watch};
use super::reason::Reason;
use super::recipe::{Change, Extent, Recipe, Role, Stamp, hash_of};
use super::session::Session;
use super::sql::results;
use super::sql::row::now;
use super::sql::runs::{self, NodeRow};
use super::sql::wait::Wait;
use crate::model::name::NodeIndex;
use crate::model::sync::lock;
use crate::model::text::counted;
use crate::op::Input;

impl Session {
    pub(super) fn begin_pass(
        &self,
        id: NodeIndex,
        recipe: &Recipe,
        (sight, inputs): (&Sight, &[Input]),
        (before, reason): (&NodeRow, &mut Option<Reason>),
        wait: &Wait,
    ) -> Result<()> {
        let node = self.node(id);
        let Some(list) = recipe.inputs.iter().find(|input| input.role == Role::List) else {
            return Ok(());
        };
        let (sources, change) = match node.plan.storage {
            Ok(_) => self.sources(id, recipe, sight.uses, wait)?,
            Err(_) => Default::default(),
        };
        let has_told = self.tell_of_items(id, recipe, &sources, change, (before, reason), wait)?;
        let streams = node.plan.streams();
        let length = if streams { None } else { self.length(id, inputs) };
        let equals = match length {
            Some(length) => Equals::CountedInMemory(Counts::new(length)),
            None if node.plan.has_context => Equals::CountedOnDisk,
            None => Equals::Placed(UnderWay::default()),
        };
        let (key, mut basis) = (recipe.key(Extent::Items), self.basis(id, sight));
        basis.has_places = matches!(equals, Equals::Placed(_));
        let may_repeat = !sources.is_empty() && !has_told;
        let pass = self.writer.transact(wait, |sql| {
            if !may_repeat {
                runs::forget_earlier_pass(sql, node.row)?;
            }
            results::add_pass(sql, node.row, node.owner(), key, &basis)
        })?;
        node.progress().latest.pass = Some(pass);
        *lock(&node.pass) = Some(Box::new(Pass {
            id: pass,
            // A source that runs again may give anything at any place.
            lists: if streams { hash_of(&Stamp::fresh()) } else { recipe.lists() },
            first_list: list.print,
            inputs: inputs.iter().map(|input| input.as_ref().ok().map(Arc::downgrade)).collect(),
            length,
            retaking: recipe.retaking(),
            watch: Watch::new(&basis.seen),
            basis,
            sources,
            equals,
            claims: Claims::default(),
            has_sights: false,
            unplaced: 0,
            placed: 0,
            made: now(),
            looked_up: 0,
            reused: 0,
            saved: 0,
            has_told,
        }));
        Ok(())
    }

    /// Says how many of the items that the node had last are going to be redone, if any are known
    /// to be. `change` speaks against a pass of the same recipe.
    fn tell_of_items(
        &self,
        id: NodeIndex,
        recipe: &Recipe,
        sources: &Sources,
        change: Option<Change>,
        (before, reason): (&NodeRow, &mut Option<Reason>),
        wait: &Wait,
    ) -> Result<bool> {
        let node = self.node(id);
        let newest = sources.passes.values().next_back();
        let (count, change) = match (newest, before.pass) {
            _ if node.plan.storage.is_err() => return Ok(false),
            (None, _) => {
                let of_recipe =
                    before.recipe.as_ref().and_then(|old| recipe.change_from(old, Extent::Items));
                (before.items, of_recipe.or(change))
            }
            (Some(basis), Some(pass))
                if basis.has_item_files && node.judging == Judging::Strictly =>
            {
                self.stale_items(pass, &basis.written, node.judging, usize::MAX, wait)?
            }
            _ => return Ok(false),
        };
        let Some(why) = change.filter(|_| count > 0).map(Reason::Change) else { return Ok(false) };
        notice::redoing(self.plan.graph.name(id), counted(count, "stored item"), &why);
        *reason = Some(why);
        Ok(true)
    }
}
