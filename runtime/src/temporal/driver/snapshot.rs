//! A run's state, packed to be the input of a history.

use std::sync::Arc;

use miniz_oxide::DataFormat;
use miniz_oxide::deflate::core::{CompressorOxide, TDEFLFlush, TDEFLStatus, compress_to_output};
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
        Self::pack(driver).or_else(|_| {
            driver.log.shrink(0);
            Self::pack(driver)
        })
    }

    /// It gives up as soon as the message is full, since packing a huge state to its end would outlast
    /// the workflow task, again and again.
    fn pack(driver: &Driver) -> Result<Self, usize> {
        let encoded = encode(driver).map_err(|_| usize::MAX)?;
        let (mut packer, mut state) = (CompressorOxide::default(), Vec::new());
        packer.set_format_and_level(DataFormat::Raw, LEVEL);
        let (status, _) = compress_to_output(&mut packer, &encoded, TDEFLFlush::Finish, |bytes| {
            state.extend_from_slice(bytes);
            state.len().div_ceil(3) * 4 <= MAX_MESSAGE
        });
        match status {
            TDEFLStatus::Done => Ok(Self { format: Format, state: state.into() }),
            _ => Err(encoded.len()),
        }
    }

    pub(in crate::temporal) fn unpack(&self) -> Result<Driver, String> {
        let state = decompress_to_vec_with_limit(&self.state, MAX_UNPACKED);
        decode(&state.map_err(|error| error.to_string())?).map_err(|error| error.to_string())
    }
}
