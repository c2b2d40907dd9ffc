//! What can be done with the values of a type that has been erased.

use serde::de::value::Error as EmptyMapError;

use super::shape::{Lossy, Shape};
use crate::model::value::{Type, Value};

/// A type, and its encoding if it has one and a feature needs it.
#[derive(Clone, Copy)]
pub(crate) struct ValueType {
    pub(crate) ty: Type,
    pub(crate) codec: Option<Codec>,
    /// What serde would not give back as it was. Of the element of a fan-out nothing is known
    /// here or in `paths`: its list's op knows.
    pub(crate) lossy: &'static [Lossy],
    /// Where a `Path` or `PathBuf` stands, such as `""` or `"source"`.
    pub(crate) paths: &'static [&'static str],
}

impl ValueType {
    pub(crate) fn of<T: 'static>(codec: Option<Codec>) -> ValueType {
        ValueType { ty: Type::of::<T>(), codec, lossy: &[], paths: &[] }
    }

    pub(super) fn set_shape(&mut self, shape: Shape) {
        (self.lossy, self.paths) = (shape.lossy, shape.paths);
    }
}

/// The type of a `#[params]` parameter, and what it can do.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "yaml"), allow(dead_code))]
pub(crate) struct ParamsType {
    pub(crate) value: ValueType,
    pub(crate) default: Option<fn() -> Value>,
    pub(crate) read: Option<ParamsReader>,
    pub(crate) write: Option<ParamsWriter>,
    pub(crate) debug: Option<fn(&Value) -> String>,
}

/// Reads params.
#[derive(Clone, Copy)]
pub struct ParamsReader {
    pub(crate) empty_map: fn() -> Result<Value, EmptyMapError>,
    #[cfg(feature = "yaml")]
    pub(crate) tree:
        fn(&crate::encoding::tree::Tree) -> Result<Value, Vec<crate::encoding::tree::TreeError>>,
}

/// Writes params, so that they can be shown and merged with others.
#[derive(Clone, Copy)]
pub struct ParamsWriter {
    #[cfg(feature = "yaml")]
    pub(crate) tree:
        fn(&Value) -> Result<crate::encoding::tree::Tree, crate::encoding::tree::TreeError>,
}

/// Turns values into bytes and back. Both run the user's serde code, which may panic.
#[derive(Clone, Copy)]
pub struct Codec {
    #[cfg(any(feature = "journal", feature = "temporal"))]
    pub(crate) encode: Encode,
    #[cfg(any(feature = "journal", feature = "temporal"))]
    pub(crate) decode: fn(&[u8]) -> Result<Value, crate::encoding::codec::CodecError>,
}

#[cfg(any(feature = "journal", feature = "temporal"))]
type Encode = fn(
    &dyn std::any::Any,
    Option<&mut crate::encoding::codec::Survey>,
) -> Result<Vec<u8>, crate::encoding::codec::CodecError>;
