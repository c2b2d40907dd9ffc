//! Values as bytes and as text: the codec of stored values, YAML trees, and MessagePack.

#[cfg(any(feature = "journal", feature = "temporal"))]
pub(crate) mod codec;
#[cfg(feature = "messages")]
pub(crate) mod msgpack;
#[cfg(feature = "yaml")]
pub(crate) mod tree;
