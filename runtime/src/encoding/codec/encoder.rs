//! The serializer.

use std::any::type_name;

use serde::ser::{self, Serialize};

use super::CodecError;
use super::format::{MAX_DEPTH, Tag, VERSION, write_bytes, write_number, zigzag};

type Done = Result<(), CodecError>;

pub(super) struct Encoder {
    out: Vec<u8>,
    depth: usize,
}

impl Encoder {
    pub(super) fn new() -> Self {
        let mut out = Vec::with_capacity(64);
        out.push(VERSION);
        Self { out, depth: 0 }
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.out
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
        value.serialize(&mut *self)?;
        self.depth -= 1;
        Ok(())
    }

    fn open(&mut self, tag: Tag) -> Result<Container<'_>, CodecError> {
        let (start, outer_depth) = (self.out.len(), self.depth);
        self.descend()?;
        self.out.push(tag as u8);
        Ok(Container { encoder: self, start, outer_depth })
    }

    fn open_variant(&mut self, name: &str, tag: Tag) -> Result<Container<'_>, CodecError> {
        let outer_depth = self.depth;
        self.sized(Tag::Variant, name.as_bytes())?;
        self.descend()?;
        Ok(Container { outer_depth, ..self.open(tag)? })
    }
}

/// Whether `T` is a reference to a type of that name. Serde does not say if a collection's order
/// matters, and its name is the only hint. Decoding does not depend on the answer.
fn is_named<T>(name: &str) -> bool {
    let full = type_name::<T>();
    let path = full.split_once('<').map_or(full, |(path, _)| path);
    path.ends_with(name)
}

macro_rules! numbers {
    ($fold:path: $($method:ident($type:ty) $tag:ident),*) => {$(
        fn $method(self, value: $type) -> Done {
            self.number(Tag::$tag, $fold(value.into()))
        }
    )*};
}

impl<'a> ser::Serializer for &'a mut Encoder {
    type Ok = ();
    type Error = CodecError;
    type SerializeSeq = Container<'a>;
    type SerializeTuple = Container<'a>;
    type SerializeTupleStruct = Container<'a>;
    type SerializeTupleVariant = Container<'a>;
    type SerializeMap = Container<'a>;
    type SerializeStruct = Container<'a>;
    type SerializeStructVariant = Container<'a>;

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

    fn serialize_seq(self, _: Option<usize>) -> Result<Container<'a>, CodecError> {
        self.open(Tag::Seq)
    }

    fn serialize_tuple(self, _: usize) -> Result<Container<'a>, CodecError> {
        self.open(Tag::Seq)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Container<'a>, CodecError> {
        self.open(Tag::Seq)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Container<'a>, CodecError> {
        self.open_variant(variant, Tag::Seq)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Container<'a>, CodecError> {
        self.open(Tag::Map)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Container<'a>, CodecError> {
        self.open(Tag::Map)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Container<'a>, CodecError> {
        self.open_variant(variant, Tag::Map)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Done {
        let mut seq = self.open(if is_named::<I>("::HashSet") { Tag::Set } else { Tag::Seq })?;
        items.into_iter().try_for_each(|item| seq.push(&item))?;
        seq.close()
    }

    fn collect_map<K, V, I>(self, entries: I) -> Done
    where
        K: Serialize,
        V: Serialize,
        I: IntoIterator<Item = (K, V)>,
    {
        let ordered = is_named::<I>("::IndexMap");
        let mut map = self.open(if ordered { Tag::OrderedMap } else { Tag::Map })?;
        for (key, value) in entries {
            map.push(&key)?;
            map.push(&value)?;
        }
        map.close()
    }
}

/// A sequence or map that is being written.
pub(super) struct Container<'a> {
    encoder: &'a mut Encoder,
    start: usize,
    outer_depth: usize,
}

impl Container<'_> {
    fn push<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        value.serialize(&mut *self.encoder)
    }

    fn close(self) -> Done {
        let Self { encoder, start, outer_depth } = self;
        encoder.depth = outer_depth;
        // Serde hands over a `Vec<u8>` byte by byte, which would double its size.
        if encoder.out[start] == Tag::Seq as u8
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
        impl ser::$name for Container<'_> {
            type Ok = ();
            type Error = CodecError;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: &str,)? value: &T) -> Done {
                $(self.push($key)?;)?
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
