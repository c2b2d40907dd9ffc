//! The way from the top of a tree to one of its values.

use std::fmt::{self, Display};
use std::ops::Deref;

use crate::model::text::Name;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
}

impl Step {
    pub(super) fn key(name: &str) -> Step {
        Step::Key(name.to_owned())
    }
}

/// It is shown as `servers[0].port`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct KeyPath(pub(super) Vec<Step>);

impl KeyPath {
    pub(super) fn join(&self, step: Step) -> KeyPath {
        KeyPath(self.iter().cloned().chain([step]).collect())
    }

    /// The path of the list or map that holds the value.
    pub(super) fn parent(&self) -> &[Step] {
        &self[..self.len().saturating_sub(1)]
    }

    pub(super) fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.iter().filter_map(|step| match step {
            Step::Key(key) => Some(key.as_str()),
            Step::Index(_) => None,
        })
    }
}

impl Deref for KeyPath {
    type Target = [Step];

    fn deref(&self) -> &[Step] {
        &self.0
    }
}

impl Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().enumerate().try_for_each(|(depth, step)| match step {
            Step::Key(key) => write!(f, "{}{}", if depth == 0 { "" } else { "." }, Name(key)),
            Step::Index(index) => write!(f, "[{index}]"),
        })
    }
}
