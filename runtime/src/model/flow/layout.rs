//! The flows of a graph, as data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::edges::EdgeKind;
use crate::model::lineage::Between;
use crate::model::name::NodeIndex;
use crate::model::policy::Policy;

/// What the planning of flows asks about a node.
#[derive(Clone, Copy)]
pub(crate) struct NodeFacts<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) concurrency: usize,
    pub(crate) between: &'a [Between],
    pub(crate) passes_whole: bool,
    pub(crate) kept: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Flows {
    pub(super) has_streams: bool,
    pub(crate) flows: Vec<FlowPlan>,
    pub(crate) levels: Vec<Level>,
    /// Within a flow, each comes after those that it reads.
    pub(crate) stages: Vec<StagePlan>,
    /// The nodes that take a stream whole although they could take it item by item, each with the dep
    /// that would otherwise wait for the stream while the stream waits for the node.
    pub(crate) buffered: BTreeMap<NodeIndex, NodeIndex>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FlowPlan {
    /// The stage of its source. A fan-out over whole lists has none.
    pub(crate) source: Option<u32>,
    /// The level of its items.
    pub(crate) top: u32,
    /// How many items may be under way.
    pub(crate) window: usize,
    /// Its stages and readers.
    pub(crate) stages: Vec<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Level {
    pub(crate) flow: u32,
    /// The stage whose `flatten` makes its rows.
    pub(crate) made_by: Option<u32>,
    /// The stage of each column that is not the element.
    pub(crate) stages: Vec<u32>,
    /// The columns whose lists are needed in one piece, each with its stage.
    pub(crate) collected: Vec<(u32, u32)>,
}

/// A column of a level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Spot {
    pub(crate) level: u32,
    pub(crate) column: u32,
}

/// A node that has items, reads a stream, or both.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StagePlan {
    pub(crate) node: NodeIndex,
    /// The column in which it works. A source has one only if it is a reader too.
    pub(crate) work: Option<Spot>,
    /// The flow whose source it is.
    pub(crate) feeds: Option<u32>,
    /// It takes the items of `work` one after the other, in one attempt.
    pub(crate) is_reader: bool,
    /// Its output is a stream.
    pub(crate) streams: bool,
    /// Its output is needed in one piece.
    pub(crate) is_collected: bool,
    /// The level of what it flattens to, if any stage or reader works there.
    pub(crate) below: Option<u32>,
    /// How many stages lie before it. Later stages are served first.
    pub(crate) depth: u32,
    pub(crate) ties: Vec<Tie>,
    /// How many of them reach down.
    pub(crate) ties_down: u32,
    /// Those whose ties wait for this stage's column.
    pub(crate) followers: Vec<Follower>,
}

/// What each item of a stage needs of one dep.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Tie {
    pub(crate) dep: NodeIndex,
    /// `Order` for a cleanup that only waits.
    pub(crate) kind: EdgeKind,
    /// Which of the node's inputs it is.
    pub(crate) slot: usize,
    pub(crate) reach: Reach,
}

/// The way from an item to what it needs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Reach {
    /// To a column of the row so many levels above its own.
    Up { levels: u32, column: u32 },
    /// To a column of all the rows that are reached through these columns of `flatten`.
    Down { through: Vec<u32>, column: u32 },
    /// To positions of a whole list.
    Whole(Between),
}

/// The way from a finished item to those that may have waited for it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Follower {
    /// It reaches up to here, from the rows below these columns.
    Below { stage: u32, through: Vec<u32> },
    /// It reaches down from so many levels above: to here, or `further` into what is made here.
    Above { stage: u32, levels: u32, further: bool },
}

impl StagePlan {
    /// Whether it has an attempt for each item or batch.
    pub(crate) fn fans_out(&self) -> bool {
        self.work.is_some() && !self.is_reader
    }

    /// Whether it fans out over whole lists.
    pub(crate) fn is_over_lists(&self) -> bool {
        self.fans_out() && !self.streams
    }
}

impl Flows {
    pub(crate) fn has_streams(&self) -> bool {
        self.has_streams
    }

    pub(crate) fn flow_of(&self, spot: Spot) -> u32 {
        self.levels[spot.level as usize].flow
    }

    /// The column of `flatten` that makes the rows of a level.
    pub(super) fn maker_of(&self, level: u32) -> Option<Spot> {
        self.stages[self.levels[level as usize].made_by? as usize].work
    }

    /// The columns of `flatten` that lead from one level down to another, if that lies below.
    pub(super) fn way_down(&self, top: u32, mut bottom: u32) -> Option<Vec<Spot>> {
        let mut way = Vec::new();
        while bottom != top {
            let maker = self.maker_of(bottom)?;
            way.push(maker);
            bottom = maker.level;
        }
        way.reverse();
        Some(way)
    }
}
