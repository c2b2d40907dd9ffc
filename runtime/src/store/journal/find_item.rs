//! Finding the stored result of one item.

use std::cmp::Reverse;

use rusqlite::Connection;

use super::basis::Judging;
use super::element::Element;
use super::equals::place_of;
use super::error::Result;
use super::item::ItemKey;
use super::pass::{Pass, Sources};
use super::reason::Reason;
use super::recipe::{Change, Hash, hash_of, short};
use super::session::Session;
use super::sql::format1;
use super::sql::index::{self, EQUALS_AT_ONCE, NO_PLACE};
use super::sql::items::{self, ItemRow, NewItem, pass_of};
use super::sql::wait::Wait;
use crate::model::name::NodeIndex;
use crate::model::value::Value;
use crate::store::Lookup;

/// Where format 1 has an item.
pub(super) enum Old {
    Row(i64),
    Cached(Hash),
}

/// What looking up a page has to write, and to say.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) links: Vec<(u32, i64)>,
    pub(super) rows: Vec<NewItem>,
    /// What some of `rows` were made from.
    pub(super) old: Vec<Old>,
    pub(super) stale: usize,
    pub(super) why: Option<Reason>,
}

/// A result, or else what speaks against the nearest that there is.
type Choice = std::result::Result<(i64, Value), Option<Reason>>;

/// The hash of an element whose equals may not have been counted, when it was stored or now.
fn uncounted(sources: &Sources, key: &ItemKey, element: &Element) -> Option<u128> {
    element.exact().filter(|_| key.place.is_some() || sources.has_places)
}

/// What the earlier passes have stored for this very item, the newest first.
pub(super) fn own_rows(
    sql: &Connection,
    sources: &Sources,
    (item, key, element): (&Lookup, &ItemKey, &Element),
) -> Result<Vec<ItemRow>> {
    let mut own = Vec::new();
    if key.place.is_none() {
        own = stored(sql, sources, false, key.input, NO_PLACE)?;
    }
    if let Some(exact) = uncounted(sources, key, element).filter(|_| sources.has_places) {
        own.extend(stored(sql, sources, false, exact, place_of(item.lineage))?);
        own.sort_by_key(|item| Reverse(item.id));
    }
    Ok(own)
}

/// The items of the earlier passes, of one format, that read `input` at `place`.
pub(super) fn stored(
    sql: &Connection,
    sources: &Sources,
    is_format1: bool,
    input: u128,
    place: i64,
) -> Result<Vec<ItemRow>> {
    let mut found = Vec::new();
    for &family in if is_format1 { &sources.format1_families } else { &sources.families } {
        found.extend(index::exactly(sql, family, input, place)?);
    }
    found.retain(|item| sources.has(item.id, is_format1));
    Ok(found)
}

impl Session {
    /// `own` is from [`own_rows`].
    pub(super) fn find_item(
        &self,
        id: NodeIndex,
        pass: &mut Pass,
        (key, element, own): (&ItemKey, &Element, Vec<ItemRow>),
        findings: &mut Findings,
        wait: &Wait,
    ) -> Result<Option<Value>> {
        let uncounted = uncounted(&pass.sources, key, element);
        // Nothing was stored of it at this very place, so what equal elements have is theirs.
        let was_unsaved = own.first().is_some_and(|newest| newest.value.is_empty());
        let mut choice = self.choose_item(id, pass, key, own);
        if let (Err(why), Some(exact), false) = (&mut choice, uncounted, was_unsaved) {
            let why = why.take();
            choice = self.unclaimed(id, pass, key, exact, wait)?.map_err(|other| why.or(other));
        }
        match choice {
            Ok((item, value)) => {
                pass.claims.add(item);
                findings.links.push((key.number, item));
                Ok(Some(value))
            }
            Err(None) => self.take_over(id, pass, key, element, findings, wait),
            Err(why) => {
                findings.stale += 1;
                findings.why = findings.why.take().or(why);
                Ok(None)
            }
        }
    }

    /// The result of an equal element that no item of this pass has taken.
    fn unclaimed(
        &self,
        id: NodeIndex,
        pass: &mut Pass,
        key: &ItemKey,
        element: u128,
        wait: &Wait,
    ) -> Result<Choice> {
        let mut nearest = None;
        for family in pass.sources.families.clone() {
            loop {
                let after = pass.claims.searched(family, element);
                let mut entries =
                    self.writer.read(wait, |sql| index::equals(sql, family, element, after))?;
                let more_after = entries.get(EQUALS_AT_ONCE - 1).copied();
                entries.retain(|entry| {
                    !pass.claims.has(entry.item) && pass.sources.has(entry.item, false)
                });
                entries.sort_by_key(|entry| Reverse(pass_of(entry.item)));
                for entry in entries {
                    let item = self.writer.read(wait, |sql| items::by_id(sql, entry.item))?;
                    match self.choose_item(id, pass, key, Vec::from_iter(item)) {
                        Err(why) => nearest = nearest.or(why),
                        found => return Ok(found),
                    }
                }
                let Some(entry) = more_after else { break };
                pass.claims.note_searched(family, element, entry);
            }
        }
        Ok(Err(nearest))
    }

    /// The first of the candidates that stands. `reuse` accepts another only if none does.
    fn choose_item(
        &self,
        id: NodeIndex,
        pass: &mut Pass,
        key: &ItemKey,
        mut candidates: Vec<ItemRow>,
    ) -> Choice {
        candidates.retain(|item| {
            !item.value.is_empty()
                && !pass.claims.has(item.id)
                && item.pinned.is_none_or(|pinned| Some(pinned) == key.position())
        });
        let (uses, mut why) = (key.sight().and_then(|sight| sight.uses), None);
        let lenient = Some(self.node(id).judging).filter(|&judging| judging == Judging::Leniently);
        for judging in [Judging::Strictly].into_iter().chain(lenient) {
            for item in &candidates {
                let written = &pass.sources.passes[&pass_of(item.id)].written;
                let mut seen = item.seen.clone();
                let verdict = match seen.iter().flatten().next().and_then(|seen| seen.uses) == uses
                {
                    _ if let Some(change) = self.node(id).too_old(item.made.unwrap_or(0)) => {
                        Err(change)
                    }
                    true => self.judge_item_files(item.id, &mut seen, written, judging),
                    false => Err(Change::Uses),
                };
                let value = verdict.map_err(Reason::Change);
                match value.and_then(|()| self.decode(id, &item.value).map_err(Reason::Unusable)) {
                    Ok(value) => {
                        if let Some(Ok(seen)) = &seen {
                            pass.basis.written.extend(written.iter().cloned());
                            pass.watch_item(seen);
                        }
                        pass.made = pass.made.min(item.made.unwrap_or(0));
                        return Ok((item.id, value));
                    }
                    Err(reason) => _ = why.get_or_insert(reason),
                }
            }
        }
        Err(why)
    }

    /// An item of format 1 becomes one of this pass, with the `uses` and files of today.
    fn take_over(
        &self,
        id: NodeIndex,
        pass: &mut Pass,
        key: &ItemKey,
        element: &Element,
        findings: &mut Findings,
        wait: &Wait,
    ) -> Result<Option<Value>> {
        let (has_context, position) = (self.node(id).plan.has_context, key.position());
        let mut found = None;
        if !pass.sources.format1_families.is_empty() {
            let input = match element.identity() {
                Some(identity) if has_context => short(&hash_of(&(element.content, identity))),
                Some(identity) => identity,
                None => short(&hash_of(&(pass.first_list, u64::from(key.number)))),
            };
            // It did not record whether an item had asked its context for its position.
            let fits = |item: &ItemRow| !has_context || Some(item.id as u32) == position;
            let items =
                self.writer.read(wait, |sql| stored(sql, &pass.sources, true, input, NO_PLACE))?;
            let item = items.into_iter().find(fits);
            found = item.map(|item| (Old::Row(item.id), item.value, has_context));
        }
        if let (None, Some(recipe), Some(content)) =
            (&found, pass.sources.format1_cache, element.content)
        {
            let position = position.filter(|_| has_context).map(|position| position as usize);
            let entry =
                self.writer.read(wait, |sql| format1::item(sql, &recipe, &content, position))?;
            let entry = entry.filter(|(entry, _)| entry.taken.is_none_or(|taker| taker == pass.id));
            found = entry
                .map(|(entry, pinned)| (Old::Cached(entry.key), entry.value, pinned.is_some()));
        }
        let Some((old, bytes, is_pinned)) = found else { return Ok(None) };
        let Ok(value) = self.decode(id, &bytes) else { return Ok(None) };
        findings.rows.push(self.new_item(pass, key, bytes, is_pinned));
        findings.old.push(old);
        Ok(Some(value))
    }
}
