//! What a run leaves behind: its report, its outputs, or an error.

mod critical;
mod error;
mod facts;
mod node;
mod outputs;
mod run;
mod summary;
mod usage;
mod whole;

pub use critical::CriticalPath;
pub use error::{Error, ErrorKind};
pub(crate) use facts::Facts;
pub use node::NodeReport;
pub use run::Run;
pub(crate) use usage::Usage;
#[cfg_attr(not(feature = "full"), allow(unused_imports))]
pub(crate) use usage::{PoolUsage, amounts};
pub use whole::Report;
