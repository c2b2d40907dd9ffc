//! A failure that can leave the process: it keeps its kind and its words, and loses its type.

use std::error::Error;

use serde::{Deserialize, Serialize};

use super::failure::{Detail, Failure, FailureKind, causes};

/// Longer messages are cut, so that one error cannot fill a message.
const MAX_TEXT: usize = 4_000;
const MAX_CAUSES: usize = 8;
/// How much of distinct messages is kept of a fan-out's failed items.
const MAX_ITEM_TEXT: usize = 64_000;

/// A [`Failure`] with serde. That type has none, or outputs that hold one would be stored and come
/// back as another.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "Words", from = "Words")]
pub(crate) struct Portable(pub(crate) Failure);

#[derive(PartialEq, Serialize, Deserialize)]
enum Words {
    /// The failure's message, then those of its causes.
    Plain(FailureKind, Vec<String>),
    /// Each distinct failure, with the items that had it.
    Items {
        total: usize,
        count: usize,
        failed: Vec<(Words, Vec<usize>)>,
    },
    Upstream {
        node: String,
        root: Box<Words>,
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

#[cfg(feature = "temporal")]
impl Portable {
    /// Takes the words of a failure now, which runs the user's code, so that nothing later has to.
    pub(crate) fn of(failure: &Failure) -> Portable {
        Words::of(failure).into()
    }

    /// An error of the library's own.
    pub(crate) fn error(message: impl ToString) -> Portable {
        Portable(Failure::new(message.to_string()))
    }

    /// What stands in for it where there is no room for its words.
    pub(crate) fn without_words(&self) -> Portable {
        Words::none(self.0.kind()).into()
    }

    /// About how much of a message it takes.
    pub(crate) fn weight(&self) -> usize {
        Words::of(&self.0).weight()
    }
}

impl Words {
    fn of(failure: &Failure) -> Words {
        match failure.detail() {
            Detail::Upstream { node, root } => {
                Words::Upstream { node: node.clone(), root: Box::new(Words::of(root)) }
            }
            Detail::Items { total, count, failed } => {
                Words::Items { total: *total, count: *count, failed: grouped(failed) }
            }
            _ => {
                let messages = causes(failure).take(MAX_CAUSES).map(|it| clipped(it.to_string()));
                Words::Plain(failure.kind(), messages.collect())
            }
        }
    }

    fn none(kind: FailureKind) -> Words {
        Words::Plain(kind, vec!["failed; there were too many messages to keep this one".to_owned()])
    }

    fn weight(&self) -> usize {
        30 + match self {
            Words::Plain(_, messages) => messages.iter().map(String::len).sum(),
            Words::Items { failed, .. } => {
                failed.iter().map(|(words, items)| words.weight() + 8 * items.len()).sum()
            }
            Words::Upstream { node, root } => node.len() + root.weight(),
        }
    }

    fn failure(&self) -> Failure {
        match self {
            Words::Plain(FailureKind::Error, messages) => {
                let link = |cause, message: &String| {
                    Some(Remote { message: message.clone(), cause }.into())
                };
                let chain = messages.iter().rev().fold(None, link);
                Failure::new(chain.unwrap_or_else(|| "failed".into()))
            }
            Words::Plain(kind, messages) => Failure::with_kind(*kind, messages.join(": ")),
            Words::Items { total, count, failed } => {
                let mut all = Vec::new();
                for (words, items) in failed {
                    let failure = words.failure();
                    all.extend(items.iter().map(|&item| (item, failure.clone())));
                }
                all.sort_by_key(|&(item, _)| item);
                Failure::of_items(*total, *count, all)
            }
            Words::Upstream { node, root } => root.failure().blocking(node),
        }
    }
}

fn grouped(failed: &[(usize, Failure)]) -> Vec<(Words, Vec<usize>)> {
    let (mut groups, mut weight) = (Vec::<(Words, Vec<usize>)>::new(), 0);
    for (item, failure) in failed {
        let mut words = Words::of(failure);
        if weight > MAX_ITEM_TEXT && groups.iter().all(|(known, _)| *known != words) {
            words = Words::none(failure.kind());
        }
        match groups.iter_mut().find(|(known, _)| *known == words) {
            Some((_, items)) => items.push(*item),
            None => {
                weight += words.weight();
                groups.push((words, vec![*item]));
            }
        }
    }
    groups
}

fn clipped(mut message: String) -> String {
    const MARK: &str = " (cut short)";
    if message.len() > MAX_TEXT + MARK.len() {
        message.truncate(message.floor_char_boundary(MAX_TEXT));
        message.push_str(MARK);
    }
    message
}

impl From<Portable> for Words {
    fn from(portable: Portable) -> Words {
        Words::of(&portable.0)
    }
}

impl From<Words> for Portable {
    fn from(words: Words) -> Portable {
        Portable(words.failure())
    }
}
