//! Keeping results beyond a run.

#[cfg(any(feature = "journal", feature = "temporal"))]
#[cfg_attr(not(feature = "journal"), allow(dead_code))]
pub(crate) mod elements;
#[cfg(feature = "journal")]
pub(crate) mod files;
#[cfg(feature = "journal")]
pub mod journal;
#[cfg_attr(not(feature = "journal"), allow(dead_code))]
pub(crate) mod seam;
#[cfg(any(feature = "journal", feature = "temporal"))]
#[cfg_attr(not(feature = "journal"), allow(dead_code))]
pub(crate) mod values;

#[cfg(any(feature = "journal", feature = "temporal"))]
pub(crate) use elements::shown;
pub(crate) use seam::{
    ChildOpening, Commit, Lookup, PoolCharge, Recalled, Store, StoredItem, charged_at,
};

/// Without a feature that stores results, no element has an encoding to be shown in.
#[cfg(not(any(feature = "journal", feature = "temporal")))]
pub(crate) fn shown(
    _: &crate::graph::Plan,
    _: crate::model::name::NodeIndex,
    _: &[crate::op::Input],
    _: &[Lookup],
) -> Vec<Option<String>> {
    Vec::new()
}
