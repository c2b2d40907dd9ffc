//! The serializer.

use std::any::type_name;

use serde::ser::{self, Serialize};

use super::format::{CodecError, MAX_DEPTH, Tag, VERSION, write_bytes, write_number, zigzag};
use super::survey::Survey;
use super::type_names::{is_hashed, map_tag};

type Done = Result<(), CodecError>;

/// How much of a list that is only hashed may gather before it is let go.
const SPILL_BYTES: usize = 64 << 10;

/// Room for a small value. Another thread often frees it, which up to this size takes no lock in glibc.
const FIRST_BYTES: usize = 120;

/// Encodes a value. Maps keep the order in which they give their entries.
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, CodecError> {
    encode_for(value, None)
}

/// The same, and lets a survey take note of it.
pub(crate) fn encode_for<T: Serialize + ?Sized>(
    value: &T,
    survey: Option<&mut Survey>,
) -> Result<Vec<u8>, CodecError> {
    let mut out = Vec::with_capacity(FIRST_BYTES);
    out.push(VERSION);
    let mut encoder = Encoder { out, depth: 0, current: "", survey, has_spilled: false };
    encoder.visit(value).map(|()| encoder.out)
}

struct Encoder<'s> {
    out: Vec<u8>,
    depth: usize,
    /// The name of the type whose `serialize` was called last.
    current: &'static str,
    survey: Option<&'s mut Survey>,
    /// The beginning of the outermost sequence has gone to the survey, and is not in `out`.
    has_spilled: bool,
}

impl<'s> Encoder<'s> {
    fn visit<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.current = type_name::<T>();
        if let Some(survey) = &mut self.survey {
            survey.note_type(self.current);
        }
        value.serialize(self)
    }

    /// Between two elements of the outermost sequence, hands a survey that only hashes those that
    /// have gathered. A sequence that may yet be packed into bytes stays.
    fn spill(&mut self) -> Done {
        let Some(hasher) = self.survey.as_deref_mut().and_then(Survey::hasher) else {
            return Ok(());
        };
        if let [VERSION, tag, elements @ ..] = &self.out[..]
            && *tag == Tag::Seq as u8
            && (self.has_spilled || elements.first() != Some(&(Tag::U8 as u8)))
        {
            hasher.add_elements(elements)?;
            self.out.truncate(2);
            self.has_spilled = true;
        }
        Ok(())
    }

    fn fixed(&mut self, tag: Tag, bytes: &[u8]) -> Done {
        self.out.push(tag as u8);
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    fn number(&mut self, tag: Tag, number: u128) -> Done {
        self.out.push(tag as u8);
        write_number(&mut self.out, number);
        Ok(())
    }

    fn sized(&mut self, tag: Tag, bytes: &[u8]) -> Done {
        self.out.push(tag as u8);
        write_bytes(&mut self.out, bytes);
        Ok(())
    }

    fn descend(&mut self) -> Done {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(CodecError::TooDeep) } else { Ok(()) }
    }

    fn nested<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.descend()?;
        self.visit(value)?;
        self.depth -= 1;
        Ok(())
    }

    fn open(&mut self, tag: Tag) -> Result<Container<'_, 's>, CodecError> {
        let (start, outer_depth) = (self.out.len(), self.depth);
        self.descend()?;
        if let Some(survey) = &mut self.survey {
            survey.note_container(tag);
        }
        self.out.push(tag as u8);
        Ok(Container { encoder: self, start, outer_depth })
    }

    fn open_variant(&mut self, name: &str, tag: Tag) -> Result<Container<'_, 's>, CodecError> {
        let outer_depth = self.depth;
        self.sized(Tag::Variant, name.as_bytes())?;
        self.descend()?;
        Ok(Container { outer_depth, ..self.open(tag)? })
    }
}

macro_rules! numbers {
    ($fold:path: $($method:ident($type:ty) $tag:ident),*) => {$(
        fn $method(self, value: $type) -> Done {
            self.number(Tag::$tag, $fold(value.into()))
        }
    )*};
}

impl<'a, 's> ser::Serializer for &'a mut Encoder<'s> {
    type Ok = ();
    type Error = CodecError;
    type SerializeSeq = Container<'a, 's>;
    type SerializeTuple = Container<'a, 's>;
    type SerializeTupleStruct = Container<'a, 's>;
    type SerializeTupleVariant = Container<'a, 's>;
    type SerializeMap = Container<'a, 's>;
    type SerializeStruct = Container<'a, 's>;
    type SerializeStructVariant = Container<'a, 's>;

    // `is_human_readable` stays true: serde's buffer for untagged and flattened values always
    // claims so, and an `IpAddr` inside one would not come back otherwise.

    numbers!(std::convert::identity: serialize_u16(u16) U16, serialize_u32(u32) U32,
        serialize_u64(u64) U64, serialize_u128(u128) U128, serialize_char(char) Char);
    numbers!(zigzag: serialize_i8(i8) I8, serialize_i16(i16) I16, serialize_i32(i32) I32,
        serialize_i64(i64) I64, serialize_i128(i128) I128);

    fn serialize_bool(self, value: bool) -> Done {
        self.fixed(if value { Tag::True } else { Tag::False }, &[])
    }

    fn serialize_u8(self, value: u8) -> Done {
        self.fixed(Tag::U8, &[value])
    }

    fn serialize_f32(self, value: f32) -> Done {
        self.fixed(Tag::F32, &value.to_le_bytes())
    }

    fn serialize_f64(self, value: f64) -> Done {
        self.fixed(Tag::F64, &value.to_le_bytes())
    }

    fn serialize_str(self, value: &str) -> Done {
        if let Some(survey) = &mut self.survey {
            survey.note_text(self.current, value);
        }
        self.sized(Tag::Str, value.as_bytes())
    }

    fn serialize_bytes(self, value: &[u8]) -> Done {
        self.sized(Tag::Bytes, value)
    }

    fn serialize_none(self) -> Done {
        self.fixed(Tag::None, &[])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.fixed(Tag::Some, &[])?;
        self.nested(value)
    }

    fn serialize_unit(self) -> Done {
        self.fixed(Tag::Unit, &[])
    }

    fn serialize_unit_struct(self, _: &str) -> Done {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Done {
        self.sized(Tag::UnitVariant, variant.as_bytes())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Done {
        self.nested(value)
    }

    fn serialize_newtype_variant<T>(self, _: &str, _: u32, variant: &str, value: &T) -> Done
    where
        T: Serialize + ?Sized,
    {
        self.sized(Tag::Variant, variant.as_bytes())?;
        self.nested(value)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Container<'a, 's>, CodecError> {
        self.open(if is_hashed(self.current) { Tag::Set } else { Tag::Seq })
    }

    fn serialize_tuple(self, _: usize) -> Result<Container<'a, 's>, CodecError> {
        self.open(Tag::Seq)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Container<'a, 's>, CodecError> {
        self.open(Tag::Seq)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Container<'a, 's>, CodecError> {
        self.open_variant(variant, Tag::Seq)
    }

    /// A struct with a flattened field comes here without a length. What is flattened into it has
    /// no name, and is most often a `HashMap`.
    fn serialize_map(self, length: Option<usize>) -> Result<Container<'a, 's>, CodecError> {
        self.open(if length.is_some() { map_tag(self.current) } else { Tag::Map })
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Container<'a, 's>, CodecError> {
        self.open(Tag::Map)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Container<'a, 's>, CodecError> {
        self.open_variant(variant, Tag::Map)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Done {
        let mut seq = self.open(if is_hashed(type_name::<I>()) { Tag::Set } else { Tag::Seq })?;
        items.into_iter().try_for_each(|item| seq.push(&item))?;
        seq.close()
    }

    fn collect_map<K, V, I>(self, entries: I) -> Done
    where
        K: Serialize,
        V: Serialize,
        I: IntoIterator<Item = (K, V)>,
    {
        let mut map = self.open(map_tag(type_name::<I>()))?;
        for (key, value) in entries {
            map.push(&key)?;
            map.push(&value)?;
        }
        map.close()
    }
}

/// A sequence or map that is being written.
struct Container<'a, 's> {
    encoder: &'a mut Encoder<'s>,
    start: usize,
    outer_depth: usize,
}

impl Container<'_, '_> {
    fn push<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.encoder.visit(value)?;
        let is_outermost = self.start == 1;
        if is_outermost && self.encoder.out.len() > SPILL_BYTES {
            self.encoder.spill()
        } else {
            Ok(())
        }
    }

    fn close(self) -> Done {
        let Self { encoder, start, outer_depth } = self;
        encoder.depth = outer_depth;
        // Serde hands over a `Vec<u8>` byte by byte, which would double its size.
        if encoder.out[start] == Tag::Seq as u8
            && !(start == 1 && encoder.has_spilled)
            && let (pairs @ [_, ..], []) = encoder.out[start + 1..].as_chunks::<2>()
            && pairs.iter().all(|&[tag, _]| tag == Tag::U8 as u8)
        {
            let bytes: Vec<u8> = pairs.iter().map(|&[_, byte]| byte).collect();
            encoder.out.truncate(start);
            return encoder.sized(Tag::ByteSeq, &bytes);
        }
        encoder.fixed(Tag::End, &[])
    }
}

macro_rules! containers {
    ($($name:ident { $(fn $method:ident($($key:ident)?);)* })*) => {$(
        impl ser::$name for Container<'_, '_> {
            type Ok = ();
            type Error = CodecError;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: &str,)? value: &T) -> Done {
                $(self.encoder.sized(Tag::Str, $key.as_bytes())?;)?
                self.push(value)
            })*

            fn end(self) -> Done {
                self.close()
            }
        }
    )*};
}

containers! {
    SerializeSeq { fn serialize_element(); }
    SerializeTuple { fn serialize_element(); }
    SerializeTupleStruct { fn serialize_field(); }
    SerializeTupleVariant { fn serialize_field(); }
    SerializeMap { fn serialize_key(); fn serialize_value(); }
    SerializeStruct { fn serialize_field(key); }
    SerializeStructVariant { fn serialize_field(key); }
}
