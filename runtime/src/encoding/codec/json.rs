//! An encoded value as one line of JSON, without its Rust type. `docs/command-line.md` has the form.

use std::fmt::{self, Debug, Write};

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::decoder::decode;
use super::format::CodecError;

pub(crate) fn to_json(bytes: &[u8]) -> Result<String, CodecError> {
    decode(bytes).map(|Json(text)| text)
}

/// A string in JSON. It also escapes what JSON allows and a terminal would act on.
pub(crate) fn quoted(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    out.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            '\0'..='\x1f'
            | '\x7f'..='\u{9f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => {
                _ = write!(out, "\\u{:04x}", u32::from(character));
            }
            _ => out.push(character),
        }
    }
    out + "\""
}

#[derive(Default)]
struct Json(String);

impl Json {
    fn float(number: impl Debug + Into<f64> + Copy) -> Json {
        Json(match number.into() {
            f64::INFINITY => quoted("Infinity"),
            f64::NEG_INFINITY => quoted("-Infinity"),
            wide if wide.is_nan() => quoted("NaN"),
            _ => format!("{number:?}"),
        })
    }

    /// Most readers would round an integer of more than 64 bits.
    fn integer(number: impl ToString, fits: bool) -> Json {
        Json(if fits { number.to_string() } else { quoted(&number.to_string()) })
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
        deserializer.deserialize_any(Json::default())
    }
}

macro_rules! visit {
    ($($method:ident($($value:ident: $ty:ty)?) => $json:expr;)*) => {
        $(fn $method<E: Error>(self $(, $value: $ty)?) -> Result<Json, E> {
            Ok($json)
        })*
    };
}

impl<'de> Visitor<'de> for Json {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    visit! {
        visit_unit() => Json("null".to_owned());
        visit_none() => Json("null".to_owned());
        visit_bool(value: bool) => Json(value.to_string());
        visit_u64(value: u64) => Json::integer(value, true);
        visit_i64(value: i64) => Json::integer(value, true);
        visit_u128(value: u128) => Json::integer(value, u64::try_from(value).is_ok());
        visit_i128(value: i128) => Json::integer(value, i64::try_from(value).is_ok());
        visit_f32(value: f32) => Json::float(value);
        visit_f64(value: f64) => Json::float(value);
        visit_str(value: &str) => Json(quoted(value));
        visit_bytes(value: &[u8]) => Json(format!("{value:?}").replace(' ', ""));
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Json, D::Error> {
        Json::deserialize(deserializer)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<Json, A::Error> {
        while let Some(Json(element)) = elements.next_element()? {
            _ = write!(self.0, ",{element}");
        }
        Ok(Json(format!("[{}]", self.0.get(1..).unwrap_or_default())))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut pairs: A) -> Result<Json, A::Error> {
        while let Some((Json(key), Json(value))) = pairs.next_entry()? {
            _ = write!(
                self.0,
                ",{}:{value}",
                if key.starts_with('"') { key } else { quoted(&key) }
            );
        }
        Ok(Json(format!("{{{}}}", self.0.get(1..).unwrap_or_default())))
    }
}
