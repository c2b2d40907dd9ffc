//! YAML-shaped values that remember where each part was written.
//!
//! Params from a file, from code and from `--set` all become a [`Tree`], so they can be merged and
//! printed alike, and read into the op's own type with errors that name a place.

mod de;
mod de_error;
mod diagnose;
mod display;
mod error;
mod file;
mod parse;
mod scalar;
mod ser;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use self::diagnose::from_tree;
pub(crate) use self::error::{Place, TreeError};
pub(crate) use self::ser::to_tree;

/// A value and its place. Cloning is cheap: lists and maps are shared.
#[derive(Debug, Clone)]
pub(crate) struct Tree {
    place: Place,
    value: Value,
}

#[derive(Debug, Clone)]
enum Value {
    Scalar(Arc<str>, Style),
    List(Arc<[Tree]>),
    /// In the order written, with no key twice.
    Map(Arc<[Entry]>),
}

/// What is known about a scalar's type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Style {
    /// Written without quotes: the type that reads it decides whether `007` is text or a number.
    Plain,
    /// Quoted, or a string from code.
    Text,
    /// A `Duration` from code.
    Duration,
}

/// A key of a map, which is always a scalar, and its value.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) key: Tree,
    pub(crate) value: Tree,
}

impl Entry {
    /// The text of the key.
    pub(crate) fn name(&self) -> &str {
        self.key.text().unwrap_or_default()
    }
}

impl Tree {
    /// `{}`, from code.
    pub(crate) fn empty_map() -> Self {
        Self::map(Place::Code, [])
    }

    pub(crate) fn map(place: Place, entries: impl IntoIterator<Item = Entry>) -> Self {
        Self { place, value: Value::Map(entries.into_iter().collect()) }
    }

    fn list(place: Place, items: impl IntoIterator<Item = Tree>) -> Self {
        Self { place, value: Value::List(items.into_iter().collect()) }
    }

    fn scalar(place: Place, text: &str, style: Style) -> Self {
        Self { place, value: Value::Scalar(text.into(), style) }
    }

    /// Lays `over` on top: maps merge key by key, and anything else replaces what was there.
    pub(crate) fn merge(&mut self, over: Tree) {
        let (Value::Map(base), Value::Map(changes)) = (&mut self.value, &over.value) else {
            *self = over;
            return;
        };
        let mut entries = base.to_vec();
        for change in changes.iter().cloned() {
            match entries.iter_mut().find(|entry| entry.name() == change.name()) {
                Some(entry) => entry.value.merge(change.value),
                None => entries.push(change),
            }
        }
        *base = entries.into();
    }

    pub(crate) fn place(&self) -> &Place {
        &self.place
    }

    /// The text of a scalar, as written.
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn items(&self) -> Option<&[Tree]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    pub(crate) fn entries(&self) -> Option<&[Entry]> {
        match &self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// Whether this is `null`, `~` or nothing at all.
    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar(text, Style::Plain) if scalar::is_null(text))
    }

    /// The items of a list or the values of a map.
    fn children(&self) -> impl Iterator<Item = &Tree> {
        let values = self.entries().unwrap_or_default().iter().map(|entry| &entry.value);
        self.items().unwrap_or_default().iter().chain(values)
    }
}
