//! The tree itself.

use std::sync::Arc;

use super::error::Place;
use super::path::Step;
use super::scalar;

/// A value and its place. Cloning is cheap: lists and maps are shared.
#[derive(Debug, Clone)]
pub(crate) struct Tree {
    pub(super) place: Place,
    pub(super) content: Content,
    pub(super) source: Source,
}

#[derive(Debug, Clone)]
pub(super) enum Content {
    Scalar(Arc<str>, Style),
    List(Arc<[Tree]>),
    /// In the order written, with no key twice.
    Map(Arc<[Pair]>),
}

/// What is known about a scalar's type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// Written without quotes: the type that reads it decides whether `007` is text or a number.
    Plain,
    /// Quoted, or a string from code.
    Text,
    /// A `Duration` from code.
    Duration,
}

/// What a value was made from, where that matters later.
#[derive(Debug, Clone)]
pub(super) enum Source {
    Other,
    /// The whole value of a flag as it was typed, which is what a text field gets.
    Flag(Arc<str>),
    /// The value of a flag that is not YAML, for this reason. It can only be text.
    NotYaml(Arc<str>),
    /// This text, before its environment variables were expanded.
    Variables(Arc<str>),
    /// A struct, and the fields that `skip_serializing_if` left out.
    Struct(Arc<[&'static str]>),
    /// The name of an enum's variant.
    Variant,
}

/// A key of a map, which is always a scalar, and its value.
#[derive(Debug, Clone)]
pub(crate) struct Pair {
    pub(crate) key: Tree,
    pub(crate) value: Tree,
}

impl Pair {
    /// A pair whose key is from the same place as its value.
    pub(super) fn new(name: &str, value: Tree) -> Pair {
        Pair { key: Tree::scalar(value.place.clone(), name, Style::Plain), value }
    }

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

    fn new(place: Place, content: Content) -> Self {
        Self { place, content, source: Source::Other }
    }

    pub(super) fn map(place: Place, pairs: impl IntoIterator<Item = Pair>) -> Self {
        Self::new(place, Content::Map(pairs.into_iter().collect()))
    }

    pub(super) fn list(place: Place, items: impl IntoIterator<Item = Tree>) -> Self {
        Self::new(place, Content::List(items.into_iter().collect()))
    }

    pub(super) fn scalar(place: Place, text: &str, style: Style) -> Self {
        Self::new(place, Content::Scalar(text.into(), style))
    }

    pub(crate) fn place(&self) -> &Place {
        &self.place
    }

    /// The text of a scalar.
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    /// What a text field gets.
    pub(super) fn as_text(&self) -> Option<&str> {
        match &self.source {
            Source::Flag(typed) => Some(typed),
            Source::Variables(_) => self.text(),
            _ => self.text().filter(|_| !self.is_null()),
        }
    }

    pub(crate) fn items(&self) -> Option<&[Tree]> {
        match &self.content {
            Content::List(items) => Some(items),
            _ => None,
        }
    }

    pub(crate) fn entries(&self) -> Option<&[Pair]> {
        match &self.content {
            Content::Map(pairs) => Some(pairs),
            _ => None,
        }
    }

    /// Whether this is `null`, `~` or nothing at all.
    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar(text, Style::Plain) if scalar::is_null(text))
    }

    /// The items of a list or the values of a map, each with the step that leads to it.
    pub(super) fn children(&self) -> impl DoubleEndedIterator<Item = (Step, &Tree)> {
        let items = self.items().unwrap_or_default().iter().enumerate();
        let pairs = self.entries().unwrap_or_default().iter();
        (items.map(|(index, item)| (Step::Index(index), item)))
            .chain(pairs.map(|pair| (Step::key(pair.name()), &pair.value)))
    }

    /// This value and every one below it, parents first, in the order written.
    pub(super) fn descendants(&self) -> impl Iterator<Item = &Tree> {
        let mut stack = vec![self];
        std::iter::from_fn(move || {
            let tree = stack.pop()?;
            stack.extend(tree.items().unwrap_or_default().iter().rev());
            stack.extend(tree.entries().unwrap_or_default().iter().rev().map(|pair| &pair.value));
            Some(tree)
        })
    }

    pub(super) fn get(&self, path: &[Step]) -> Option<&Tree> {
        path.iter().try_fold(self, |tree, step| match step {
            Step::Index(index) => tree.items()?.get(*index),
            Step::Key(key) => {
                tree.entries()?.iter().find(|pair| pair.name() == key).map(|pair| &pair.value)
            }
        })
    }
}
