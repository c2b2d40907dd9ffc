//! [`HtmlReport`]: keeps the latest run, and makes its page.

use std::fmt::{self, Debug};
use std::sync::{Arc, Mutex, Weak};

use super::data::{self, Finished};
use super::flow::Flow;
use super::lists::embedded;
use super::recording::Recording;
use crate::model::event::Event;
use crate::model::sync::lock;
use crate::observe::{LiveRun, Observer, RunInfo, Watcher};
use crate::report::Report;

/// Records runs, to show where the time of the latest went. It needs the feature `profiler`.
///
/// ```no_run
/// use opweave::Workflow;
/// use opweave::render::HtmlReport;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let html = HtmlReport::new();
/// let result = Workflow::all().html_report(&html).run().await;
/// if let Some(page) = html.page() {
///     std::fs::write("report.html", page)?;
/// }
/// result?;
/// # Ok(()) }
/// ```
///
/// Clones share what was recorded. It holds on to the latest run's [`Report`], outputs included.
#[derive(Clone, Default)]
pub struct HtmlReport(Arc<Mutex<Option<Arc<Finished>>>>);

impl HtmlReport {
    /// One that has recorded nothing yet.
    pub fn new() -> HtmlReport {
        HtmlReport::default()
    }

    /// The page of the run that ended last, whether or not it succeeded. `None` if none has.
    ///
    /// It is one file that loads nothing from elsewhere.
    pub fn page(&self) -> Option<String> {
        let run = lock(&self.0).clone()?;
        let graph = run.report.diagram().svg().unwrap_or_else(|limit| format!("<p>{limit}</p>"));
        let data = embedded(&data::of(&run));
        let script =
            concat!(include_str!("page.js"), include_str!("rates.js"), include_str!("timeline.js"));
        // Filled in one pass, so that a `{{}}` in a node's id or error stays text.
        let holes = [include_str!("page.css"), &graph, &data, script, ""];
        let parts = include_str!("page.html").split("{{}}");
        Some(parts.zip(holes).flat_map(<[&str; 2]>::from).collect())
    }
}

impl Debug for HtmlReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HtmlReport").finish_non_exhaustive()
    }
}

impl Observer for HtmlReport {
    fn watch(&self, _: &RunInfo<'_>) -> Box<dyn Watcher> {
        let (recording, flow) = Default::default();
        Box::new(Recorder { html: self.clone(), recording, flow })
    }
}

struct Recorder {
    html: HtmlReport,
    recording: Recording,
    flow: Flow,
}

impl Watcher for Recorder {
    fn event(&mut self, event: &Event) {
        self.recording.add(event);
        self.flow.add(event);
    }

    fn attach(&mut self, run: Weak<dyn LiveRun>, _started: tokio::time::Instant) {
        self.flow.run = Some(run);
    }

    fn finish(self: Box<Self>, report: &Report) {
        let Recorder { html, mut recording, mut flow } = *self;
        flow.finish(report);
        recording.slices.sort_by_key(|slice| (slice.node, slice.start));
        let mut latest = lock(&html.0);
        let same_run = latest.as_ref().filter(|run| run.report.run_id() == report.run_id());
        let restarts = same_run.map_or(0, |run| run.restarts + 1);
        let earlier = latest.replace(Arc::new(Finished {
            report: report.clone(),
            recording,
            flow,
            restarts,
        }));
        // Its outputs have the user's destructors, which run outside of the lock.
        drop(latest);
        drop(earlier);
    }
}
