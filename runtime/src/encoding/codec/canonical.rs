//! The form of an encoded value that is hashed: maps and sets sorted by their entries' bytes.
//!
//! Stored values are not in this form, so that a map comes back in the order that it had.

use super::CodecError;
use super::format::{MAX_DEPTH, Reader, Tag};

pub(super) fn form(bytes: &[u8]) -> Result<Vec<u8>, CodecError> {
    let mut input = Reader::open(bytes)?;
    let mut out = Vec::with_capacity(bytes.len());
    copy_value(&mut input, &mut out, 0)?;
    input.finish()?;
    Ok(out)
}

fn copy_value(input: &mut Reader<'_>, out: &mut Vec<u8>, depth: usize) -> Result<(), CodecError> {
    if depth > MAX_DEPTH {
        return Err(CodecError::TooDeep);
    }
    let tag = copy_head(input, out)?;
    match tag {
        Tag::Some | Tag::Variant => return copy_value(input, out, depth + 1),
        Tag::Seq | Tag::OrderedMap => {
            while !input.eat(Tag::End) {
                copy_value(input, out, depth + 1)?;
            }
        }
        Tag::Set | Tag::Map => {
            let (start, mut entries) = (out.len(), Vec::new());
            while !input.eat(Tag::End) {
                let from = out.len() - start;
                copy_value(input, out, depth + 1)?;
                if tag == Tag::Map {
                    copy_value(input, out, depth + 1)?;
                }
                entries.push(from..out.len() - start);
            }
            let unsorted = out.split_off(start);
            entries.sort_unstable_by_key(|entry| &unsorted[entry.clone()]);
            for entry in entries {
                out.extend_from_slice(&unsorted[entry]);
            }
        }
        _ => return Ok(()),
    }
    out.push(Tag::End as u8);
    Ok(())
}

/// Copies a tag and whatever follows it, short of nested values.
fn copy_head(input: &mut Reader<'_>, out: &mut Vec<u8>) -> Result<Tag, CodecError> {
    use Tag::*;
    let before = input.rest;
    let tag = input.tag()?;
    match tag {
        End => return Err(CodecError::Damaged),
        Unit | False | True | None | Some | Seq | Set | Map | OrderedMap => {}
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
