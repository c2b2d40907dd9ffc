//! Reading what a journal has of one node, from outside a run.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;

use rusqlite::Connection;

use super::basis::Code;
use super::error::{Cause, Result};
use super::item::UNPLACED;
use super::recipe::{Extent, Flaw, Hash, Kept};
use super::sql::file::Readable;
use super::sql::format1;
use super::sql::items::{self, FailureRow};
use super::sql::results::{self, Owners, ResultRow};
use super::sql::row::{CACHE, all};
use super::sql::runs::{self, NodeRow};
use crate::encoding::codec;
use crate::engine::Made;
use crate::exec::lists::gather;
use crate::model::failure::Failure;
use crate::model::portable::Portable;
use crate::model::text::{Name, Printable, counted, suggest};
use crate::model::value::Value;
use crate::op::OpDef;
use crate::store::values::Encoding;

/// So many failures are read at once.
const PAGE: usize = 256;

/// An item that has failed for good, as a journal knows it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournalFailure {
    /// Its index in its list, unless the run ended before that was known.
    pub position: Option<usize>,
    /// What it read of that list, as JSON. See [`FailedItem::element`](crate::FailedItem::element).
    pub element: Option<String>,
    /// How often it was tried.
    pub attempts: u32,
    /// Its last error, with the causes.
    pub error: String,
}

impl From<FailureRow> for JournalFailure {
    fn from(FailureRow { position, attempts, error, element, .. }: FailureRow) -> JournalFailure {
        JournalFailure {
            position,
            element: element.and_then(|bytes| codec::to_json(&bytes).ok()),
            attempts,
            error,
        }
    }
}

/// One node of one run.
pub(crate) struct StoredNode {
    file: Readable,
    name: String,
    row: NodeRow,
    result: Option<ResultRow>,
}

/// Where a node's values are.
enum Values {
    Whole(Vec<u8>),
    /// In the items of this pass.
    Pass(i64),
    /// From format 1's cache.
    Items(Vec<Vec<u8>>),
}

impl StoredNode {
    /// Without `run`, of the latest run that has such a node.
    pub(crate) fn open(path: &Path, run: Option<&str>, name: &str) -> Result<StoredNode> {
        let file = Readable::open(path)?;
        let (row, result) = file.ask(|sql| {
            let row = find(sql, run, name)?;
            Ok((row.clone(), result_of(sql, &row)?))
        })?;
        Ok(StoredNode { file, name: name.to_owned(), row, result })
    }

    fn lacks(&self, what: impl std::fmt::Display) -> Cause {
        Cause::NoValue(Printable(format_args!("`{}` {what}", Name(&self.name))).to_string())
    }

    fn values(&self) -> Result<Values> {
        let Some(result) = &self.result else {
            return self.row.pass.map(Values::Pass).ok_or_else(|| {
                self.lacks("has not succeeded in that run; `runs RUN_ID` shows its state")
            });
        };
        let bytes = || {
            Ok::<_, Cause>(self.file.ask(|sql| results::value(sql, result.id))?.unwrap_or_default())
        };
        match (&result.outcome.kept, result.pass) {
            (Kept::Value, _) => bytes().map(Values::Whole),
            (Kept::Cache, _) => {
                let keys = bytes()?;
                self.file.ask(|sql| of_format1(sql, &keys, self.row.items > 0))?.ok_or_else(|| self.lacks("has been pruned from the cache"))
            }
            (Kept::Items(_), Some(pass)) => Ok(Values::Pass(pass)),
            (Kept::Flawed(Flaw::ItemsFailed) | Kept::Unfinished, Some(pass)) if self.row.items > 0 => Ok(Values::Pass(pass)),
            (Kept::Flawed(flaw), _) => Err(self.lacks(format_args!("has no stored value, because {flaw}"))),
            _ => Err(self.lacks(
                "has no stored value: it is a source, a closure or a cleanup, has `store = false`, or its type cannot be \
                 stored; `check` says which",
            )),
        }
    }

    /// Visits the encoded output or, in order, each stored item with its position, from `from` on.
    fn visit(
        &self,
        from: usize,
        mut visit: impl FnMut(Option<usize>, &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let pass = match self.values()? {
            Values::Whole(bytes) => return visit(None, &bytes).map(drop),
            Values::Pass(pass) => pass,
            Values::Items(items) => {
                for (position, bytes) in items.iter().enumerate().skip(from) {
                    if visit(Some(position), bytes)?.is_break() {
                        break;
                    }
                }
                return Ok(());
            }
        };
        let mut next = u32::try_from(from).ok();
        while let Some(from) = next.filter(|&from| from < UNPLACED) {
            let page = self.file.ask(|sql| items::page(sql, pass, from))?;
            next = page.last().and_then(|(last, _)| last.checked_add(1));
            for (number, item) in
                page.iter().filter(|(number, item)| *number < UNPLACED && !item.value.is_empty())
            {
                if visit(Some(*number as usize), &item.value)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn json(&self, bytes: &[u8]) -> Result<String> {
        codec::to_json(bytes).map_err(|error| self.lacks(format_args!("cannot be read: {error}")))
    }

    /// Visits the output, or each stored item, as JSON.
    pub(crate) fn lines(&self, mut visit: impl FnMut(String) -> ControlFlow<()>) -> Result<()> {
        self.visit(0, |_, bytes| Ok(visit(self.json(bytes)?)))
    }

    pub(crate) fn item(&self, wanted: usize) -> Result<String> {
        let mut found = None;
        self.visit(wanted, |position, bytes| {
            position.ok_or_else(|| {
                self.lacks("does not fan out, so it has no items; leave `--item` out")
            })?;
            found = (position == Some(wanted)).then(|| self.json(bytes));
            Ok(ControlFlow::Break(()))
        })?;
        found.unwrap_or_else(|| Err(self.why_no_item(wanted)?))
    }

    fn why_no_item(&self, wanted: usize) -> Result<Cause> {
        let mut error = None;
        self.failures(|failure| {
            error = (failure.position == Some(wanted)).then_some(failure.error);
            if error.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let stored = counted(self.row.items, "stored item");
        Ok(match error {
            Some(error) => self.lacks(format_args!("failed on item {wanted}: {error}")),
            None => self.lacks(format_args!("has no result for item {wanted}; it has {stored}, counted from 0, and `--failed` lists those that failed")),
        })
    }

    /// Visits the items that failed when it last ran.
    pub(crate) fn failures(
        &self,
        mut visit: impl FnMut(JournalFailure) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut next = self.row.pass.map(|pass| (pass, 0));
        while let Some((pass, from)) = next {
            let page = self.file.ask(|sql| items::failures(sql, pass, from, PAGE))?;
            next = page.last().and_then(|last| Some((pass, last.number.checked_add(1)?)));
            if page.into_iter().try_for_each(|row| visit(row.into())).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The output of a node that has succeeded, as `op` would give it.
    pub(super) fn output(&self, op: &OpDef) -> Result<Value> {
        let result =
            self.result.as_ref().ok_or_else(|| self.lacks("has not succeeded in that run"))?;
        let unreadable = |cause: &dyn std::fmt::Display| {
            self.lacks(format_args!("cannot be read as `{}`: {cause}", op.output.ty))
        };
        let encoding =
            Encoding::of(op.fan.map_or(op.output, |fan| fan.item_type), op.options.policy.store);
        let encoding = encoding.map_err(|lack| unreadable(&format_args!("that type {lack}")))?;
        let mut values = BTreeMap::new();
        self.visit(0, |position, bytes| {
            values.insert(position, encoding.decode(bytes).map_err(|error| unreadable(&error))?);
            Ok(ControlFlow::Continue(()))
        })?;
        let Some(fan) = op.fan else {
            return values.remove(&None).ok_or_else(|| unreadable(&"it fanned out then"));
        };
        let mut errors = BTreeMap::new();
        self.failures(|failure| {
            errors.insert(failure.position, failure.error);
            ControlFlow::Continue(())
        })?;
        let length = result
            .pass
            .map(|pass| self.file.ask(|sql| results::length(sql, pass)))
            .transpose()?
            .flatten();
        let stored = values.last_key_value().and_then(|(last, _)| *last).map_or(0, |last| last + 1);
        if values.contains_key(&None)
            || !op.link.gives_items()
                && length.is_some_and(|length| length as usize != values.len())
        {
            return Err(unreadable(&"its items are not those of such a list"));
        }
        let outcomes = (0..length.map_or(stored, |length| length as usize)).map(|position| {
            let made = values.remove(&Some(position)).map(|value| match fan.flatten {
                Some(flatten) => Made::Many(flatten(value).into()),
                None => Made::One(value),
            });
            let mut error = || {
                errors
                    .remove(&Some(position))
                    .unwrap_or_else(|| "what it is made from has failed".to_owned())
            };
            (position, made.ok_or_else(|| Portable(Failure::new(error()))))
        });
        let list = gather(
            fan.output,
            op.link.gives_items(),
            op.link.flatten,
            Vec::from_iter(outcomes).into(),
        );
        list.map(|(list, _)| list).map_err(|error| unreadable(&error))
    }
}

fn find(sql: &Connection, run: Option<&str>, name: &str) -> Result<NodeRow> {
    let candidates = match run {
        Some(id) => vec![runs::find(sql, id)?],
        None => all(sql, "SELECT id FROM runs WHERE root IS NULL ORDER BY id DESC", [], |row| {
            row.get(0)
        })?,
    };
    if let Some(found) = candidates.iter().find_map(|&run| runs::node(sql, run, name).transpose()) {
        return found;
    }
    let known: Vec<String> = all(
        sql,
        "SELECT name FROM nodes WHERE run = ? ORDER BY id",
        [candidates.first()],
        |row| row.get(0),
    )?;
    let hint = match known.is_empty() {
        true => "; it has no runs at all".to_owned(),
        false => suggest(name, known.iter().map(String::as_str)).to_string(),
    };
    Err(Cause::NoNode(Printable(format_args!("`{}`{hint}", Name(name))).to_string()))
}

/// While a node runs again with nothing changed, its earlier result goes on standing.
fn result_of(sql: &Connection, node: &NodeRow) -> Result<Option<ResultRow>> {
    match (node.result, &node.recipe) {
        (Some(result), _) => results::by_id(sql, result),
        (None, None) => Ok(None),
        (None, Some(recipe)) => {
            let rows = results::results(
                sql,
                Owners { node: node.id, other: CACHE, latest: None },
                recipe.key(Extent::Node),
            )?;
            let stands = |row: &ResultRow| matches!(&row.basis.code, Code::Reach(all) if recipe.reach.is_some_and(|own| all.contains(&own)));
            Ok(rows.into_iter().find(|row| row.outcome.kept.has_value() && stands(row)))
        }
    }
}

fn of_format1(sql: &Connection, keys: &[u8], fans_out: bool) -> Result<Option<Values>> {
    let &[key, items_key]: &[Hash] = keys.as_chunks().0 else { return Ok(None) };
    let Some(entry) = format1::entry(sql, key)? else { return Ok(None) };
    if !fans_out {
        return Ok(Some(Values::Whole(entry.value)));
    }
    let items = format1::items(sql, &items_key, 0, entry.value.as_chunks().0)?;
    Ok(items.map(|items| Values::Items(items.into_iter().map(|item| item.value).collect())))
}
