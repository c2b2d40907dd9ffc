//! A failure that can cross the wire: it keeps its kind and its words, and loses its type.

use std::error::Error;

use serde::{Deserialize, Serialize};

use crate::model::failure::{Failure, FailureKind, causes};

/// Longer messages are cut, so that one error cannot fill a message.
const MAX_TEXT: usize = 4_000;
const MAX_CAUSES: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Portable {
    /// The failure's message, then those of its causes.
    Plain(FailureKind, Vec<String>),
    /// Each distinct failure, with the items that had it.
    Items {
        total: usize,
        failed: Vec<(Portable, Vec<usize>)>,
    },
    Upstream {
        node: String,
        root: Box<Portable>,
    },
}

/// One link of a chain of causes that has come from another process.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Remote {
    message: String,
    #[source]
    cause: Option<Box<dyn Error + Send + Sync>>,
}

impl Portable {
    pub(super) fn text(kind: FailureKind, message: impl ToString) -> Self {
        Self::Plain(kind, vec![clipped(message.to_string())])
    }

    /// An error of the driver's own.
    pub(super) fn error(message: impl ToString) -> Self {
        Self::text(FailureKind::Error, message)
    }

    pub(super) fn kind(&self) -> FailureKind {
        match self {
            Self::Plain(kind, _) => *kind,
            _ => Failure::from(self).kind(),
        }
    }

    /// What stands in for it where there is no room for its words.
    pub(super) fn without_words(&self) -> Self {
        Self::text(self.kind(), "failed; there were too many messages to keep this one")
    }

    /// About how much of a message it takes.
    pub(super) fn weight(&self) -> usize {
        30 + match self {
            Self::Plain(_, messages) => messages.iter().map(String::len).sum(),
            Self::Items { failed, .. } => {
                failed.iter().map(|(failure, items)| failure.weight() + 8 * items.len()).sum()
            }
            Self::Upstream { node, root } => node.len() + root.weight(),
        }
    }
}

fn clipped(mut message: String) -> String {
    if message.len() > MAX_TEXT {
        message.truncate(message.floor_char_boundary(MAX_TEXT));
        message.push_str(" (cut short)");
    }
    message
}

impl From<&Failure> for Portable {
    fn from(failure: &Failure) -> Self {
        let messages = causes(failure).take(MAX_CAUSES).map(|cause| clipped(cause.to_string()));
        Self::Plain(failure.kind(), messages.collect())
    }
}

impl From<&Portable> for Failure {
    fn from(portable: &Portable) -> Self {
        match portable {
            Portable::Plain(FailureKind::Error, messages) => {
                let link = |cause, message: &String| {
                    Some(Remote { message: message.clone(), cause }.into())
                };
                Failure::new(
                    messages.iter().rev().fold(None, link).unwrap_or_else(|| "failed".into()),
                )
            }
            Portable::Plain(kind, messages) => Failure::with_kind(*kind, messages.join(": ")),
            Portable::Items { total, failed } => {
                let mut all = Vec::new();
                for (failure, items) in failed {
                    let failure = Failure::from(failure);
                    all.extend(items.iter().map(|&item| (item, failure.clone())));
                }
                all.sort_by_key(|&(item, _)| item);
                Failure::of_items(*total, all)
            }
            Portable::Upstream { node, root } => Failure::from(&**root).blocking(node),
        }
    }
}
