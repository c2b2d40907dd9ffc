//! A run that succeeded.

use std::sync::Arc;

use super::{Error, Report};
use crate::graph::Node;
use crate::op::Op;

/// A run in which every node succeeded or was skipped.
#[derive(Debug, Clone)]
pub struct Run(pub(super) Report);

impl Report {
    /// What the caller of the run gets.
    pub(crate) fn into_result(self) -> Result<Run, Error> {
        if self.is_ok() { Ok(Run(self)) } else { Err(Error::of_run(self)) }
    }
}

impl Run {
    /// The id of the run.
    pub fn id(&self) -> &str {
        self.0.run_id()
    }

    /// How each node ended.
    pub fn report(&self) -> &Report {
        &self.0
    }

    /// The output of an op. Only those of the targets are kept, unless the workflow was asked to
    /// [`keep`](crate::Workflow::keep) more.
    ///
    /// # Errors
    ///
    /// See [`Report::output`].
    pub fn output<O: Op>(&self) -> Result<&O::Output, Error> {
        self.0.output::<O>()
    }

    /// Takes the output of an op out of the run, which it ends.
    ///
    /// # Errors
    ///
    /// As for [`Report::output`], and if something else still holds the output: a clone of this
    /// run or of its report, an `Arc` that an op has kept, or the workflow that provided it.
    pub fn into_output<O: Op>(self) -> Result<O::Output, Error> {
        let output = self.0.output_arc::<O>()?;
        drop(self);
        Arc::into_inner(output).ok_or_else(|| {
            let name = O::link().name;
            Error::no_output(format!(
                "the output of `{name}` is shared; use `report().output_arc()`"
            ))
        })
    }

    /// The output of the node with this id.
    ///
    /// # Errors
    ///
    /// See [`Report::output_of`].
    pub fn output_of<T: 'static>(&self, id: &str) -> Result<&T, Error> {
        self.0.output_of(id)
    }

    /// The output of a node that a [`Builder`](crate::builder::Builder) made.
    ///
    /// # Errors
    ///
    /// See [`Report::node_output`].
    pub fn node_output<T: 'static>(&self, node: Node<T>) -> Result<&T, Error> {
        self.0.node_output(node)
    }

    /// The value under `key` in the map that the ops shared, if there is one and it is a `T`.
    pub fn shared<T: Send + Sync + 'static>(&self, key: &str) -> Option<Arc<T>> {
        self.0.shared(key)
    }
}
