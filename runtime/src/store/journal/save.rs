//! How items go into the journal.

use super::error::Result;
use super::item::{ItemEnd, ItemKey, Read};
use super::pass::Pass;
use super::recipe::{Flaw, Kept};
use super::session::Session;
use super::sql::items::{self, FailedItem};
use super::sql::results;
use super::sql::wait::Wait;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::sync::lock;
use crate::model::value::Value;
use crate::op::{Storing, Use};
use crate::store::values::{BadValue, Encoding};

impl Session {
    /// `None` if the item is not stored. Does not block.
    pub(super) fn encoded_item(&self, id: NodeIndex, value: &Value) -> Option<Vec<u8>> {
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
        page: Vec<(ItemKey, ItemEnd)>,
        wait: &Wait,
    ) -> Result<()> {
        let node = self.node(id);
        let is_pinned = node.plan.has_context && self.map.was_used(id, Use::Position);
        if let Some(pass) = lock(&node.pass).as_deref_mut() {
            let (mut succeeded, mut failed) = (Vec::with_capacity(page.len()), Vec::new());
            for (key, end) in page {
                match end {
                    ItemEnd::Succeeded(Some(value)) => {
                        succeeded.push(self.new_item(pass, &key, value, is_pinned))
                    }
                    // The node's whole result depends on its files all the same.
                    ItemEnd::Succeeded(None) if key.sight.is_some() => {
                        succeeded.push(self.new_item(pass, &key, Vec::new(), false));
                    }
                    ItemEnd::Succeeded(None) => {}
                    ItemEnd::Failed { attempts, failure, element } => {
                        failed.push(failed_item(&key, attempts, &failure, element));
                    }
                }
            }
            let stored = succeeded.iter().filter(|item| !item.value.is_empty()).count();
            pass.saved += stored;
            succeeded.sort_unstable_by_key(|item| item.number);
            pass.watch_shared(&self.files, false);
            self.save_news(pass);
            let (node, pass) = (node.row, pass.id);
            self.writer.queue(move |sql| {
                failed.iter().try_for_each(|item| items::add_failure(sql, pass, item))?;
                items::add(sql, pass, &succeeded)?;
                items::count_for(sql, node, stored)
            });
        }
        self.writer.flush(wait)
    }

    pub(super) fn save_news(&self, pass: &mut Pass) {
        for (pass, basis) in pass.take_news() {
            self.writer.queue(move |sql| results::update_pass(sql, pass, &basis));
        }
    }

    /// Takes a last look at the files that the items of a fan-out share.
    pub(super) fn end_pass(&self, id: NodeIndex) -> Option<Box<Pass>> {
        let mut pass = lock(&self.node(id).pass).take()?;
        pass.watch_shared(&self.files, true);
        self.save_news(&mut pass);
        Some(pass)
    }
}

/// The element is only for showing, so it may be lossy. One with `store = false` stays out.
fn failed_item(
    key: &ItemKey,
    attempts: u32,
    failure: &Failure,
    element: Option<Read>,
) -> FailedItem {
    let element = element
        .filter(|read| read.store != Storing::Never)
        .and_then(|read| Encoding::of(read.ty, Storing::Vouched).ok()?.encode(&*read.value).ok());
    let error = Failure::catch(|| format!("{failure:#}")).unwrap_or_else(|panic| panic.to_string());
    FailedItem { number: key.number, attempts, error, element }
}
