//! What `#[messages]` builds on: a message is a MessagePack map, tagged by its key `type`.

pub(crate) mod key;
pub(crate) mod read;
mod scan;
pub(crate) mod write;

use crate::model::kind::{Generated, UnknownKind};
use crate::model::text::Printable;

/// An enum declared with [`messages`](crate::messages), for code that is generic over protocols.
///
/// Only the macro implements this trait.
pub trait Message: Generated + Sized {
    /// The value of the key `type`, by which a fault plan knows this message.
    fn kind_name(&self) -> &'static str;

    /// This message as a MessagePack map whose first key is `type`.
    ///
    /// # Errors
    ///
    /// If the `Serialize` of a field fails, as for a path that is not UTF-8.
    fn try_encode(&self) -> Result<Vec<u8>, EncodeError>;

    /// Reads one message. No length is believed before it has been checked against `bytes`.
    ///
    /// # Errors
    ///
    /// If `bytes` are not exactly one of these messages.
    fn decode(bytes: &[u8]) -> Result<Self, DecodeError>;
}

/// A field of a message could not be serialized.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("cannot encode `{key}` of the message `{kind}`: {cause}")]
pub struct EncodeError {
    kind: &'static str,
    key: &'static str,
    cause: String,
}

/// Why some bytes are not a message.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// They do not start with a MessagePack map.
    #[error("a message must be a MessagePack map")]
    NotAMap,
    /// They end in the middle of a value, or hold the one byte that MessagePack never uses.
    #[error("the message is cut short, or is not MessagePack")]
    Malformed,
    /// So many bytes follow the map.
    #[error("the message is followed by {0} more bytes; send one message at a time")]
    TrailingBytes(usize),
    /// Lists and maps are nested more than 128 deep.
    #[error("the message is nested more than {} deep", scan::MAX_DEPTH)]
    TooDeep,
    /// The key `type` names no message of this enum.
    #[error(transparent)]
    UnknownType(#[from] UnknownKind),
    /// This key is missing, and has no default. It may be `type`.
    #[error("the message lacks the key `{0}`")]
    MissingKey(&'static str),
    /// This key is there twice.
    #[error("the message has the key `{0}` twice")]
    DuplicateKey(&'static str),
    /// A value does not fit the type of its field.
    #[error("the message's `{key}` is invalid: {}", Printable(cause))]
    #[non_exhaustive]
    InvalidValue {
        /// The key of the value.
        key: &'static str,
        /// What is wrong with it.
        cause: String,
    },
}
