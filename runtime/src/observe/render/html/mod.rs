//! The HTML report: an observer records a run, and one self-contained page shows it.

mod curve;
mod data;
mod flow;
mod lists;
mod recording;
mod report;

pub use report::HtmlReport;
