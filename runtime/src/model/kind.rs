//! Reading the name of a state or of a message kind.

use std::str::FromStr;

use serde::de::{Deserialize, Deserializer, Error};

use crate::model::text::{Printable, suggest};

/// A text that names no state, or no kind of message.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("unknown {noun} `{}`{hint}", Printable(name))]
pub struct UnknownKind {
    noun: &'static str,
    name: String,
    hint: String,
}

impl UnknownKind {
    /// Names come from files and sockets, and end up in logs.
    const SHOWN_CHARS: usize = 100;

    pub(crate) fn new<'a>(
        noun: &'static str,
        name: &str,
        known: impl IntoIterator<Item = &'a str, IntoIter: Clone>,
    ) -> Self {
        let name: String = name.chars().take(Self::SHOWN_CHARS).collect();
        Self { noun, hint: suggest(&name, known), name }
    }

    /// The text, cut to 100 characters.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// Seals the traits that only the macros implement.
pub trait Generated {}

/// `Deserialize` of a generated kind enum.
pub fn deserialize_kind<'de, K: FromStr<Err = UnknownKind>, D: Deserializer<'de>>(
    from: D,
) -> Result<K, D::Error> {
    String::deserialize(from)?.parse().map_err(Error::custom)
}

/// `FromStr` of a generated kind enum.
pub fn parse_kind<K: Copy + AsRef<str>>(
    noun: &'static str,
    all: &[K],
    text: &str,
) -> Result<K, UnknownKind> {
    let found = all.iter().find(|kind| kind.as_ref() == text);
    found.copied().ok_or_else(|| UnknownKind::new(noun, text, all.iter().map(K::as_ref)))
}
