//! Writes a message, in the same bytes as Python's `msgpack`.

use super::key::{Key, key};
use super::{EncodeError, Message};

/// The generated `encode` method.
#[track_caller]
pub fn encode(message: &impl Message) -> Vec<u8> {
    match message.try_encode() {
        Ok(bytes) => bytes,
        Err(error) => panic!("{error}"),
    }
}

/// Collects the entries of a message. The header comes last, as `omit_none` decides their number.
pub struct MapWriter {
    kind: &'static str,
    entries: u32,
    body: Result<Vec<u8>, EncodeError>,
}

impl MapWriter {
    /// A map that holds the key `type`.
    pub fn new(kind: &'static str) -> Self {
        let mut map = Self { kind, entries: 0, body: Ok(Vec::new()) };
        map.entry(&key("type", None, None), &kind.to_owned());
        map
    }

    /// Adds a field.
    pub fn entry<T>(&mut self, key: &Key<T>, value: &T) {
        let Ok(body) = &mut self.body else { return };
        self.entries += 1;
        rmp::encode::write_str(body, key.name).expect("a Vec takes any bytes");
        if let Err(cause) = (key.write)(value, body) {
            self.body = Err(EncodeError { kind: self.kind, key: key.name, cause });
        }
    }

    /// The message, or the first error.
    pub fn finish(self) -> Result<Vec<u8>, EncodeError> {
        let mut bytes = Vec::new();
        rmp::encode::write_map_len(&mut bytes, self.entries).expect("a Vec takes any bytes");
        bytes.append(&mut self.body?);
        Ok(bytes)
    }
}
