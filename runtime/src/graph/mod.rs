//! Graphs: one way to build them and one validator, for attributes, pipeline files and closures.
//!
//! A [`Draft`] collects nodes and becomes a [`Graph`], which never changes. A [`Plan`] is a graph
//! and its [`Settings`], checked and ready to run.

mod builder;
mod closure;
mod draft;
mod inputs;
mod params;
mod plan;
mod resources;
mod select;
mod settings;
#[cfg(feature = "yaml")]
mod stages;
mod validate;

use std::sync::Arc;

pub use builder::{Builder, NodeOptions};
pub(crate) use draft::Draft;
pub use inputs::{Inputs, Node, OptionOf, OutcomeOf, WithContext};
#[cfg(feature = "profiler")]
pub(crate) use plan::DEFAULT_CONCURRENCY;
pub(crate) use plan::Plan;
pub(crate) use resources::Resource;
pub(crate) use settings::{Settings, Target};

use crate::data::name::{Names, NodeId, NodeName};
use crate::data::problem::Problem;
use crate::data::topology::{Class, Edges};
use crate::op::{Body, Link, OpDef, Options, Place};

/// Nodes and the edges between them. It may be invalid, which [`Plan::new`] finds out.
pub(crate) struct Graph {
    pub(crate) names: Arc<Names>,
    pub(crate) nodes: Vec<NodeDef>,
    pub(crate) deps: Arc<Edges>,
    /// What went wrong while it was built.
    problems: Vec<Problem>,
    /// Every edge leads to an earlier node, so there is no cycle.
    in_order: bool,
    /// Tells the handles of its builder from those of others.
    pub(crate) tag: u32,
}

/// One node's code and options.
#[derive(Clone)]
pub(crate) struct NodeDef {
    pub(crate) body: Arc<dyn Body>,
    /// Which of the body's closures it is.
    pub(crate) slot: u32,
    /// `None` for a closure with the default options, which keeps huge graphs small.
    options: Option<Arc<Options>>,
    pub(crate) class: Class,
    /// Its calls need params, resources or a context.
    pub(crate) extras: bool,
}

impl NodeDef {
    pub(crate) fn options(&self) -> &Options {
        static DEFAULT: Options = Options::DEFAULT;
        self.options.as_deref().unwrap_or(&DEFAULT)
    }

    /// The descriptor, if it is an op.
    pub(crate) fn op(&self) -> Option<&OpDef> {
        self.options.as_ref().and_then(|_| self.body.op())
    }

    /// Its stage in a pipeline file, else its code.
    pub(crate) fn place(&self) -> Place<'_> {
        self.options().place.as_deref().map_or_else(|| self.body.place(), Place::File)
    }
}

impl Graph {
    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + Clone + use<> {
        NodeId::all(self.len())
    }

    pub(crate) fn node(&self, node: NodeId) -> &NodeDef {
        &self.nodes[node.index()]
    }

    pub(crate) fn name(&self, node: NodeId) -> &str {
        self.names.get(node)
    }

    /// The name as a value of its own, for events and contexts.
    pub(crate) fn shared_name(&self, node: NodeId) -> NodeName {
        NodeName::new(&self.names, node)
    }

    /// The nodes that are ops.
    pub(crate) fn ops(&self) -> impl Iterator<Item = (NodeId, &OpDef)> {
        self.ids().filter_map(|node| Some((node, self.node(node).op()?)))
    }

    /// The nodes of one op. A pipeline file may have several.
    pub(crate) fn nodes_of(&self, link: &Link) -> impl Iterator<Item = NodeId> {
        self.ops().filter(move |(_, op)| op.link == link).map(|(node, _)| node)
    }
}
