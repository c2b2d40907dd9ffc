//! How one field of a message is written and read.

use std::any::Any;

use rmp_serde::encode::write_named;
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};
use serde::{Serialize, Serializer};

/// A type that a field of a message can have.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a field of a message",
    label = "needs `serde::Serialize` and `serde::Deserialize`, and must own its data"
)]
pub trait FieldType: Sized {
    /// Appends this value as MessagePack.
    fn write(&self, out: &mut Vec<u8>) -> Result<(), String>;
    /// Reads one MessagePack value.
    fn read(bytes: &[u8]) -> Result<Self, String>;
    /// `None`, if this type is an option.
    fn absent() -> Option<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Any> FieldType for T {
    fn write(&self, out: &mut Vec<u8>) -> Result<(), String> {
        // Serde calls bytes a list of numbers. Inside the user's own types that is left alone,
        // since an untagged enum or a flattened struct could not read them back.
        let any: &dyn Any = self;
        let written = if let Some(bytes) = any.downcast_ref::<Vec<u8>>() {
            write_named(out, &Bin(bytes))
        } else if let Some(bytes) = any.downcast_ref::<Option<Vec<u8>>>() {
            write_named(out, &bytes.as_deref().map(Bin))
        } else if let Some(list) = any.downcast_ref::<Vec<Vec<u8>>>() {
            write_named(out, &list.iter().map(|bytes| Bin(bytes)).collect::<Vec<_>>())
        } else {
            write_named(out, self)
        };
        written.map_err(|error| error.to_string())
    }

    fn read(bytes: &[u8]) -> Result<Self, String> {
        rmp_serde::from_slice(bytes).map_err(|error| match error {
            rmp_serde::decode::Error::TypeMismatch(found) => {
                format!("a value of the wrong type (MessagePack's {found:?})")
            }
            // serde quotes the offending value, which may be as long as the message.
            other => other.to_string().chars().take(200).collect(),
        })
    }

    fn absent() -> Option<Self> {
        T::deserialize(Absent).ok()
    }
}

struct Bin<'a>(&'a [u8]);

impl Serialize for Bin<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// A type that `omit_none` can be used on.
#[diagnostic::on_unimplemented(
    message = "`omit_none` is for options, and this field is a `{Self}`",
    label = "make it an `Option<{Self}>`, or remove `omit_none`"
)]
pub trait Optional {
    /// Whether there is a value to write.
    fn is_some(&self) -> bool;
}

#[diagnostic::do_not_recommend]
impl<T> Optional for Option<T> {
    fn is_some(&self) -> bool {
        Option::is_some(self)
    }
}

/// A field of type `T`.
pub struct Key<T> {
    pub(super) name: &'static str,
    pub(super) write: fn(&T, &mut Vec<u8>) -> Result<(), String>,
    pub(super) read: fn(&[u8]) -> Result<T, String>,
    pub(super) absent: fn() -> Option<T>,
    /// The field's own `default`, for a missing key, and for nil if the type has none.
    pub(super) if_missing: Option<fn() -> T>,
    /// The field's own `nil`.
    pub(super) if_nil: Option<fn() -> T>,
}

/// Describes a field.
pub const fn key<T: FieldType>(
    name: &'static str,
    if_missing: Option<fn() -> T>,
    if_nil: Option<fn() -> T>,
) -> Key<T> {
    Key { name, write: T::write, read: T::read, absent: T::absent, if_missing, if_nil }
}

/// Gives a value to options alone, under whatever alias.
struct Absent;

impl<'de> Deserializer<'de> for Absent {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("not an option"))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_none()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
