//! What a run leaves behind: its report, its outputs, or an error.

mod critical;
mod dry_run;
mod error;
mod facts;
mod node;
mod outputs;
mod run;
mod summary;
mod usage;
mod whole;

pub use critical::CriticalPath;
pub(crate) use dry_run::Outlook;
pub use dry_run::{DryRun, DryRunNode, Verdict};
pub use error::{Error, ErrorKind};
pub(crate) use facts::Facts;
pub(crate) use node::Children;
pub use node::{ChildReport, NodeReport};
pub use run::Run;
#[cfg(feature = "cli")]
pub(crate) use usage::PoolUsage;
pub(crate) use usage::Usage;
#[cfg(any(feature = "profiler", all(feature = "cli", feature = "journal")))]
pub(crate) use usage::spending;
pub use whole::Report;
