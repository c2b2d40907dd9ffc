//! Looking up the items of a fan-out, a page at a time.

use std::any::Any;
use std::collections::BTreeMap;

use super::basis::{Judging, Sight};
use super::error::Result;
use super::item::{ItemKey, LookedUp, Page, Supply, UNPLACED};
use super::notice;
use super::pass::Pass;
use super::reason::Reason;
use super::recipe::{Change, Hash, bytes_of, hash_of, short};
use super::session::Session;
use super::sql::format1;
use super::sql::items::{self, ItemRow, NewItem, pass_of};
use super::sql::wait::Wait;
use crate::model::edges::EdgeKind;
use crate::model::name::NodeIndex;
use crate::model::sync::lock;
use crate::model::text::counted;
use crate::model::value::Value;
use crate::op::{self, Storing, ValueType};
use crate::store::Lookup;
use crate::store::files::Folders;
use crate::store::values;

/// What an item reads, as far as it can be compared.
struct Element {
    /// Blind to what format 1 was blind to. Idempotency keys are made of it, so it must never change.
    content: Option<Hash>,
    /// Sees everything. `None` if a value has no encoding.
    exact: Option<u128>,
    sight: Sight,
    /// How many equal ones come before it.
    k: u32,
}

/// Where format 1 has an item.
enum Old {
    Row(i64),
    Entry(Hash),
}

/// What looking up a page has to write.
#[derive(Default)]
struct Findings {
    links: Vec<(u32, i64)>,
    taken_over: Vec<NewItem>,
    old: Vec<Old>,
    stale: usize,
    why: Option<Reason>,
}

impl Session {
    pub(super) fn look_up_page(&self, id: NodeIndex, page: &Page, wait: &Wait) -> Result<LookedUp> {
        let node = self.node(id);
        let mut pass = lock(&node.pass);
        let Some(pass) = pass.as_deref_mut() else {
            // A cleanup goes on without a journal that has failed.
            return Ok(LookedUp { items: vec![Default::default(); page.items.len()], why: None });
        };
        let mut elements = self.elements(id, page);
        self.count_equals(id, pass, page, &mut elements, wait)?;
        let mut findings = Findings::default();
        let mut answers = Vec::with_capacity(elements.len());
        for (item, mut element) in page.items.iter().zip(elements) {
            let key = self.key(id, pass, item, &mut element);
            let value = match pass.sources.is_empty() {
                true => None,
                false => self.find_item(id, pass, &key, &element, &mut findings, wait)?,
            };
            answers.push((key, value));
        }

        let Findings { links, taken_over, old, stale, why } = findings;
        let reused = links.len() + taken_over.len();
        (pass.looked_up, pass.reused) = (pass.looked_up + answers.len(), pass.reused + reused);
        if let Some(why) = why.as_ref().filter(|_| !std::mem::replace(&mut pass.has_told, true)) {
            notice::redoing(
                self.plan.graph.name(id),
                format_args!("at least {}", counted(stale, "stored item")),
                why,
            );
        }
        self.save_news(pass);
        if reused > 0 {
            let (node, pass) = (node.row, pass.id);
            self.writer.queue(move |sql| {
                items::link(sql, pass, &links)?;
                items::add(sql, pass, &taken_over)?;
                old.iter().try_for_each(|old| match old {
                    Old::Row(item) => items::remove(sql, *item),
                    Old::Entry(key) => format1::take(sql, key, pass),
                })?;
                items::count_for(sql, node, reused)
            });
        }
        Ok(LookedUp { items: answers, why: why.map(Into::into) })
    }

    fn elements(&self, id: NodeIndex, page: &Page) -> Vec<Element> {
        let (plan, graph) = (&self.node(id).plan, &self.plan.graph);
        let edges = self.read_edges(id).enumerate().filter(|(_, edge)| edge.kind.is_per_item());
        let lists = edges.zip(graph.node(id).lists()).map(|((slot, edge), list)| {
            let maker = graph.node(edge.node);
            let (lossy, paths) =
                maker.op().map_or((&[][..], &[][..]), |op| (op.output.lossy, op.output.paths));
            (slot, (list, ValueType { lossy, paths, ..list.element_type }, maker.options().store))
        });
        let lists = BTreeMap::from_iter(lists);
        let mut uses =
            plan.uses.filter(|uses| uses.per_item).map(|uses| (uses, self.call(id, &page.inputs)));
        let element = |item: &Lookup| {
            let sight = uses.as_mut().map(|(uses, call)| {
                call.elements.clone_from(&item.elements);
                self.evaluate(id, *uses, call)
            });
            let reads = item.elements.iter().filter_map(|(slot, element)| {
                let (list, ty, store) = lists[slot];
                let value = match element {
                    op::Element::At(position) => {
                        (list.element)(page.inputs[*slot].as_ref().ok()?, *position)?.ok()?
                    }
                    op::Element::Own(value) => &**value,
                };
                Some((ty, store, value as &dyn Any))
            });
            Element::of(reads, sight.unwrap_or_default())
        };
        page.items.iter().map(element).collect()
    }

    /// A whole list is in memory anyway. What a stream has seen is kept on disk, and is safe before
    /// any of the items starts, so that a resume gives each the same idempotency key.
    fn count_equals(
        &self,
        id: NodeIndex,
        pass: &mut Pass,
        page: &Page,
        elements: &mut [Element],
        wait: &Wait,
    ) -> Result<()> {
        if pass.supply == Supply::Whole {
            for element in elements {
                let Some(content) = &element.content else { continue };
                element.k = *pass.equals.entry(short(content)).and_modify(|k| *k += 1).or_default();
            }
            return Ok(());
        }
        let node = self.node(id);
        if node.plan.storage.is_err() && !node.plan.has_context {
            return Ok(());
        }
        self.writer.transact(wait, |sql| {
            for (item, element) in page.items.iter().zip(&mut *elements) {
                let Some(content) = &element.content else { continue };
                element.k = items::claim_k(sql, node.row, pass.id, short(content), item.lineage)?;
            }
            Ok(())
        })
    }

    fn key(&self, id: NodeIndex, pass: &mut Pass, item: &Lookup, element: &mut Element) -> ItemKey {
        let position =
            item.position.and_then(|at| u32::try_from(at).ok()).filter(|&at| at < UNPLACED);
        let number = position.unwrap_or_else(|| {
            pass.unplaced += 1;
            UNPLACED | (pass.unplaced - 1)
        });
        let place = item.position.map_or(item.lineage, |position| position as u128);
        let identity = match (element.identity(), pass.retaking) {
            (identity, Some(retaking)) => Some(identity.unwrap_or(place) ^ retaking),
            (identity, None) => identity.or(item.position.is_none().then_some(place)),
        };
        let input = match element.exact {
            Some(exact) => exact.wrapping_add(element.k.into()),
            // An element that has no encoding is known by its place in this very list.
            None => short(&hash_of(&(pass.list.print, place))),
        };
        let sight =
            (!element.sight.is_empty()).then(|| Box::new(std::mem::take(&mut element.sight)));
        ItemKey {
            number,
            input,
            identity: identity.filter(|_| self.node(id).plan.has_context),
            sight,
        }
    }

    fn find_item(
        &self,
        id: NodeIndex,
        pass: &mut Pass,
        key: &ItemKey,
        element: &Element,
        findings: &mut Findings,
        wait: &Wait,
    ) -> Result<Option<Value>> {
        let mut candidates = self.stored(pass, false, key.input, wait)?;
        candidates.retain(|item| item.pinned.is_none_or(|pinned| Some(pinned) == key.position()));
        if candidates.is_empty() {
            return self.take_over(id, pass, key, element, findings, wait);
        }
        let (uses, mut why) = (key.sight.as_ref().and_then(|sight| sight.uses), None);
        let lenient = Some(self.node(id).judging).filter(|&judging| judging == Judging::Leniently);
        for judging in [Judging::Strictly].into_iter().chain(lenient) {
            for mut item in candidates.iter().cloned() {
                let written = &pass.sources.passes[&pass_of(item.id)].written;
                let verdict =
                    match item.seen.iter().flatten().next().and_then(|seen| seen.0) == uses {
                        true => self.judge_item_files(&mut item, written, judging),
                        false => Err(Change::Uses),
                    };
                let value = verdict.map_err(Reason::Change);
                match value.and_then(|()| self.decode(id, &item.value).map_err(Reason::Unusable)) {
                    Ok(value) => {
                        if let Some(Ok(seen)) = &item.seen {
                            pass.basis.written.extend(written.iter().cloned());
                            pass.watch_item(seen);
                        }
                        findings.links.push((key.number, item.id));
                        return Ok(Some(value));
                    }
                    Err(reason) => _ = why.get_or_insert(reason),
                }
            }
        }
        findings.stale += 1;
        findings.why = findings.why.take().or(why);
        Ok(None)
    }

    /// The items of the earlier passes, of one format, that read `input`.
    fn stored(
        &self,
        pass: &Pass,
        is_format1: bool,
        input: u128,
        wait: &Wait,
    ) -> Result<Vec<ItemRow>> {
        let (sources, mut found) = (&pass.sources, Vec::new());
        for &family in if is_format1 { &sources.format1_families } else { &sources.families } {
            found.extend(self.writer.read(wait, |sql| items::by_input(sql, family, input))?);
        }
        found.retain(|item| {
            sources
                .passes
                .get(&pass_of(item.id))
                .is_some_and(|basis| basis.is_format1() == is_format1)
        });
        Ok(found)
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
                None => short(&hash_of(&(pass.list.print, u64::from(key.number)))),
            };
            // It did not record whether an item had asked its context for its position.
            let fits = |item: &ItemRow| !has_context || Some(item.id as u32) == position;
            let item = self.stored(pass, true, input, wait)?.into_iter().find(fits);
            found = item.map(|item| (Old::Row(item.id), item.value, has_context));
        }
        if let (None, Some(recipe), Some(content)) =
            (&found, pass.sources.format1_cache, element.content)
        {
            let position = position.filter(|_| has_context).map(|position| position as usize);
            let entry =
                self.writer.read(wait, |sql| format1::item(sql, &recipe, &content, position))?;
            let entry = entry.filter(|(entry, _)| entry.taken.is_none_or(|taker| taker == pass.id));
            found =
                entry.map(|(entry, pinned)| (Old::Entry(entry.key), entry.value, pinned.is_some()));
        }
        let Some((old, bytes, is_pinned)) = found else { return Ok(None) };
        let Ok(value) = self.decode(id, &bytes) else { return Ok(None) };
        findings.taken_over.push(self.new_item(pass, key, bytes, is_pinned));
        findings.old.push(old);
        Ok(Some(value))
    }

    /// Looks at the item's files, as they are now.
    pub(super) fn new_item(
        &self,
        pass: &mut Pass,
        key: &ItemKey,
        value: Vec<u8>,
        is_pinned: bool,
    ) -> NewItem {
        let seen = key.sight.as_ref().map(|sight| sight.look(&self.files, &pass.basis.written));
        seen.iter().for_each(|seen| pass.watch_item(seen));
        // Without a position, no later item matches this.
        let pinned = is_pinned.then_some(key.number);
        NewItem {
            number: key.number,
            input: key.input,
            value,
            seen: seen.as_ref().map(bytes_of),
            pinned,
        }
    }
}

impl Element {
    fn of<'a>(
        reads: impl Iterator<Item = (ValueType, Storing, &'a dyn Any)>,
        mut sight: Sight,
    ) -> Element {
        let parts = reads.map(|(ty, store, value)| {
            let mut inspected = values::inspect(ty, store, value, true);
            sight.paths.extend(inspected.paths.drain(..).map(|path| (path, Folders::Listed)));
            let exact = inspected.comparable().map(|content| content.order.unwrap_or(content.hash));
            (inspected.content.map(|content| content.hash), exact)
        });
        let join = |a: Option<Hash>, b: Option<Hash>| Some(hash_of(&(a?, b?)));
        let (content, exact) =
            parts.reduce(|a, b| (join(a.0, b.0), join(a.1, b.1))).unwrap_or_default();
        Element { content, exact: exact.as_ref().map(short), sight: sight.tidy(), k: 0 }
    }

    /// What tells it from the others wherever it stands in a list.
    fn identity(&self) -> Option<u128> {
        Some(short(self.content.as_ref()?).wrapping_add(self.k.into()))
    }
}
