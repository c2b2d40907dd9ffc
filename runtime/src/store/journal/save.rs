//! How items go into the journal.

use std::cell::LazyCell;
use std::sync::Arc;

use super::basis::{Basis, Seen};
use super::equals::Equals;
use super::error::Result;
use super::item::{ItemKey, UNPLACED};
use super::node_plan::Output;
use super::pass::Pass;
use super::recipe::{Flaw, Hash, Kept, bytes_of};
use super::session::Session;
use super::sql::items::{self, FailureRow, NewItem, Placing};
use super::sql::wait::Wait;
use super::sql::{results, runs};
use crate::engine::ItemRecord;
use crate::model::failure::{Failure, drop_quietly};
use crate::model::name::NodeIndex;
use crate::model::sync::lock;
use crate::model::value::Value;
use crate::op::Use;
use crate::store::elements::Lists;
use crate::store::values::BadValue;

impl Session {
    /// Leaves with its key what is to be saved of an item that has just succeeded.
    pub(super) fn item_end(&self, id: NodeIndex, key: &ItemKey, result: &Value) {
        let node = self.node(id);
        if let Some(details) = key.details.as_ref().filter(|_| node.plan.streams())
            && let Some(sight) = &details.sight
        {
            let written = Arc::clone(&node.progress().written);
            *lock(&details.files) = Some(sight.glance(&self.files, &written));
        }
        let is_unknown = key.children().is_some_and(|work| work.is_unknown);
        if is_unknown {
            node.progress().unstored_item = Some(Kept::Flawed(Flaw::RanChild));
        }
        let value = (!is_unknown).then(|| self.encoded_item(id, result)).flatten();
        *lock(&key.value) = value;
    }

    /// `None` if the item is not stored.
    fn encoded_item(&self, id: NodeIndex, value: &Value) -> Option<Vec<u8>> {
        let encoding = self.node(id).plan.storage.ok().filter(|_| self.hidden_use(id).is_none())?;
        let encoded = encoding.encode(&**value).map_err(|error| {
            let kept = match &error {
                BadValue::Mutable(name) => Kept::Mutable((*name).to_owned()),
                _ => Kept::Flawed(Flaw::ItemsUnencodable),
            };
            if self.node(id).progress().unstored_item.replace(kept).is_none() {
                tracing::warn!(node = self.plan.graph.name(id), %error, "an item is not stored");
            }
        });
        encoded.ok()
    }

    pub(super) fn save_page(
        &self,
        id: NodeIndex,
        page: Vec<ItemRecord<Value>>,
        wait: &Wait,
    ) -> Result<()> {
        let node = self.node(id);
        let is_pinned = node.plan.has_context && self.map.was_used(id, Use::Position);
        let mut pass = lock(&node.pass);
        let (mut rows, mut turns, mut failed) =
            (Vec::with_capacity(page.len()), Vec::new(), Vec::new());
        let (mut placed, lists) = (Vec::new(), LazyCell::new(|| Lists::of(&self.plan, id)));
        for record in page {
            match (record, pass.as_deref_mut()) {
                (ItemRecord::Failed { key, position, attempts, failure }, pass) => {
                    let key = key.map(ItemKey::of);
                    let shown = key.as_ref().and_then(|key| key.element.as_ref()).zip(pass);
                    let element =
                        shown.and_then(|(shown, pass)| shown.encoded(&lists, &pass.inputs));
                    failed.push(failure_row(key, position, attempts, failure.0, element))
                }
                (ItemRecord::Placed(key, position), Some(pass)) => {
                    let (key, position) = (
                        ItemKey::of(key),
                        u32::try_from(position).ok().filter(|&at| at < UNPLACED),
                    );
                    placed.extend(position.map(|position| Placing {
                        position,
                        number: key.number,
                        reused: key.details.as_ref().and_then(|details| details.reused),
                    }));
                    pass.placed += u32::from(position.is_some());
                }
                (ItemRecord::Succeeded(key), Some(pass)) => {
                    let key = ItemKey::of(key);
                    let value = lock(&key.value).take();
                    // Without a value, the node's whole result depends on the item's files all the same.
                    if value.is_some() || key.sight().is_some() || key.children().is_some() {
                        turns.push(key.turn);
                        rows.push(self.new_item(pass, &key, value.unwrap_or_default(), is_pinned));
                    }
                }
                (_, None) => {}
            }
        }
        if let Some(pass) = pass.as_deref_mut() {
            let stored = rows.iter().filter(|item| !item.value.is_empty()).count();
            pass.saved += stored;
            if let Equals::Placed(under_way) = &mut pass.equals {
                turns.sort_unstable();
                rows.extend(under_way.overtaken_by(&turns));
            }
            rows.sort_unstable_by_key(|item| item.number);
            pass.watch_shared(&self.files, false);
            self.save_news(id, pass);
            let (node, pass) = (node.row, pass.id);
            self.writer.queue(move |sql| {
                items::add(sql, pass, &rows)?;
                let new = rows.iter().filter(|item| !item.value.is_empty());
                let new = new.map(|item| (item.number, items::id_of(pass, item.number)));
                runs::compare_with_earlier_pass(sql, node, new)?;
                items::count_for(sql, node, stored)
            });
        }
        let placed = pass.as_ref().filter(|_| !placed.is_empty()).map(|pass| (pass.id, placed));
        drop(pass);
        self.save_failures(id, failed, wait)?;
        if let Some((pass, placed)) = placed {
            let node = node.row;
            self.writer.queue(move |sql| {
                let new = placed.iter().filter(|item| item.reused.is_none()).chain(placed.last());
                runs::compare_with_earlier_pass(sql, node, new.map(|item| item.link(pass)))?;
                items::place(sql, pass, placed)
            });
        }
        self.writer.flush(wait)
    }

    fn save_failures(&self, id: NodeIndex, failed: Vec<FailureRow>, wait: &Wait) -> Result<()> {
        let node = self.node(id);
        if failed.is_empty() {
            return Ok(());
        }
        node.progress().failed_items += failed.len();
        let mut pass = node.progress().latest.pass;
        if pass.is_none() && node.plan.output == Output::Source {
            let basis = Basis::new(node.plan.reach(), &Default::default(), Seen::default());
            let add = |sql: &_| results::add_pass(sql, node.row, node.row, Hash::default(), &basis);
            pass = Some(self.writer.transact(wait, add)?);
            node.progress().latest.pass = pass;
        }
        if let Some(pass) = pass {
            self.writer.queue(move |sql| {
                failed.iter().try_for_each(|item| items::add_failure(sql, pass, item))
            });
        }
        Ok(())
    }

    /// Unless the key has had a glance at them, it looks at the item's files as they are now.
    pub(super) fn new_item(
        &self,
        pass: &mut Pass,
        key: &ItemKey,
        value: Vec<u8>,
        is_pinned: bool,
    ) -> NewItem {
        let files = key.details.as_ref().and_then(|details| lock(&details.files).take());
        let mut seen = key.sight().map(|sight| match files {
            Some(files) => Seen::new(
                sight.uses,
                files.into_iter().map(|file| self.files.complete(file)).collect(),
            ),
            None => sight.look(&self.files, &pass.basis.written),
        });
        if let Some(children) = key.children() {
            seen.get_or_insert_default().add(children);
            pass.has_sights = true;
        }
        seen.iter().for_each(|seen| pass.watch_item(seen));
        NewItem {
            number: key.number,
            input: key.input,
            value,
            seen: seen.as_ref().map(bytes_of),
            // Without a position, no later item matches this.
            pinned: is_pinned.then_some(key.number),
            place: key.place,
        }
    }

    pub(super) fn save_news(&self, id: NodeIndex, pass: &mut Pass) {
        let news = pass.take_news();
        if !news.is_empty() {
            self.node(id).progress().written = Arc::new(pass.basis.written.clone());
        }
        for (pass, basis) in news {
            self.writer.queue(move |sql| results::update_pass(sql, pass, &basis));
        }
    }

    /// Takes a last look at the files that the items of a fan-out share.
    pub(super) fn end_pass(&self, id: NodeIndex) -> Option<Box<Pass>> {
        let mut pass = lock(&self.node(id).pass).take()?;
        pass.watch_shared(&self.files, true);
        self.save_news(id, &mut pass);
        Some(pass)
    }
}

fn failure_row(
    key: Option<Arc<ItemKey>>,
    position: Option<usize>,
    attempts: u32,
    failure: Failure,
    element: Option<Vec<u8>>,
) -> FailureRow {
    let error = Failure::catch(|| format!("{failure:#}")).unwrap_or_else(|panic| panic.to_string());
    drop_quietly(failure);
    let number = key.as_ref().map_or(position.unwrap_or_default() as u32, |key| key.number);
    FailureRow { number, position, attempts, error, element }
}
