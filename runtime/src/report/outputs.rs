//! The outputs that a report has kept.

use std::sync::Arc;

use super::error::Error;
use super::whole::Report;
use crate::graph::{Node, Target};
use crate::model::name::NodeIndex;
use crate::model::text::quoted_list;
use crate::model::value::{Type, Value};
use crate::op::Op;

impl Report {
    /// The output of an op.
    ///
    /// # Errors
    ///
    /// If the op was not part of the run, did not succeed, or its output was not kept; or if a
    /// pipeline file used it twice, and neither node has the op's own name.
    pub fn output<O: Op>(&self) -> Result<&O::Output, Error> {
        self.output_at(self.node_of::<O>()?)
    }

    /// Like [`Report::output`], for an output that is to outlive the report.
    ///
    /// # Errors
    ///
    /// As for [`Report::output`].
    pub fn output_arc<O: Op>(&self) -> Result<Arc<O::Output>, Error> {
        let node = self.node_of::<O>()?;
        let output = Arc::clone(self.value_at(node)?);
        output.downcast().map_err(|_| self.mismatch::<O::Output>(node))
    }

    fn node_of<O: Op>(&self) -> Result<NodeIndex, Error> {
        let (graph, name) = (self.graph(), O::link().name);
        let nodes: Vec<NodeIndex> = graph.nodes_of(O::link()).collect();
        match (&nodes[..], nodes.iter().find(|&&node| graph.name(node) == name)) {
            ([], _) => Err(Error::no_output(format!("`{name}` was not part of this run"))),
            ([node], _) | (_, Some(node)) => Ok(*node),
            _ => Err(Error::no_output(format!(
                "`{name}` ran as {}; pick one with `output_of`",
                quoted_list(nodes.iter().map(|&node| graph.name(node)))
            ))),
        }
    }

    /// The output of the node with this id.
    ///
    /// # Errors
    ///
    /// As for [`Report::output`], and if the output is not a `T`.
    pub fn output_of<T: 'static>(&self, id: &str) -> Result<&T, Error> {
        let nodes = self.graph().resolve(&Target::Name(id.to_owned()));
        self.output_at(nodes.map_err(|problem| Error::no_output(problem.to_string()))?[0])
    }

    /// The output of a node that a [`Builder`](crate::builder::Builder) made.
    ///
    /// # Errors
    ///
    /// As for [`Report::output`].
    pub fn node_output<T: 'static>(&self, node: Node<T>) -> Result<&T, Error> {
        let plan = &self.facts().plan;
        match (node.tag == plan.whole.tag).then(|| plan.selected(node.id)).flatten() {
            Some(node) => self.output_at(node),
            None => Err(Error::no_output("the node was not part of this run".to_owned())),
        }
    }

    fn output_at<T: 'static>(&self, node: NodeIndex) -> Result<&T, Error> {
        self.value_at(node)?.downcast_ref().ok_or_else(|| self.mismatch::<T>(node))
    }

    fn mismatch<T: 'static>(&self, node: NodeIndex) -> Error {
        let (name, ty) = (self.graph().name(node), Type::of::<T>());
        Error::no_output(format!("the output of `{name}` is not a `{ty}`"))
    }

    fn value_at(&self, node: NodeIndex) -> Result<&Value, Error> {
        let (facts, name) = (self.facts(), self.graph().name(node));
        let message = match (facts.outputs.get(&node), facts.failures.get(&node)) {
            (_, Some(failure)) => format!("`{name}` has no output: {failure:#}"),
            (Some(value), _) => return Ok(value),
            (None, None) => format!(
                "the output of `{name}` was dropped once its readers had finished; \
                 make it a target, or ask the workflow to `keep` it"
            ),
        };
        Err(Error::no_output(message))
    }
}
