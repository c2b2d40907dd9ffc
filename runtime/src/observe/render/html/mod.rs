//! The HTML report: an observer records a run, and one self-contained page shows it.

mod data;
mod recording;
mod report;

pub use report::HtmlReport;
