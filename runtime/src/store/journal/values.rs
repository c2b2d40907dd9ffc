//! The user's values, to bytes and back. Their serde code may fail, panic or lose things.

use std::any::Any;

use super::recipe::Hash;
use crate::encoding::codec::{self, CodecError};
use crate::model::failure::Failure;
use crate::model::value::Value;
use crate::op::probe::Codec;

/// SQLite takes rows of up to 10⁹ bytes.
const MAX_BYTES: usize = 900_000_000;

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum BadValue {
    #[error(transparent)]
    Codec(#[from] CodecError),
    #[error("its serde code {0}")]
    Panic(Failure),
    #[error("it takes over {} MB; fan out over its parts", MAX_BYTES / 1_000_000)]
    TooLarge,
    #[error("it comes back as another value, so its type has probably changed")]
    Altered,
    #[error("it is no longer in the journal")]
    Gone,
}

fn guarded<T>(code: impl FnOnce() -> Result<T, CodecError>) -> Result<T, BadValue> {
    Ok(Failure::catch(code).map_err(BadValue::Panic)??)
}

pub(super) fn encode(codec: Codec, value: &dyn Any) -> Result<Vec<u8>, BadValue> {
    let bytes = guarded(|| (codec.encode)(value))?;
    if bytes.len() > MAX_BYTES { Err(BadValue::TooLarge) } else { Ok(bytes) }
}

/// Decodes a value, and proves that it is the one that was stored. A type that has gained a
/// default field, lost one, or widened a number decodes all too willingly.
pub(super) fn decode(codec: Codec, bytes: &[u8]) -> Result<Value, BadValue> {
    let value = guarded(|| (codec.decode)(bytes))?;
    let again = encode(codec, &*value)?;
    if again == bytes || codec::content_hash(&again)? == codec::content_hash(bytes)? {
        Ok(value)
    } else {
        Err(BadValue::Altered)
    }
}

/// The content hash of a value, if it can be encoded.
pub(super) fn content(codec: Option<Codec>, value: &dyn Any) -> Option<Hash> {
    let codec = codec?;
    guarded(|| codec::content_hash(&(codec.encode)(value)?)).ok()
}
