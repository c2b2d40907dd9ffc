//! Finds where a MessagePack value ends, without allocating.
//!
//! serde reserves room for as many elements as a header claims. A value that has passed here
//! really holds them, so a short message cannot ask for much memory, nor for much stack.

use rmp::Marker;

use super::DecodeError;

pub(super) const MAX_DEPTH: usize = 128;

/// Splits one value of a message off the front of `rest`.
pub(super) fn value<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], DecodeError> {
    let start = *rest;
    skip(rest, 1)?;
    Ok(&start[..start.len() - rest.len()])
}

/// `depth` is the number of lists and maps around the value.
fn skip(rest: &mut &[u8], depth: usize) -> Result<(), DecodeError> {
    let (bytes, children) = match Marker::from_u8(take(rest, 1)?[0]) {
        Marker::Reserved => return Err(DecodeError::Malformed),
        Marker::Null | Marker::True | Marker::False | Marker::FixPos(_) | Marker::FixNeg(_) => {
            (0, 0)
        }
        Marker::U8 | Marker::I8 => (1, 0),
        Marker::U16 | Marker::I16 | Marker::FixExt1 => (2, 0),
        Marker::U32 | Marker::I32 | Marker::F32 => (4, 0),
        Marker::U64 | Marker::I64 | Marker::F64 => (8, 0),
        Marker::FixStr(len) => (len.into(), 0),
        Marker::Str8 | Marker::Bin8 => (length(rest, 1)?, 0),
        Marker::Str16 | Marker::Bin16 => (length(rest, 2)?, 0),
        Marker::Str32 | Marker::Bin32 => (length(rest, 4)?, 0),
        // An extension has a byte for its type before its data.
        Marker::FixExt2 => (3, 0),
        Marker::FixExt4 => (5, 0),
        Marker::FixExt8 => (9, 0),
        Marker::FixExt16 => (17, 0),
        Marker::Ext8 => (length(rest, 1)? + 1, 0),
        Marker::Ext16 => (length(rest, 2)? + 1, 0),
        Marker::Ext32 => (length(rest, 4)? + 1, 0),
        Marker::FixArray(len) => (0, len.into()),
        Marker::Array16 => (0, length(rest, 2)?),
        Marker::Array32 => (0, length(rest, 4)?),
        Marker::FixMap(len) => (0, u64::from(len) * 2),
        Marker::Map16 => (0, length(rest, 2)? * 2),
        Marker::Map32 => (0, length(rest, 4)? * 2),
    };
    take(rest, bytes)?;
    if children > 0 && depth == MAX_DEPTH {
        return Err(DecodeError::TooDeep);
    }
    (0..children).try_for_each(|_| skip(rest, depth + 1))
}

fn take<'a>(rest: &mut &'a [u8], count: u64) -> Result<&'a [u8], DecodeError> {
    usize::try_from(count)
        .ok()
        .and_then(|count| rest.split_off(..count))
        .ok_or(DecodeError::Malformed)
}

fn length(rest: &mut &[u8], width: u64) -> Result<u64, DecodeError> {
    Ok(take(rest, width)?.iter().fold(0, |length, &byte| length << 8 | u64::from(byte)))
}
