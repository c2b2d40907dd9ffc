//! Plain data, which every other layer shares.

pub(crate) mod duration;
pub(crate) mod text;
