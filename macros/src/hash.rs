//! The hash of source. Journals store its values, so the method is fixed.

/// FNV-1a, 128 bits.
pub(crate) struct Hash(u128);

impl Hash {
    pub(crate) fn new() -> Hash {
        Hash(0x6c62_272e_07bb_0142_62b8_2175_6295_c58d)
    }

    pub(crate) fn number(&mut self, number: u128) {
        self.0 = (self.0 ^ number).wrapping_mul(0x0100_0000_0000_0000_0000_013b);
    }

    pub(crate) fn word(&mut self, word: &str) {
        // No UTF-8 text holds 0xff, so it keeps words apart.
        word.bytes().chain([0xff]).for_each(|byte| self.number(byte.into()));
    }

    pub(crate) fn value(&self) -> u128 {
        self.0
    }
}
