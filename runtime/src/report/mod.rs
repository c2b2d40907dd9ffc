//! What a run leaves behind: its report, its outputs, or an error.

mod critical;
mod dry_run;
mod error;
mod facts;
mod node;
mod outputs;
mod run;
mod summary;
pub(crate) mod usage;
mod whole;

pub use critical::CriticalPath;
pub(crate) use dry_run::Outlook;
pub use dry_run::{DryRun, DryRunNode, Verdict};
pub use error::{Error, ErrorKind};
pub(crate) use facts::Facts;
pub(crate) use node::Children;
pub use node::{ChildReport, NodeReport};
pub use run::Run;
pub(crate) use usage::Usage;
pub use whole::Report;
