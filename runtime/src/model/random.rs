//! Randomness as a function of its inputs, and the one source of fresh seeds.

use std::hash::{BuildHasher, RandomState};

/// A well-spread number that depends only on `seed` and `parts` (SplitMix64 over each part).
/// Unlike a generator's next number, it is the same in whatever order callers ask.
pub(crate) fn mix(seed: u64, parts: impl IntoIterator<Item = u64>) -> u64 {
    parts.into_iter().fold(seed, |state, part| {
        let mut z = state.wrapping_add(0x9e37_79b9_7f4a_7c15).wrapping_add(part.rotate_left(32));
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    })
}

/// Maps a number from [`mix`] evenly to `0.0..1.0`.
pub(crate) fn unit(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

/// A number that differs on every call, in every process.
pub(crate) fn fresh() -> u64 {
    RandomState::new().hash_one(0u8)
}
