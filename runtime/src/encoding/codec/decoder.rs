//! The deserializer.

use serde::de::value::StrDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Visitor};

use super::format::{CodecError, MAX_DEPTH, Reader, Tag};

type Result<T> = std::result::Result<T, CodecError>;

/// Decodes a value. Nothing is ever lent from `bytes`, so a type that holds a `&'static str`
/// meets the bound, and fails here.
pub(crate) fn decode<T: Deserialize<'static>>(bytes: &[u8]) -> Result<T> {
    let mut decoder = Decoder::new(Reader::open(bytes)?);
    let value = T::deserialize(&mut decoder)?;
    decoder.input.finish()?;
    Ok(value)
}

struct Decoder<'a> {
    input: Reader<'a>,
    depth: usize,
}

impl<'a> Decoder<'a> {
    fn new(input: Reader<'a>) -> Self {
        Self { input, depth: 0 }
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(CodecError::TooDeep);
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    fn container<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let value = self.nested(read)?;
        if self.input.eat(Tag::End) { Ok(value) } else { Err(CodecError::Surplus) }
    }

    /// Apart from `deserialize_any`, so that the frames of the recursion stay small.
    fn leaf<'de, V: Visitor<'de>>(&mut self, tag: Tag, visitor: V) -> Result<V::Value> {
        let input = &mut self.input;
        match tag {
            Tag::Unit => visitor.visit_unit(),
            Tag::None => visitor.visit_none(),
            Tag::False | Tag::True => visitor.visit_bool(tag == Tag::True),
            Tag::U8 => visitor.visit_u8(u8::from_le_bytes(input.array()?)),
            Tag::U16 => visitor.visit_u16(input.unsigned()?),
            Tag::U32 => visitor.visit_u32(input.unsigned()?),
            Tag::U64 => visitor.visit_u64(input.unsigned()?),
            Tag::U128 => visitor.visit_u128(input.unsigned()?),
            Tag::I8 => visitor.visit_i8(input.signed()?),
            Tag::I16 => visitor.visit_i16(input.signed()?),
            Tag::I32 => visitor.visit_i32(input.signed()?),
            Tag::I64 => visitor.visit_i64(input.signed()?),
            Tag::I128 => visitor.visit_i128(input.signed()?),
            Tag::F32 => visitor.visit_f32(f32::from_le_bytes(input.array()?)),
            Tag::F64 => visitor.visit_f64(f64::from_le_bytes(input.array()?)),
            Tag::Char => {
                visitor.visit_char(char::from_u32(input.unsigned()?).ok_or(CodecError::Damaged)?)
            }
            Tag::Str | Tag::UnitVariant => visitor.visit_str(input.text()?),
            Tag::Bytes => visitor.visit_bytes(input.bytes()?),
            Tag::ByteSeq => {
                let mut seq = ByteSeq(input.bytes()?);
                let value = visitor.visit_seq(&mut seq)?;
                if seq.0.is_empty() { Ok(value) } else { Err(CodecError::Surplus) }
            }
            _ => Err(CodecError::Damaged),
        }
    }
}

/// A `deserialize_with` function may ask for the bare content of what was written as `Some`,
/// since JSON does not tell the two apart.
macro_rules! through_some {
    ($($method:ident($($hint:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $hint,)* visitor: V) -> Result<V::Value> {
            while self.input.eat(Tag::Some) {}
            self.deserialize_any(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Decoder<'_> {
    type Error = CodecError;

    /// Enums appear as they do in JSON, a name or a map of one entry: serde's buffer for
    /// untagged and flattened values takes no other form.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.input.tag()? {
            Tag::Some => self.nested(|inner| visitor.visit_some(inner)),
            Tag::Seq | Tag::Set => self.container(|inner| visitor.visit_seq(inner)),
            Tag::Map | Tag::OrderedMap | Tag::ListedMap => {
                self.container(|inner| visitor.visit_map(inner))
            }
            Tag::Variant => {
                let name = Some(self.input.text()?);
                self.nested(|decoder| visitor.visit_map(VariantEntry { decoder, name }))
            }
            tag => self.leaf(tag, visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.input.eat(Tag::None) || self.input.eat(Tag::Unit) {
            return visitor.visit_none();
        }
        self.input.eat(Tag::Some);
        self.nested(|inner| visitor.visit_some(inner))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        self.nested(|inner| visitor.visit_newtype_struct(inner))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        while self.input.eat(Tag::Some) {}
        if self.input.eat(Tag::UnitVariant) || self.input.eat(Tag::Str) {
            visitor.visit_enum(StrDeserializer::new(self.input.text()?))
        } else if self.input.eat(Tag::Variant) {
            self.nested(|inner| visitor.visit_enum(inner))
        } else {
            // The visitor words the mismatch.
            self.deserialize_any(visitor)
        }
    }

    through_some! {
        deserialize_bool() deserialize_char() deserialize_f32() deserialize_f64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_unit() deserialize_unit_struct(&str) deserialize_seq() deserialize_map()
        deserialize_tuple(usize) deserialize_tuple_struct(&str, usize)
        deserialize_struct(&str, &[&str]) deserialize_identifier() deserialize_ignored_any()
    }
}

impl<'de> de::SeqAccess<'de> for Decoder<'_> {
    type Error = CodecError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.input.is_at(Tag::End) { Ok(None) } else { seed.deserialize(self).map(Some) }
    }
}

impl<'de> de::MapAccess<'de> for Decoder<'_> {
    type Error = CodecError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }
}

impl<'de> de::EnumAccess<'de> for &mut Decoder<'_> {
    type Error = CodecError;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(StrDeserializer::<CodecError>::new(self.input.text()?))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Decoder<'_> {
    type Error = CodecError;

    fn unit_variant(self) -> Result<()> {
        Deserialize::deserialize(self)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Result<V::Value> {
        self.deserialize_any(visitor)
    }
}

/// A variant, seen as a map from its name to its value.
struct VariantEntry<'d, 'a> {
    decoder: &'d mut Decoder<'a>,
    name: Option<&'a str>,
}

impl<'de> de::MapAccess<'de> for VariantEntry<'_, '_> {
    type Error = CodecError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.name.take().map(|name| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.decoder)
    }
}

/// The rest of a packed sequence. Its elements need a whole decoder: they may be newtypes of `u8`.
struct ByteSeq<'a>(&'a [u8]);

impl<'de> de::SeqAccess<'de> for ByteSeq<'_> {
    type Error = CodecError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(&byte) = self.0.split_off_first() else { return Ok(None) };
        seed.deserialize(&mut Decoder::new(Reader { rest: &[Tag::U8 as u8, byte] })).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}
