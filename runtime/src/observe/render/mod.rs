//! Pictures of workflows and of runs.
//!
//! ```
//! use opweave::{Workflow, op};
//!
//! #[op]
//! fn warp() {}
//!
//! #[op(deps = [warp])]
//! fn weft() {}
//!
//! let diagram = Workflow::of::<weft>().diagram()?;
//! assert!(diagram.mermaid().starts_with("flowchart LR"));
//! assert!(diagram.svg()?.contains("weft"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! With the feature `profiler`, `HtmlReport` makes a page that shows where a run's time went.

mod build;
mod diagram;
#[cfg(feature = "profiler")]
mod html;
mod layout;
mod source;
mod svg;

pub use diagram::Diagram;
#[cfg(feature = "profiler")]
pub use html::HtmlReport;
pub use layout::SvgError;
