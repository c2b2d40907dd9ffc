//! Graphs: one way to build them and one validator, for attributes, pipeline files and closures.
//!
//! A [`Draft`] collects nodes and becomes a [`Graph`], which never changes. A [`Plan`] is a graph
//! and its [`Settings`], checked and ready to run.

mod builder;
mod closure;
mod draft;
mod inputs;
mod joins;
mod leases;
mod node;
#[cfg(feature = "yaml")]
mod on_load;
#[cfg_attr(not(feature = "yaml"), path = "absent/overrides.rs")]
mod overrides;
mod params;
mod plan;
mod pools;
mod resources;
pub(crate) mod rules;
mod select;
mod settings;
mod validate;

use std::sync::Arc;

pub use builder::{Builder, NodeOptions};
pub(crate) use draft::Draft;
pub use inputs::{Inputs, Node, OptionOf, OutcomeOf, WithContext};
pub(crate) use plan::Plan;
pub(crate) use resources::Resource;
pub(crate) use settings::{Settings, Target};

pub(crate) use self::node::NodeDef;
use self::node::{Code, Row};
use crate::model::edges::Edges;
use crate::model::name::{Names, NodeId, NodeIndex};
use crate::model::problem::Problem;
use crate::op::{Link, OpDef};

/// Nodes and the edges between them. It may be invalid, which [`Plan::new`] finds out.
pub(crate) struct Graph {
    pub(crate) names: Arc<Names>,
    nodes: Vec<Row>,
    /// Those that are not [bare](NodeDef::is_bare), so that no check passes over a million that are.
    not_bare: Vec<NodeIndex>,
    /// Shared with the graphs that are narrowed from this one.
    code: Arc<Code>,
    pub(crate) deps: Arc<Edges>,
    /// What went wrong while it was built.
    pub(crate) problems: Vec<Problem>,
    /// Every edge leads to an earlier node, so there is no cycle.
    in_order: bool,
    /// Tells the handles of its builder from those of others.
    pub(crate) tag: u32,
}

impl Graph {
    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn ids(&self) -> impl DoubleEndedIterator<Item = NodeIndex> + Clone + use<> {
        NodeIndex::all(self.len())
    }

    #[inline]
    pub(crate) fn node(&self, node: NodeIndex) -> NodeDef<'_> {
        self.code.node(&self.nodes[node.index()])
    }

    pub(crate) fn name(&self, node: NodeIndex) -> &str {
        self.names.get(node)
    }

    /// The name as a value of its own, for events and contexts.
    pub(crate) fn public_id(&self, node: NodeIndex) -> NodeId {
        NodeId::new(&self.names, node)
    }

    fn not_bare(&self) -> impl Iterator<Item = NodeIndex> {
        self.not_bare.iter().copied()
    }

    /// The nodes that are ops.
    pub(crate) fn ops(&self) -> impl Iterator<Item = (NodeIndex, &OpDef)> {
        self.not_bare().filter_map(|node| Some((node, self.node(node).op()?)))
    }

    /// The nodes of one op. A pipeline file may have several.
    pub(crate) fn nodes_of(&self, link: &Link) -> impl Iterator<Item = NodeIndex> {
        self.ops().filter(move |(_, op)| op.link == link).map(|(node, _)| node)
    }
}
