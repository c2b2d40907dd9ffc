//! Getting stored outputs back.

use std::collections::{BTreeMap, HashMap};

use super::error::Result;
use super::recipe::{Extent, Hash, Kept, Recipe, Stamp, StoredResult, item_key};
use super::rows::{self, ItemRow, MAX_ITEMS};
use super::session::Session;
use super::values::{self, BadValue};
use super::writes::Write;
use crate::model::name::NodeIndex;
use crate::model::value::Value;

/// A value that cannot be had is no error of the journal's: its node runs again.
pub(super) type Loaded<T = Value> = std::result::Result<T, BadValue>;

impl Session {
    /// The output that `made` stands for.
    pub(super) fn load(
        &self,
        id: NodeIndex,
        recipe: &Recipe,
        made: &StoredResult,
    ) -> Result<Loaded> {
        let row = self.node(id).row;
        Ok(match made.kept {
            Kept::Value => self.decode(id, &self.writer.read(|sql| rows::value(sql, row))?),
            Kept::Items(total) => {
                let mut items = self.writer.read(|sql| rows::items(sql, row))?;
                items.retain(|item| item.position < total);
                match items.len() == total {
                    true => self.gather(id, items.iter().map(|item| Some(&item.value[..]))),
                    false => Err(BadValue::Gone),
                }
            }
            // Another run may have put its own result under the same key.
            Kept::Cache => self.load_cached(id, recipe)?.and_then(|(stamp, output)| {
                let is_same = || {
                    made.content
                        .is_none_or(|was| self.content(id, &output).is_none_or(|is| is == was))
                };
                if stamp == made.stamp && is_same() { Ok(output) } else { Err(BadValue::Gone) }
            }),
            Kept::Nothing | Kept::Flawed(_) => Err(BadValue::Gone),
        })
    }

    /// The output that the cache has for a recipe. A fan-out's entry lists its elements.
    pub(super) fn load_cached(
        &self,
        id: NodeIndex,
        recipe: &Recipe,
    ) -> Result<Loaded<(Stamp, Value)>> {
        let key = recipe.key(Extent::Node);
        let Some((stamp, bytes)) = self.writer.read(|sql| rows::cached(sql, &key))? else {
            return Ok(Err(BadValue::Gone));
        };
        let output = if self.plan.graph.node(id).fan().is_some() {
            let items = self.cached_items(id, &recipe.key(Extent::Items), bytes.as_chunks().0)?;
            self.writer.queue(Write::CachedItems { node: self.node(id).row, count: items.len() });
            self.gather(id, items.iter().map(Option::as_deref))
        } else {
            self.decode(id, &bytes)
        };
        self.writer.queue(Write::CacheUsed(key));
        Ok(output.map(|output| (stamp, output)))
    }

    /// For each element, the encoded item that this run has for it, whose row moves to its position.
    ///
    /// The items of elements that the list has lost stay beyond its end. A resume that was given the
    /// wrong input by mistake thus throws no finished work away.
    pub(super) fn stored_items(
        &self,
        id: NodeIndex,
        elements: &[Hash],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let (node, has_context) = (self.node(id).row, self.node(id).nature.has_context);
        let rows = self.writer.read(|sql| rows::items(sql, node))?;
        let end = rows.last().map_or(0, |last| last.position + 1).max(elements.len());
        let (mut items, mut strays) = (vec![None; elements.len()], Vec::new());
        for row in rows {
            match elements.get(row.position) {
                Some(element) if *element == *row.element => items[row.position] = Some(row.value),
                _ => strays.push(row),
            }
        }
        // Through its context, an item may know its position, so it cannot move.
        let mut wanted = HashMap::<&[u8], Vec<usize>>::new();
        if !has_context && !strays.is_empty() {
            for position in (0..items.len()).rev().filter(|&position| items[position].is_none()) {
                wanted.entry(&elements[position]).or_default().push(position);
            }
        }
        let (mut beyond, mut moved) = (end..=MAX_ITEMS, Vec::new());
        for ItemRow { position: old, element, value } in strays {
            let position = match wanted.get_mut(&element[..]).and_then(Vec::pop) {
                Some(position) => {
                    items[position] = Some(value.clone());
                    Some(position)
                }
                None if old >= elements.len() => continue,
                None if has_context => None,
                None => beyond.next(),
            };
            self.writer.queue(Write::DropItem { node, position: old });
            if let (Some(position), Ok(element)) = (position, element.try_into()) {
                moved.push(Write::Item { node, position, element, value });
            }
        }
        // Only now, since a row may move to where another one was.
        moved.into_iter().for_each(|write| self.writer.queue(write));
        Ok(items)
    }

    /// For each element, the encoded item that the cache has.
    pub(super) fn cached_items(
        &self,
        id: NodeIndex,
        recipe: &Hash,
        elements: &[Hash],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let may_know_position = self.node(id).nature.has_context;
        self.writer.read(|sql| {
            let find = |(position, element)| {
                let positions =
                    [None].into_iter().chain(may_know_position.then_some(Some(position)));
                for key in positions.map(|position| item_key(recipe, element, position)) {
                    if let Some((_, bytes)) = rows::cached(sql, &key)? {
                        self.writer.queue(Write::CacheUsed(key));
                        return Ok(Some(bytes));
                    }
                }
                Ok(None)
            };
            elements.iter().enumerate().map(find).collect()
        })
    }

    /// Decodes an output or, for a fan-out, an item.
    pub(super) fn decode(&self, id: NodeIndex, bytes: &[u8]) -> Loaded {
        values::decode(self.node(id).nature.storage.map_err(|_| BadValue::Gone)?, bytes)
    }

    fn gather<'a>(&self, id: NodeIndex, items: impl Iterator<Item = Option<&'a [u8]>>) -> Loaded {
        let def = self.plan.graph.node(id);
        let fan = def.fan().ok_or(BadValue::Gone)?;
        let items = items.map(|bytes| self.decode(id, bytes.ok_or(BadValue::Gone)?).map(Some));
        let as_items = def.gives_items();
        (fan.gather)(items.collect::<Loaded<_>>()?, BTreeMap::new(), as_items).ok_or(BadValue::Gone)
    }
}
