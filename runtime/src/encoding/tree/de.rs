//! One pass of serde over a tree. What to make of its outcome is up to `diagnose`.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use serde::de::value::{BytesDeserializer, MapDeserializer};
use serde::de::{
    self, DeserializeSeed, Deserializer, Error, IntoDeserializer, Unexpected, Visitor,
};

use super::de_error::{self, Address, ReadError};
use super::error::Place;
use super::scalar::{self, Guess, Integer};
use super::value::{Content, Pair, Style, Tree};

/// How to present a value, where a diagnosis overrides the usual way.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Reading {
    /// Leave it out: its problem is known, and others may hide behind it.
    Skip,
    /// As a value that serde can buffer but no type accepts, to see whether anything reads it.
    Probe,
    As(Guess),
    Duration,
    EmptyList,
    EmptyMap,
}

/// What a pass is told, and what it notes.
#[derive(Default)]
pub(super) struct Pass {
    pub(super) readings: HashMap<Address, Reading>,
    /// A map that gets one more key, which no struct has, with a probe as its value.
    pub(super) with_strange_key: Option<Address>,
    /// Keys that their struct does not have, with those that it has.
    pub(super) unknown: RefCell<HashMap<Address, &'static [&'static str]>>,
    /// Maps that were read as structs, whose keys are known to be valid or not.
    pub(super) structs: RefCell<HashSet<Address>>,
    /// Values that were asked for without a type.
    pub(super) untyped: RefCell<HashSet<Address>>,
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) tree: &'a Tree,
    pub(super) pass: &'a Pass,
}

type Read<T> = Result<T, ReadError>;

impl<'a> Reader<'a> {
    fn reading(self) -> Option<Reading> {
        self.pass.readings.get(&Address::of(self.tree)).copied()
    }

    /// What a reader that takes any type is given.
    pub(super) fn untyped(self) -> Unexpected<'a> {
        let guess = match (self.reading(), &self.tree.content) {
            (Some(Reading::As(guess)), _) => guess,
            (Some(Reading::EmptyList), _) | (_, Content::List(_)) => return Unexpected::Seq,
            (Some(Reading::EmptyMap | Reading::Duration), _)
            | (_, Content::Map(_) | Content::Scalar(_, Style::Duration)) => return Unexpected::Map,
            (_, Content::Scalar(text, Style::Plain)) => scalar::guess(text),
            (_, Content::Scalar(_, Style::Text)) => Guess::Text,
        };
        match guess {
            Guess::Null => Unexpected::Unit,
            Guess::Bool(value) => Unexpected::Bool(value),
            Guess::Unsigned(value) => Unexpected::Unsigned(value),
            Guess::Signed(value) => Unexpected::Signed(value),
            Guess::Float(value) => Unexpected::Float(value),
            Guess::Text => Unexpected::Str(self.tree.as_text().unwrap_or_default()),
        }
    }

    fn on(self, tree: &'a Tree) -> Self {
        Self { tree, ..self }
    }

    fn seed<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Read<S::Value> {
        match self.reading() {
            Some(Reading::Probe) => seed.deserialize(Probe),
            _ => seed.deserialize(self),
        }
        .map_err(|error| error.within(self.tree))
    }

    fn parsed<T>(self, parse: fn(&str) -> Option<T>, visitor: &dyn de::Expected) -> Read<T> {
        self.tree.text().and_then(parse).ok_or_else(|| ReadError::expected(visitor))
    }

    fn visit_list<'de, V: Visitor<'de>>(self, items: &'a [Tree], visitor: V) -> Read<V::Value> {
        let mut rest = Items { reader: self, items: items.iter() };
        let value = visitor.visit_seq(&mut rest)?;
        match items.len() - rest.items.len() {
            read if read == items.len() => Ok(value),
            read => Err(ReadError::invalid_length(items.len(), &format!("{read} items").as_str())),
        }
    }

    fn visit_map<'de, V: Visitor<'de>>(
        self,
        fields: Option<&'static [&'static str]>,
        visitor: V,
    ) -> Read<V::Value> {
        let has_strange_key = self.pass.with_strange_key == Some(Address::of(self.tree));
        let pairs = self.tree.entries().unwrap_or_default();
        self.pass.structs.borrow_mut().extend(fields.map(|_| Address::of(self.tree)));
        // Keys are noted before any value is read, because a bad value ends the pass.
        let is_known = |pair: &&Pair| match fields {
            Some(fields) if !fields.contains(&pair.name()) => {
                self.pass.unknown.borrow_mut().insert(Address::of(&pair.key), fields);
                false
            }
            _ => self.on(&pair.value).reading() != Some(Reading::Skip),
        };
        let pairs = pairs.iter().filter(is_known).collect::<Vec<_>>().into_iter();
        visitor.visit_map(Pairs { reader: self, pairs, has_strange_key, value: None })
    }

    fn visit_duration<'de, V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let duration = self.parsed(scalar::duration, &de_error::DURATION)?;
        let fields = [("secs", duration.as_secs()), ("nanos", duration.subsec_nanos().into())];
        visitor.visit_map(MapDeserializer::new(fields.into_iter()))
    }

    fn is_map(self) -> bool {
        self.tree.entries().is_some() || self.tree.is_null()
    }
}

macro_rules! forward {
    ($target:ident: $($method:ident)*) => {
        $(fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
            self.$target(visitor)
        })*
    };
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = ReadError;

    forward!(deserialize_i128: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    forward!(deserialize_i128: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    forward!(deserialize_i128: deserialize_u128);
    forward!(deserialize_str: deserialize_char deserialize_string);
    forward!(deserialize_bytes: deserialize_byte_buf);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.pass.untyped.borrow_mut().insert(Address::of(self.tree));
        match self.untyped() {
            Unexpected::Seq => self.visit_list(self.tree.items().unwrap_or_default(), visitor),
            Unexpected::Map if self.is_map() => self.visit_map(None, visitor),
            Unexpected::Map => self.visit_duration(visitor),
            Unexpected::Bool(value) => visitor.visit_bool(value),
            Unexpected::Unsigned(value) => visitor.visit_u64(value),
            Unexpected::Signed(value) => visitor.visit_i64(value),
            Unexpected::Float(value) => visitor.visit_f64(value),
            Unexpected::Str(text) => visitor.visit_str(text),
            _ => visitor.visit_unit(),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.pass.untyped.borrow_mut().insert(Address::of(self.tree));
        visitor.visit_unit()
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let value = self.parsed(scalar::boolean, &visitor)?;
        visitor.visit_bool(value)
    }

    fn deserialize_i128<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.parsed(scalar::integer, &visitor)? {
            Integer::Unsigned(wide) => match wide.try_into() {
                Ok(value) => visitor.visit_u64(value),
                Err(_) => visitor.visit_u128(wide),
            },
            Integer::Negative(wide) => match wide.try_into() {
                Ok(value) => visitor.visit_i64(value),
                Err(_) => visitor.visit_i128(wide),
            },
        }
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let value = self.parsed(scalar::float, &visitor)?;
        if value.is_finite() && (value as f32).is_infinite() {
            return Err(ReadError::expected("a number below 3.4e38"));
        }
        visitor.visit_f64(value)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let value = self.parsed(scalar::float, &visitor)?;
        visitor.visit_f64(value)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.tree.as_text() {
            Some(text) => visitor.visit_str(text),
            None => Err(ReadError::expected(&visitor as &dyn de::Expected)),
        }
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let text = self.tree.text().ok_or_else(|| ReadError::expected("a name"))?;
        visitor.visit_str(text)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.tree.text() {
            Some(text) => visitor.visit_bytes(text.as_bytes()),
            None => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        if self.tree.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        if !self.is_map() {
            return Err(ReadError::expected("no value"));
        }
        self.visit_map(Some(&[]), de::IgnoredAny)?;
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Read<V::Value> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Read<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        match self.tree.items() {
            Some(items) => self.visit_list(items, visitor),
            None if self.tree.is_null() => self.visit_list(&[], visitor),
            None => Err(ReadError::expected(de_error::LIST)),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Read<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Read<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        if self.is_map() {
            self.visit_map(None, visitor)
        } else {
            Err(ReadError::expected(de_error::MAP))
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        if name == "Duration" && fields == ["secs", "nanos"] && self.tree.entries().is_none() {
            self.visit_duration(visitor)
        } else if self.is_map() {
            self.visit_map(Some(fields), visitor)
        } else {
            Err(ReadError::expected(de_error::MAP))
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        let nothing = self.tree.with_text("");
        let (name, content) = match self.tree.entries() {
            None if self.tree.text().is_some_and(|text| !text.is_empty()) => (self.tree, None),
            Some([only]) => (&only.key, Some(&only.value)),
            // `--set` has merged another variant over the one that was there.
            Some([.., before, last])
                if matches!(last.key.place, Place::Flag(_))
                    && before.key.place != last.key.place =>
            {
                (&last.key, Some(&last.value))
            }
            _ => {
                let variants = crate::model::text::quoted_list(variants);
                return Err(ReadError::expected(format_args!("one of {variants}")));
            }
        };
        let variant =
            Variant { name: self.on(name), content: self.on(content.unwrap_or(&nothing)) };
        visitor.visit_enum(variant).map_err(|error| match content {
            Some(content) => error.within(content),
            None => ReadError { at: None, ..error },
        })
    }
}

struct Items<'a> {
    reader: Reader<'a>,
    items: std::slice::Iter<'a, Tree>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = ReadError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let mut items = self.items.by_ref().map(|item| self.reader.on(item));
        let item = items.find(|item| item.reading() != Some(Reading::Skip));
        item.map(|item| item.seed(seed)).transpose()
    }
}

struct Pairs<'a> {
    reader: Reader<'a>,
    pairs: std::vec::IntoIter<&'a Pair>,
    has_strange_key: bool,
    /// `None` after the strange key.
    value: Option<&'a Tree>,
}

impl<'de> de::MapAccess<'de> for Pairs<'_> {
    type Error = ReadError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let pair = self.pairs.next();
        self.value = pair.map(|pair| &pair.value);
        match pair {
            Some(pair) => Some(self.reader.on(&pair.key).seed(seed)),
            None => std::mem::take(&mut self.has_strange_key)
                .then(|| seed.deserialize("\0".into_deserializer())),
        }
        .transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        match self.value.take() {
            Some(value) => self.reader.on(value).seed(seed),
            None => seed.deserialize(Probe),
        }
    }
}

struct Variant<'a> {
    name: Reader<'a>,
    content: Reader<'a>,
}

impl<'de, 'a> de::EnumAccess<'de> for Variant<'a> {
    type Error = ReadError;
    type Variant = Reader<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<(S::Value, Reader<'a>)> {
        Ok((self.name.seed(seed)?, self.content))
    }
}

impl<'de> de::VariantAccess<'de> for Reader<'_> {
    type Error = ReadError;

    fn unit_variant(self) -> Read<()> {
        de::Deserialize::deserialize(self)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<S::Value> {
        self.seed(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Read<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        self.deserialize_struct("", fields, visitor)
    }
}

/// A newtype around bytes that are not text, which is nothing that YAML can hold.
struct Probe;

impl<'de> Deserializer<'de> for Probe {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_newtype_struct(BytesDeserializer::new(&[0xFF, 0]))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier
    }
}
