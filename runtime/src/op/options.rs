//! Everything that can be set on one node.

use std::sync::Arc;

use super::list::AsSource;
use crate::model::failure::Failure;
use crate::model::policy::Policy;

pub(crate) type RetryIf = Arc<dyn Fn(&Failure) -> bool + Send + Sync>;

/// A node's options: its op's, with those of its pipeline stage on top, or a closure's.
#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) policy: Policy,
    /// How what it returns becomes a stream under `stream`, if that is a `Vec`.
    pub(crate) as_source: Option<AsSource>,
    /// A closure's filter. An op's is part of its generated code, which knows the error's type.
    pub(crate) retry_if: Option<RetryIf>,
    /// The stage's place in its pipeline file.
    pub(crate) place: Option<String>,
    /// The stage's params.
    #[cfg(feature = "yaml")]
    pub(crate) params: Option<crate::encoding::tree::Tree>,
}

impl Options {
    pub(crate) const DEFAULT: Options = Options {
        policy: Policy::DEFAULT,
        as_source: None,
        retry_if: None,
        place: None,
        #[cfg(feature = "yaml")]
        params: None,
    };
}

impl Default for Options {
    fn default() -> Options {
        Options::DEFAULT
    }
}
