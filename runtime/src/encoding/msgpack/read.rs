//! Reads a message, whose keys may come in any order.

use std::str::FromStr;

use super::key::{Key, key};
use super::{DecodeError, scan};
use crate::model::kind::UnknownKind;

const NIL: &[u8] = &[0xc0];

/// A well-formed MessagePack map. Each look-up scans it, so unknown keys cost no memory.
pub struct MapReader<'a> {
    entries: &'a [u8],
}

impl<'a> MapReader<'a> {
    /// Checks that `bytes` are one map and no more.
    pub fn new(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let mut entries = bytes;
        let count = rmp::decode::read_map_len(&mut entries).map_err(|_| DecodeError::NotAMap)?;
        let mut rest = entries;
        for _ in 0..u64::from(count) * 2 {
            scan::value(&mut rest)?;
        }
        match rest.len() {
            0 => Ok(Self { entries }),
            extra => Err(DecodeError::TrailingBytes(extra)),
        }
    }

    /// The kind that the key `type` names.
    pub fn kind<K: FromStr<Err = UnknownKind>>(&self) -> Result<K, DecodeError> {
        Ok(self.get(&key::<String>("type", None, None))?.parse()?)
    }

    /// The value of a field.
    pub fn get<T>(&self, key: &Key<T>) -> Result<T, DecodeError> {
        let Some(bytes) = self.find(key.name)? else {
            let value = key.if_missing.map(|default| default()).or_else(key.absent);
            return value.ok_or(DecodeError::MissingKey(key.name));
        };
        // A type that has a nil of its own reads it first, so that it comes back as it was sent.
        (key.read)(bytes).or_else(|cause| match key.if_nil.or(key.if_missing) {
            Some(default) if bytes == NIL => Ok(default()),
            None if bytes == NIL => Err(DecodeError::InvalidValue {
                key: key.name,
                cause: "nil, but the field is no option and has no default".to_owned(),
            }),
            _ => Err(DecodeError::InvalidValue { key: key.name, cause }),
        })
    }

    fn find(&self, name: &'static str) -> Result<Option<&'a [u8]>, DecodeError> {
        let (mut rest, mut found) = (self.entries, None);
        while !rest.is_empty() {
            let (mut key, value) = (scan::value(&mut rest)?, scan::value(&mut rest)?);
            let matches = rmp::decode::read_str_len(&mut key).is_ok() && key == name.as_bytes();
            if matches && found.replace(value).is_some() {
                return Err(DecodeError::DuplicateKey(name));
            }
        }
        Ok(found)
    }
}
