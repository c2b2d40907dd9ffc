//! Getting stored outputs back.

use super::error::Result;
use super::recipe::{Hash, Kept, Order, Stamp};
use super::session::{Found, Session};
use super::sql::wait::Wait;
use super::sql::{format1, items, results};
use crate::exec::{assemble, made_of};
use crate::model::name::NodeIndex;
use crate::model::value::Value;
use crate::store::values::BadValue;

/// A value that cannot be had is no error of the journal's: its node runs again.
pub(super) type Loaded<T = Value> = std::result::Result<T, BadValue>;

/// A list and, under `flatten`, its shape.
type Shaped = (Value, Option<Vec<usize>>);

/// So many items of format 1's cache are read at once.
const PAGE: usize = 256;

impl Session {
    /// The output that a result stands for.
    pub(super) fn load(&self, id: NodeIndex, found: &mut Found, wait: &Wait) -> Result<Loaded> {
        let row = &mut found.row;
        let value = || self.writer.read(wait, |sql| results::value(sql, row.id));
        let loaded = match (&row.outcome.kept, row.pass) {
            (Kept::Value, _) => {
                value()?.ok_or(BadValue::Gone).and_then(|bytes| self.decode(id, &bytes))
            }
            (&Kept::Items(total), pass) => {
                let known = self.load_items(id, pass.unwrap_or_default(), total, wait)?;
                known.map(|(list, shape)| {
                    found.shape = shape;
                    list
                })
            }
            (Kept::Cache, _) => {
                self.load_format1(id, &value()?.unwrap_or_default(), row.outcome.stamp, wait)?
            }
            _ => Err(BadValue::Gone),
        };
        if let (Ok(output), Order::Unknown) = (&loaded, row.outcome.order) {
            row.outcome.order =
                Order::Known(self.inspect(id, output).content.and_then(|content| content.order));
            found.is_updated = true;
        }
        Ok(loaded)
    }

    fn load_items(
        &self,
        id: NodeIndex,
        pass: i64,
        total: usize,
        wait: &Wait,
    ) -> Result<Loaded<Shaped>> {
        let mut values = Vec::new();
        while values.len() < total {
            wait.check()?;
            let page = self.writer.read(wait, |sql| items::page(sql, pass, values.len() as u32))?;
            if page.is_empty() {
                return Ok(Err(BadValue::Gone));
            }
            for (number, item) in page.into_iter().take(total - values.len()) {
                match self.decode(id, &item.value) {
                    Ok(_) if number as usize != values.len() => return Ok(Err(BadValue::Gone)),
                    Ok(value) => values.push(value),
                    Err(error) => return Ok(Err(error)),
                }
            }
        }
        Ok(self.gather(id, values))
    }

    /// The output of that stamp in format 1's cache. A fan-out's entry lists its elements.
    pub(super) fn load_format1(
        &self,
        id: NodeIndex,
        keys: &[u8],
        stamp: Stamp,
        wait: &Wait,
    ) -> Result<Loaded> {
        let &[key, items_key]: &[Hash] = keys.as_chunks().0 else { return Ok(Err(BadValue::Gone)) };
        let entry = self.writer.read(wait, |sql| format1::entry(sql, key))?;
        // Another run may have put its own result under the same key.
        let Some(entry) = entry.filter(|entry| entry.stamp == stamp) else {
            return Ok(Err(BadValue::Gone));
        };
        self.writer.queue(move |sql| format1::note_use(sql, &[key]));
        if self.plan.graph.node(id).fan().is_none() {
            return Ok(self.decode(id, &entry.value));
        }
        let mut values = Vec::new();
        for elements in entry.value.as_chunks().0.chunks(PAGE) {
            let entries = self
                .writer
                .read(wait, |sql| format1::items(sql, &items_key, values.len(), elements))?;
            let Some(entries) = entries else { return Ok(Err(BadValue::Gone)) };
            for entry in &entries {
                match self.decode(id, &entry.value) {
                    Ok(value) => values.push(value),
                    Err(error) => return Ok(Err(error)),
                }
            }
            let keys = Vec::from_iter(entries.iter().map(|entry| entry.key));
            self.writer.queue(move |sql| format1::note_use(sql, &keys));
        }
        Ok(self.gather(id, values).map(|(list, _)| list))
    }

    /// Decodes an output or, for a fan-out, an item.
    pub(super) fn decode(&self, id: NodeIndex, bytes: &[u8]) -> Loaded {
        self.node(id).plan.storage.map_err(|_| BadValue::Gone)?.decode(bytes)
    }

    fn gather(&self, id: NodeIndex, items: Vec<Value>) -> Loaded<Shaped> {
        let def = self.plan.graph.node(id);
        let items = items
            .into_iter()
            .enumerate()
            .map(|(position, result)| (position, Ok(made_of(def, result))));
        assemble(def, Vec::from_iter(items).into())
            .ok()
            .and_then(|known| Some((known.value?, known.shape)))
            .ok_or(BadValue::Gone)
    }
}
