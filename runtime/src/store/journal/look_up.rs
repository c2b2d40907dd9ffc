//! Looking up the items of a fan-out, a page at a time.

use std::sync::Arc;

use super::element::Element;
use super::equals::{Equals, place_of};
use super::error::{Cause, Result};
use super::find_item::{Findings, Old, own_rows};
use super::item::{Details, ItemKey, LookedUp, Page, UNPLACED};
use super::notice;
use super::pass::Pass;
use super::recipe::{hash_of, short};
use super::session::Session;
use super::sql::wait::Wait;
use super::sql::{file, format1, index, items, runs};
use crate::model::name::NodeIndex;
use crate::model::sync::lock;
use crate::model::text::counted;
use crate::model::value::Value;
use crate::store::{Lookup, StoredItem};

impl Session {
    pub(super) fn look_up_page(&self, id: NodeIndex, page: &Page, wait: &Wait) -> Result<LookedUp> {
        let node = self.node(id);
        let mut pass = lock(&node.pass);
        let Some(pass) = pass.as_deref_mut() else {
            // A cleanup goes on without a journal that has failed.
            return Ok(LookedUp::nothing(page.items.len()));
        };
        let mut elements = self.elements(id, page);
        self.count_equals(id, pass, page, &mut elements, wait)?;
        let mut keys = Vec::with_capacity(elements.len());
        for (item, element) in page.items.iter().zip(&mut elements) {
            keys.push(self.key(id, pass, item, element)?);
            pass.looked_up += 1;
        }
        let mut own = Vec::new().into_iter();
        if !pass.sources.is_empty() {
            let sought = || page.items.iter().zip(&keys).zip(&elements);
            let rows = |sql: &_| {
                let rows =
                    |((item, key), element)| own_rows(sql, &pass.sources, (item, key, element));
                file::read_together(sql, || sought().map(rows).collect::<Result<Vec<_>>>())
            };
            own = self.writer.read(wait, rows)?.into_iter();
        }
        let (mut findings, mut answers) = (Findings::default(), Vec::with_capacity(keys.len()));
        for (mut key, element) in keys.into_iter().zip(&elements) {
            let value = match own.next() {
                Some(own) => self.find_item(id, pass, (&key, element, own), &mut findings, wait)?,
                None => None,
            };
            if let (None, Equals::Placed(under_way), Ok(_)) =
                (&value, &mut pass.equals, node.plan.storage)
            {
                findings.rows.extend(under_way.begin(&key));
            }
            let awaits_position = key.position().is_none();
            if let Some(link) =
                findings.links.last().filter(|link| awaits_position && link.0 == key.number)
            {
                key.details.get_or_insert_default().reused = Some(link.1);
            }
            let key = (value.is_none() || awaits_position).then(|| Arc::new(key) as Value);
            answers.push(StoredItem { key, result: value, awaits_position });
        }

        let Findings { links, rows, old, stale, why } = findings;
        let reused = links.len() + old.len();
        pass.reused += reused;
        if let Some(why) = why.as_ref().filter(|_| !std::mem::replace(&mut pass.has_told, true)) {
            notice::redoing(
                self.plan.graph.name(id),
                format_args!("at least {}", counted(stale, "stored item")),
                why,
            );
        }
        self.save_news(id, pass);
        if reused + rows.len() > 0 {
            let (node, pass) = (node.row, pass.id);
            self.writer.queue(move |sql| {
                items::link(sql, pass, &links)?;
                items::add(sql, pass, &rows)?;
                old.iter().try_for_each(|old| match old {
                    Old::Row(item) => items::remove(sql, *item),
                    Old::Cached(key) => format1::take(sql, key, pass),
                })?;
                runs::compare_with_earlier_pass(sql, node, links.last().copied())?;
                items::count_for(sql, node, reused)
            });
            // Nothing else would hold back a stream whose items are all reused.
            self.writer.keep_up(wait)?;
        }
        Ok(LookedUp { items: answers, why: why.map(Into::into) })
    }

    /// A count on disk is safe before any of the items starts, so that a resume gives each the same
    /// idempotency key.
    fn count_equals(
        &self,
        id: NodeIndex,
        pass: &mut Pass,
        page: &Page,
        elements: &mut [Element],
        wait: &Wait,
    ) -> Result<()> {
        match &mut pass.equals {
            Equals::Placed(_) => Ok(()),
            Equals::CountedInMemory(counts) => {
                for element in elements {
                    let Some(content) = &element.content else { continue };
                    element.k = counts.add(short(content));
                }
                Ok(())
            }
            Equals::CountedOnDisk => self.writer.transact(wait, |sql| {
                for (item, element) in page.items.iter().zip(&mut *elements) {
                    let Some(content) = element.content.as_ref().map(short) else { continue };
                    element.k =
                        index::claim_k(sql, self.node(id).row, pass.id, content, item.lineage)?;
                }
                Ok(())
            }),
        }
    }

    fn key(
        &self,
        id: NodeIndex,
        pass: &mut Pass,
        item: &Lookup,
        element: &mut Element,
    ) -> Result<ItemKey> {
        let position =
            item.position.and_then(|at| u32::try_from(at).ok()).filter(|&at| at < UNPLACED);
        let number = match position {
            Some(position) => position,
            None if pass.unplaced == UNPLACED => return Err(Cause::TooManyItems),
            None => {
                pass.unplaced += 1;
                UNPLACED | (pass.unplaced - 1)
            }
        };
        let place = item.position.map_or(item.lineage, |position| position as u128);
        let identity = match (element.identity(), pass.retaking) {
            (identity, Some(retaking)) => Some(identity.unwrap_or(place) ^ retaking),
            (identity, None) => identity.or(item.position.is_none().then_some(place)),
        };
        let input = match element.exact() {
            Some(exact) => exact.wrapping_add(element.k.into()),
            // An element that has no encoding is known by its place in these very lists.
            None => short(&hash_of(&(pass.lists, item.lineage))),
        };
        let sight = (!element.sight.is_empty()).then(|| std::mem::take(&mut element.sight));
        pass.has_sights |= sight.is_some();
        let has_context = self.node(id).plan.has_context;
        let details = (has_context || sight.is_some()).then(|| {
            Box::new(Details {
                identity: identity.filter(|_| has_context),
                sight,
                ..Details::default()
            })
        });
        Ok(ItemKey {
            number,
            turn: pass.looked_up,
            input,
            place: pass.basis.has_places.then(|| place_of(item.lineage)),
            details,
            element: element.shown.take(),
            ..ItemKey::default()
        })
    }
}
