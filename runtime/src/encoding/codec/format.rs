//! The byte layout: a version byte, then one value, which is a tag and what that tag calls for.
//!
//! Integers and lengths are LEB128, signed ones zigzagged first. Containers carry no count but
//! run to [`Tag::End`], so nothing is ever allocated on the word of the input.

use std::fmt::Display;

pub(super) const VERSION: u8 = 1;

/// Holds on both sides, so that what encodes also decodes, within a 2 MiB stack.
pub(super) const MAX_DEPTH: usize = 256;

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

macro_rules! tags {
    ($($(#[$doc:meta])* $name:ident = $byte:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[repr(u8)]
        pub(super) enum Tag {
            $($(#[$doc])* $name = $byte,)*
        }

        impl Tag {
            fn from_byte(byte: u8) -> Option<Self> {
                match byte {
                    $($byte => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

tags! {
    End = 0,
    Unit = 1,
    False = 2,
    True = 3,
    U8 = 4,
    U16 = 5,
    U32 = 6,
    U64 = 7,
    U128 = 8,
    I8 = 9,
    I16 = 10,
    I32 = 11,
    I64 = 12,
    I128 = 13,
    F32 = 14,
    F64 = 15,
    Char = 16,
    Str = 17,
    Bytes = 18,
    None = 19,
    Some = 20,
    Seq = 21,
    /// A sequence of nothing but `u8`, laid out like `Bytes`.
    ByteSeq = 22,
    /// A sequence whose order means nothing.
    Set = 23,
    /// A map or a struct.
    Map = 24,
    /// A map whose order is part of its meaning.
    OrderedMap = 25,
    /// A name.
    UnitVariant = 26,
    /// A name and a value.
    Variant = 27,
    /// Like `OrderedMap`, but journals of format 1 took it for a `Map`, and hashed it as one.
    ListedMap = 28,
}

pub(super) fn write_number(out: &mut Vec<u8>, mut number: u128) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub(super) fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write_number(out, bytes.len() as u128);
    out.extend_from_slice(bytes);
}

pub(super) fn zigzag(number: i128) -> u128 {
    ((number << 1) ^ (number >> 127)) as u128
}

/// The bytes that are still to be read.
pub(super) struct Reader<'a> {
    pub(super) rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self, CodecError> {
        match bytes {
            [VERSION, rest @ ..] => Ok(Self { rest }),
            [other, ..] => Err(CodecError::Version(*other)),
            [] => Err(CodecError::Damaged),
        }
    }

    pub(super) fn finish(&self) -> Result<(), CodecError> {
        if self.rest.is_empty() { Ok(()) } else { Err(CodecError::Damaged) }
    }

    pub(super) fn tag(&mut self) -> Result<Tag, CodecError> {
        let [byte] = self.array()?;
        Tag::from_byte(byte).ok_or(CodecError::Damaged)
    }

    pub(super) fn is_at(&self, tag: Tag) -> bool {
        self.rest.first() == Some(&(tag as u8))
    }

    /// Passes over `tag` if it comes next.
    pub(super) fn eat(&mut self, tag: Tag) -> bool {
        let found = self.is_at(tag);
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], CodecError> {
        let (array, rest) = self.rest.split_first_chunk().ok_or(CodecError::Damaged)?;
        self.rest = rest;
        Ok(*array)
    }

    pub(super) fn unsigned<T: TryFrom<u128>>(&mut self) -> Result<T, CodecError> {
        let mut number = 0;
        for shift in (0..128).step_by(7) {
            let [byte] = self.array()?;
            let bits = u128::from(byte & 0x7f);
            if bits.leading_zeros() < shift {
                break;
            }
            number |= bits << shift;
            if byte < 0x80 {
                return T::try_from(number).map_err(|_| CodecError::Damaged);
            }
        }
        Err(CodecError::Damaged)
    }

    pub(super) fn signed<T: TryFrom<i128>>(&mut self) -> Result<T, CodecError> {
        let folded: u128 = self.unsigned()?;
        let number = (folded >> 1) as i128 ^ -((folded & 1) as i128);
        T::try_from(number).map_err(|_| CodecError::Damaged)
    }

    pub(super) fn bytes(&mut self) -> Result<&'a [u8], CodecError> {
        let length: usize = self.unsigned()?;
        self.rest.split_off(..length).ok_or(CodecError::Damaged)
    }

    pub(super) fn text(&mut self) -> Result<&'a str, CodecError> {
        str::from_utf8(self.bytes()?).map_err(|_| CodecError::Damaged)
    }
}
