//! Which nodes pass items to each other one by one, and where each item's parts are kept meanwhile.
//!
//! A **flow** is a source with all the stages and readers of its stream. A fan-out over whole lists is
//! a flow of one stage. An item under way is a tree of rows: one for itself, and one for each element
//! that `flatten` made from it. A row has its element in column 0, and a column for each stage or reader
//! of its level. The row of an item of whole lists has no element.

mod layout;
mod plan;
mod streaming;

pub(crate) use layout::{Flows, Follower, NodeFacts, Reach, Spot, StagePlan};
