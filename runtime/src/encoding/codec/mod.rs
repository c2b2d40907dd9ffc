//! Values as bytes, for the journal and for Temporal.
//!
//! The format describes itself, which untagged enums and flattened structs need, and it keeps
//! what JSON, CBOR and MessagePack drop: `Some(None)`, and the width of a number.

mod canonical;
mod decoder;
mod encoder;
mod format;
pub(crate) mod json;
mod survey;
#[cfg(test)]
mod tests;
mod type_names;

pub(crate) use self::canonical::Content;
pub(crate) use self::decoder::decode;
pub(crate) use self::encoder::{encode, encode_for};
pub(crate) use self::format::CodecError;
pub(crate) use self::json::to_json;
pub(crate) use self::survey::{Paths, Survey};
