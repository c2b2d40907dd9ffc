//! Plain data, which every other layer shares.

pub(crate) mod duration;
pub(crate) mod edges;
pub(crate) mod event;
pub(crate) mod failure;
pub(crate) mod flow;
pub(crate) mod items;
pub(crate) mod kind;
pub(crate) mod lineage;
pub(crate) mod name;
pub(crate) mod options;
pub(crate) mod policy;
pub(crate) mod pool;
pub(crate) mod portable;
pub(crate) mod problem;
pub(crate) mod race;
pub(crate) mod random;
pub(crate) mod record;
pub(crate) mod rerun;
pub(crate) mod serial;
pub(crate) mod states;
pub(crate) mod sync;
pub(crate) mod text;
pub(crate) mod time;
pub(crate) mod topology;
pub(crate) mod usage;
pub(crate) mod value;
