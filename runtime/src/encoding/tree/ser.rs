//! From a value in code to a tree.

use std::fmt::Display;
use std::time::Duration;

use serde::ser::{self, Serialize};

use super::error::{Place, TreeError};
use super::value::{Pair, Source, Style, Tree};

/// The tree of what `value` writes. Its places are all `Code`.
pub(crate) fn to_tree<T: Serialize + ?Sized>(value: &T) -> Result<Tree, TreeError> {
    value.serialize(Serializer)
}

impl ser::Error for TreeError {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(&Place::Code, message)
    }
}

type Built<T = Tree> = Result<T, TreeError>;

fn plain(value: impl Display) -> Built {
    Ok(Tree::scalar(Place::Code, &value.to_string(), Style::Plain))
}

fn text(text: &str) -> Tree {
    Tree::scalar(Place::Code, text, Style::Text)
}

/// `digits` is the number's shortest exact spelling in its own precision.
fn float(number: f64, digits: impl Display) -> Built {
    match number {
        f64::INFINITY => plain(".inf"),
        f64::NEG_INFINITY => plain("-.inf"),
        _ if number.is_nan() => plain(".nan"),
        _ => plain(digits),
    }
}

fn tagged(variant: Option<&str>, value: Tree) -> Tree {
    match variant {
        Some(variant) => Tree::map(Place::Code, [Pair { key: text(variant), value }]),
        None => value,
    }
}

struct Serializer;

macro_rules! plain_scalars {
    ($($method:ident $type:ty),*) => {
        $(fn $method(self, value: $type) -> Built {
            plain(value)
        })*
    };
}

impl ser::Serializer for Serializer {
    type Ok = Tree;
    type Error = TreeError;
    type SerializeSeq = List;
    type SerializeTuple = List;
    type SerializeTupleStruct = List;
    type SerializeTupleVariant = List;
    type SerializeMap = Map;
    type SerializeStruct = Map;
    type SerializeStructVariant = Map;

    plain_scalars! {
        serialize_bool bool,
        serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64, serialize_i128 i128,
        serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64, serialize_u128 u128
    }

    fn serialize_f32(self, value: f32) -> Built {
        float(value.into(), format_args!("{value:?}"))
    }

    fn serialize_f64(self, value: f64) -> Built {
        float(value, format_args!("{value:?}"))
    }

    fn serialize_char(self, value: char) -> Built {
        Ok(text(value.encode_utf8(&mut [0; 4])))
    }

    fn serialize_str(self, value: &str) -> Built {
        Ok(text(value))
    }

    fn serialize_bytes(self, value: &[u8]) -> Built {
        self.collect_seq(value)
    }

    fn serialize_none(self) -> Built {
        plain("null")
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Built {
        to_tree(value)
    }

    fn serialize_unit(self) -> Built {
        plain("null")
    }

    fn serialize_unit_struct(self, _: &'static str) -> Built {
        plain("null")
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Built {
        Ok(Tree { source: Source::Variant, ..text(variant) })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Built {
        to_tree(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Built {
        Ok(tagged(Some(variant), to_tree(value)?))
    }

    fn serialize_seq(self, _: Option<usize>) -> Built<List> {
        Ok(List::default())
    }

    fn serialize_tuple(self, _: usize) -> Built<List> {
        Ok(List::default())
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Built<List> {
        Ok(List::default())
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Built<List> {
        Ok(List { variant: Some(variant), ..List::default() })
    }

    fn serialize_map(self, _: Option<usize>) -> Built<Map> {
        Ok(Map::default())
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Built<Map> {
        Ok(Map { type_name: name, left_out: Some(Vec::new()), ..Map::default() })
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Built<Map> {
        Ok(Map { variant: Some(variant), left_out: Some(Vec::new()), ..Map::default() })
    }
}

#[derive(Default)]
struct List {
    variant: Option<&'static str>,
    items: Vec<Tree>,
}

macro_rules! lists {
    ($($trait:ident $method:ident),*) => {
        $(impl ser::$trait for List {
            type Ok = Tree;
            type Error = TreeError;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Built<()> {
                to_tree(value).map(|item| self.items.push(item))
            }

            fn end(self) -> Built {
                Ok(tagged(self.variant, Tree::list(Place::Code, self.items)))
            }
        })*
    };
}

lists! {
    SerializeSeq serialize_element, SerializeTuple serialize_element,
    SerializeTupleStruct serialize_field, SerializeTupleVariant serialize_field
}

#[derive(Default)]
struct Map {
    type_name: &'static str,
    variant: Option<&'static str>,
    /// For a struct, the fields that `skip_serializing_if` has left out.
    left_out: Option<Vec<&'static str>>,
    key: Option<Tree>,
    pairs: Vec<Pair>,
}

impl Map {
    fn finish(self) -> Tree {
        match self.duration() {
            Some(duration) => {
                // humantime writes microseconds as `us`, and reads back all that it writes.
                let text = humantime::format_duration(duration).to_string();
                Tree::scalar(Place::Code, &text, Style::Duration)
            }
            None => {
                let source =
                    self.left_out.map_or(Source::Other, |keys| Source::Struct(keys.into()));
                tagged(self.variant, Tree { source, ..Tree::map(Place::Code, self.pairs) })
            }
        }
    }

    fn duration(&self) -> Option<Duration> {
        let ("Duration", [secs, nanos]) = (self.type_name, &self.pairs[..]) else { return None };
        let field = |pair: &Pair, name| {
            pair.value.text().filter(|_| pair.name() == name)?.parse::<u64>().ok()
        };
        Duration::from_secs(field(secs, "secs")?)
            .checked_add(Duration::from_nanos(field(nanos, "nanos")?))
    }
}

impl ser::SerializeMap for Map {
    type Ok = Tree;
    type Error = TreeError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Built<()> {
        let key = to_tree(key)?;
        if key.text().is_none() {
            let message = format_args!("the map key `{key}` is neither text nor a number");
            return Err(ser::Error::custom(message));
        }
        self.key = Some(key);
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Built<()> {
        let key = self.key.take().ok_or_else(|| ser::Error::custom("a map value has no key"))?;
        to_tree(value).map(|value| self.pairs.push(Pair { key, value }))
    }

    fn end(self) -> Built {
        Ok(self.finish())
    }
}

macro_rules! structs {
    ($($trait:ident),*) => {
        $(impl ser::$trait for Map {
            type Ok = Tree;
            type Error = TreeError;

            fn serialize_field<T: Serialize + ?Sized>(
                &mut self,
                name: &'static str,
                value: &T,
            ) -> Built<()> {
                ser::SerializeMap::serialize_entry(self, name, value)
            }

            fn skip_field(&mut self, name: &'static str) -> Built<()> {
                self.left_out.get_or_insert_default().push(name);
                Ok(())
            }

            fn end(self) -> Built {
                Ok(self.finish())
            }
        })*
    };
}

structs!(SerializeStruct, SerializeStructVariant);
