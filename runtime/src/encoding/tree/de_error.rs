//! The error type that serde sees. It keeps the cause as data, so that a diagnosis can act on it.

use std::cell::Cell;
use std::fmt::{self, Display};

use serde::de::{self, Expected, Unexpected};

use super::value::Tree;
use crate::model::text::Name;

/// A value's address, which identifies it while its tree is borrowed and shares no part with itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Address(usize);

impl Address {
    pub(super) fn of(tree: &Tree) -> Self {
        Self(std::ptr::from_ref(tree).addr())
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct ReadError {
    pub(super) cause: Cause,
    /// The innermost value that was being read.
    pub(super) at: Option<Address>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Cause {
    Mismatch {
        expected: String,
        /// In serde's words, if serde raised this.
        found: Option<String>,
    },
    /// The type tried to read a probe (see [`Reading::Probe`](super::de::Reading::Probe)).
    Probed {
        expected: String,
    },
    UnknownKey {
        key: String,
        valid: Vec<&'static str>,
    },
    UnknownVariant {
        name: String,
        valid: &'static [&'static str],
    },
    MissingKey(&'static str),
    /// The field of this name was given twice. Serde does not say by which keys.
    DuplicateField(&'static str),
    SameKey {
        first: String,
        second: String,
    },
    Other(String),
}

thread_local! {
    /// An untagged enum swallows the errors of its variants, and serde gives an error's constructor
    /// no context, so this is the one way to learn that a probe was read. It means nothing outside
    /// [`reads_probe`].
    static PROBE_READ: Cell<bool> = const { Cell::new(false) };
}

/// Whether the type that `read` deserializes tries to read a probe, whatever it makes of that.
pub(super) fn reads_probe(read: impl FnOnce()) -> bool {
    PROBE_READ.set(false);
    read();
    PROBE_READ.take()
}

impl ReadError {
    pub(super) fn expected(expected: impl Display) -> Self {
        Cause::Mismatch { expected: in_plain_words(&expected.to_string()), found: None }.into()
    }

    pub(super) fn within(mut self, tree: &Tree) -> Self {
        self.at.get_or_insert(Address::of(tree));
        self
    }
}

impl From<Cause> for ReadError {
    fn from(cause: Cause) -> Self {
        Self { cause, at: None }
    }
}

pub(super) const DURATION: &str = "a duration like `30s`, `500ms` or `1m 30s`";
pub(super) const TEXT: &str = "text";
pub(super) const LIST: &str = "a list";
pub(super) const MAP: &str = "a map of keys and values";

/// Serde's names for types, in the words of someone who writes YAML.
fn in_plain_words(expected: &str) -> String {
    let range = |min: i64, max: u32| format!("a whole number from {min} to {max}");
    let words = match expected {
        "u8" => return range(0, u8::MAX.into()),
        "u16" => return range(0, u16::MAX.into()),
        "u32" => return range(0, u32::MAX),
        "i8" => return range(i8::MIN.into(), i8::MAX as u32),
        "i16" => return range(i16::MIN.into(), i16::MAX as u32),
        "i32" => return range(i32::MIN.into(), i32::MAX as u32),
        "u64" | "usize" => "a whole number from 0 up (64 bits)",
        "i64" | "isize" => "a whole number (64 bits)",
        "u128" => "a whole number from 0 up",
        "i128" => "a whole number",
        "f32" | "f64" => "a number",
        "a boolean" => "`true` or `false`",
        "a string" => TEXT,
        "path string" => "a path",
        "a sequence" => LIST,
        "struct Duration" => DURATION,
        "variant identifier" => "a name",
        _ if expected.starts_with("a nonzero u") => "a whole number from 1 up",
        _ if expected == "a map" || expected.starts_with("struct ") => MAP,
        _ if expected.starts_with("internally tagged enum ") => MAP,
        _ => expected,
    };
    words.to_owned()
}

impl de::Error for ReadError {
    fn custom<T: Display>(message: T) -> Self {
        let message = message.to_string();
        // How a struct with both `flatten` and `deny_unknown_fields` reports a key.
        match message.strip_prefix("unknown field `").and_then(|rest| rest.strip_suffix('`')) {
            Some(key) => Self::unknown_field(key, &[]),
            None => Cause::Other(message).into(),
        }
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let expected = in_plain_words(&expected.to_string());
        if found != Unexpected::NewtypeStruct {
            return Cause::Mismatch { expected, found: Some(found.to_string()) }.into();
        }
        PROBE_READ.set(true);
        Cause::Probed { expected }.into()
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn invalid_length(length: usize, expected: &dyn Expected) -> Self {
        Cause::Other(format!("expected {expected}, found a list of {length}")).into()
    }

    fn unknown_variant(name: &str, valid: &'static [&'static str]) -> Self {
        Cause::UnknownVariant { name: name.to_owned(), valid }.into()
    }

    fn unknown_field(key: &str, valid: &'static [&'static str]) -> Self {
        Cause::UnknownKey { key: key.to_owned(), valid: valid.to_vec() }.into()
    }

    fn missing_field(key: &'static str) -> Self {
        Cause::MissingKey(key).into()
    }

    fn duplicate_field(key: &'static str) -> Self {
        Cause::DuplicateField(key).into()
    }
}

/// Users' own `Deserialize` code may wrap this text in an error of its own.
impl Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cause::Mismatch { expected, .. } | Cause::Probed { expected } => {
                write!(f, "expected {expected}")
            }
            Cause::UnknownKey { key, .. } => write!(f, "unknown key `{}`", Name(key)),
            Cause::UnknownVariant { name, .. } => write!(f, "unknown value `{}`", Name(name)),
            Cause::MissingKey(key) => write!(f, "the key `{key}` is missing; add it"),
            Cause::DuplicateField(key) => write!(f, "`{key}` is given under two names; keep one"),
            Cause::SameKey { first, second } => {
                write!(f, "`{first}` and `{second}` are two names of one key; keep one")
            }
            Cause::Other(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for ReadError {}
