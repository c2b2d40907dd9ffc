//! A run's state, packed to be the input of a history.

use std::sync::Arc;

use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec_with_limit;
use serde::{Deserialize, Serialize};

use super::state::Driver;
use crate::encoding::codec::{decode, encode};
use crate::temporal::blob::{from_base64, to_base64};
use crate::temporal::wire::{Format, MAX_MESSAGE};

/// The fastest. A state is mostly the same few names, and shrinks well at any level.
const LEVEL: u8 = 1;
const MAX_UNPACKED: usize = 2 << 30;

#[derive(Serialize, Deserialize)]
pub(in crate::temporal) struct Snapshot {
    format: Format,
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    state: Arc<[u8]>,
}

impl Snapshot {
    /// A copy of `driver` that fits into a message, or else its size. The log makes way.
    pub(in crate::temporal) fn of(driver: &mut Driver) -> Result<Self, usize> {
        driver.log.shrink(MAX_MESSAGE);
        Self::pack(driver).or_else(|size| {
            if size > 2 * MAX_MESSAGE {
                return Err(size);
            }
            driver.log.shrink(0);
            Self::pack(driver)
        })
    }

    fn pack(driver: &Driver) -> Result<Self, usize> {
        let state = compress_to_vec(&encode(driver).map_err(|_| usize::MAX)?, LEVEL);
        match state.len().div_ceil(3) * 4 {
            size if size > MAX_MESSAGE => Err(size),
            _ => Ok(Self { format: Format, state: state.into() }),
        }
    }

    pub(in crate::temporal) fn unpack(&self) -> Result<Driver, String> {
        let state = decompress_to_vec_with_limit(&self.state, MAX_UNPACKED);
        decode(&state.map_err(|error| error.to_string())?).map_err(|error| error.to_string())
    }
}
