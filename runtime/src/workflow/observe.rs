//! Looking at a workflow and its runs.

use super::Workflow;
use crate::observe::render::Diagram;
use crate::report::Error;

impl Workflow {
    /// The graph of the nodes that a run would have, to be drawn.
    ///
    /// # Errors
    ///
    /// If the workflow is invalid, as for [`Workflow::check`].
    pub fn diagram(&self) -> Result<Diagram, Error> {
        Ok(Diagram::of(self.plan()?))
    }
}

#[cfg(feature = "profiler")]
impl Workflow {
    /// Lets `profiler` see every run of this workflow. While it is idle, no event is even made.
    /// It needs the feature `profiler`.
    pub fn profiler(mut self, profiler: &crate::observe::profiler::Profiler) -> Workflow {
        self.observers.push(std::sync::Arc::new(profiler.clone()));
        self
    }

    /// Has `html` record the runs of this workflow. It needs the feature `profiler`.
    pub fn html_report(mut self, html: &crate::observe::render::HtmlReport) -> Workflow {
        self.observers.push(std::sync::Arc::new(html.clone()));
        self
    }
}
