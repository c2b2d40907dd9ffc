//! What stands for a value in a run's state and in its messages.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An encoded value, or its place in the store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Blob {
    #[serde(rename = "b", serialize_with = "to_base64", deserialize_with = "from_base64")]
    Inline(Arc<[u8]>),
    /// The name and the length of its object.
    #[serde(rename = "stored")]
    Stored(String, u64),
    #[serde(rename = "packed")]
    Packed(Part),
}

/// A pack, and the offset and the length of a value in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Part(pub(super) u64, pub(super) u32, pub(super) u32);

impl Blob {
    /// About how much of a message it takes.
    pub(super) fn weight(&self) -> usize {
        16 + match self {
            Self::Inline(bytes) => bytes.len().div_ceil(3) * 4,
            Self::Stored(name, _) => name.len() + 12,
            Self::Packed(_) => 34,
        }
    }

    /// The bytes of the value itself.
    pub(super) fn length(&self) -> u64 {
        match self {
            Self::Inline(bytes) => bytes.len() as u64,
            Self::Stored(_, length) => *length,
            Self::Packed(Part(_, _, length)) => u64::from(*length),
        }
    }

    pub(super) fn stored(&self) -> Option<&String> {
        if let Self::Stored(name, _) = self { Some(name) } else { None }
    }

    pub(super) fn part(&self) -> Option<Part> {
        if let Self::Packed(part) = self { Some(*part) } else { None }
    }
}

pub(super) fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode(bytes))
}

pub(super) fn from_base64<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Arc<[u8]>, D::Error> {
    STANDARD.decode(String::deserialize(deserializer)?).map(Arc::from).map_err(D::Error::custom)
}
