//! The content of a value: a hash of its encoding, with maps and sets sorted by their entries' bytes.
//!
//! Stored values are not in that form, so that a map comes back in the order that it had.

use super::format::{CodecError, MAX_DEPTH, Reader, Tag};

/// What is compared of a value. Two values are the same input if both parts are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Content {
    /// Blind to the order of a [`Tag::ListedMap`]. Idempotency keys are made of it, and format 1
    /// recorded it, so it must never change.
    pub(crate) hash: [u8; 32],
    /// A hash that sees that order too, if the value has such a map.
    pub(crate) order: Option<[u8; 32]>,
}

impl Content {
    pub(crate) fn of(encoded: &[u8]) -> Result<Content, CodecError> {
        let values = Reader::open(encoded)?.rest;
        let form = |keeps_order| {
            let (mut form, mut input) = (Form::new(values, keeps_order), Reader { rest: values });
            form.copy_value(&mut input, 0)?;
            input.finish().map(|()| form)
        };
        let sorted = form(false)?;
        let listed = sorted.has_listed_map.then(|| form(true)).transpose()?;
        let hash = |form: Form| blake3::hash(&form.out).into();
        Ok(Content { hash: hash(sorted), order: listed.map(hash) })
    }

    /// The same for a value in which there is nothing to sort.
    pub(super) fn of_sorted(encoded: &[u8]) -> Result<Content, CodecError> {
        Ok(Content { hash: blake3::hash(Reader::open(encoded)?.rest).into(), order: None })
    }
}

/// Finds the [`Content`] of a long sequence piece by piece.
#[derive(Default)]
pub(super) struct SeqHasher {
    /// `None` before the first elements.
    sorted: Option<Box<blake3::Hasher>>,
    /// Begins at the first listed map, up to which both forms are the same.
    listed: Option<Box<blake3::Hasher>>,
}

impl SeqHasher {
    pub(super) fn is_empty(&self) -> bool {
        self.sorted.is_none()
    }

    pub(super) fn add_elements(&mut self, elements: &[u8]) -> Result<(), CodecError> {
        let form = |keeps_order| {
            let (mut form, mut input) =
                (Form::new(elements, keeps_order), Reader { rest: elements });
            while !input.rest.is_empty() {
                form.copy_value(&mut input, 1)?;
            }
            Ok::<_, CodecError>(form)
        };
        let hasher = self.sorted.get_or_insert_with(|| {
            let mut hasher = Box::new(blake3::Hasher::new());
            hasher.update(&[Tag::Seq as u8]);
            hasher
        });
        let sorted = form(false)?;
        if sorted.has_listed_map {
            self.listed.get_or_insert_with(|| hasher.clone()).update(&form(true)?.out);
        } else if let Some(listed) = &mut self.listed {
            listed.update(&sorted.out);
        }
        hasher.update(&sorted.out);
        Ok(())
    }

    /// `rest` is the encoded value, without the elements that were added.
    pub(super) fn finish(mut self, rest: &[u8]) -> Result<Content, CodecError> {
        let (Some(_), [_version, _seq, elements @ .., _end]) = (&self.sorted, rest) else {
            return Content::of(rest);
        };
        self.add_elements(elements)?;
        let end =
            |mut hasher: Box<blake3::Hasher>| hasher.update(&[Tag::End as u8]).finalize().into();
        let hash = self.sorted.map(end).ok_or(CodecError::Damaged)?;
        Ok(Content { hash, order: self.listed.map(end) })
    }
}

/// The bytes that are hashed.
struct Form {
    out: Vec<u8>,
    /// Whether a listed map stays as it is, or is sorted like any map.
    keeps_order: bool,
    has_listed_map: bool,
}

impl Form {
    fn new(input: &[u8], keeps_order: bool) -> Form {
        Form { out: Vec::with_capacity(input.len()), keeps_order, has_listed_map: false }
    }

    fn copy_value(&mut self, input: &mut Reader<'_>, depth: usize) -> Result<(), CodecError> {
        if depth > MAX_DEPTH {
            return Err(CodecError::TooDeep);
        }
        let mut tag = copy_head(input, &mut self.out)?;
        self.has_listed_map |= tag == Tag::ListedMap;
        if tag == Tag::ListedMap && !self.keeps_order {
            tag = Tag::Map;
            self.out.pop();
            self.out.push(tag as u8);
        }
        match tag {
            Tag::Some | Tag::Variant => return self.copy_value(input, depth + 1),
            Tag::Seq | Tag::OrderedMap | Tag::ListedMap => {
                while !input.eat(Tag::End) {
                    self.copy_value(input, depth + 1)?;
                }
            }
            Tag::Set | Tag::Map => {
                let (start, mut entries) = (self.out.len(), Vec::new());
                while !input.eat(Tag::End) {
                    let from = self.out.len() - start;
                    self.copy_value(input, depth + 1)?;
                    if tag == Tag::Map {
                        self.copy_value(input, depth + 1)?;
                    }
                    entries.push(from..self.out.len() - start);
                }
                let unsorted = self.out.split_off(start);
                entries.sort_unstable_by_key(|entry| &unsorted[entry.clone()]);
                for entry in entries {
                    self.out.extend_from_slice(&unsorted[entry]);
                }
            }
            _ => return Ok(()),
        }
        self.out.push(Tag::End as u8);
        Ok(())
    }
}

/// Copies a tag and whatever follows it, short of nested values.
fn copy_head(input: &mut Reader<'_>, out: &mut Vec<u8>) -> Result<Tag, CodecError> {
    use Tag::*;
    let before = input.rest;
    let tag = input.tag()?;
    match tag {
        End => return Err(CodecError::Damaged),
        Unit | False | True | None | Some | Seq | Set | Map | OrderedMap | ListedMap => {}
        U8 => _ = input.array::<1>()?,
        F32 => _ = input.array::<4>()?,
        F64 => _ = input.array::<8>()?,
        U16 | U32 | U64 | U128 | I8 | I16 | I32 | I64 | I128 | Char => {
            input.unsigned::<u128>()?;
        }
        Str | Bytes | ByteSeq | UnitVariant | Variant => _ = input.bytes()?,
    }
    out.extend_from_slice(&before[..before.len() - input.rest.len()]);
    Ok(tag)
}
