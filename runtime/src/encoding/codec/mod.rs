//! Values as bytes, for the journal and for Temporal.
//!
//! The format describes itself, which untagged enums and flattened structs need, and it keeps
//! what JSON, CBOR and MessagePack drop: `Some(None)`, and the width of a number.

mod canonical;
mod decoder;
mod encoder;
mod format;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use self::format::{MAX_DEPTH, Reader, VERSION};

/// Why a value could not be encoded or decoded.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum CodecError {
    #[error("the value is nested more than {MAX_DEPTH} levels deep; flatten it")]
    TooDeep,
    #[error("the value has encoding version {0}, but this program reads version {VERSION}")]
    Version(u8),
    #[error("the encoded value is damaged")]
    Damaged,
    #[error("the encoded value has more elements than its type")]
    Surplus,
    /// The type's own `Serialize` or `Deserialize` refused.
    #[error("{0}")]
    Refused(String),
}

impl serde::ser::Error for CodecError {
    fn custom<T: Display>(message: T) -> Self {
        Self::Refused(message.to_string())
    }
}

impl serde::de::Error for CodecError {
    fn custom<T: Display>(message: T) -> Self {
        Self::Refused(message.to_string())
    }
}

/// Encodes a value. Maps keep the order in which they give their entries.
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, CodecError> {
    let mut encoder = encoder::Encoder::new();
    value.serialize(&mut encoder)?;
    Ok(encoder.into_bytes())
}

/// Decodes a value. Nothing is ever lent from `bytes`, so a type that holds a `&'static str`
/// meets the bound, and fails here.
pub(crate) fn decode<T: Deserialize<'static>>(bytes: &[u8]) -> Result<T, CodecError> {
    let mut decoder = decoder::Decoder::new(Reader::open(bytes)?);
    let value = T::deserialize(&mut decoder)?;
    decoder.finish()?;
    Ok(value)
}

/// A hash of an encoded value that does not depend on the order of a hash map or a hash set.
pub(crate) fn content_hash(bytes: &[u8]) -> Result<[u8; 32], CodecError> {
    Ok(blake3::hash(&canonical::form(bytes)?).into())
}
