//! Everything that can be set on one node.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use crate::model::failure::Failure;
use crate::model::policy::Policy;

pub(crate) type RetryIf = Arc<dyn Fn(&Failure) -> bool + Send + Sync>;

/// The option `store`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storing {
    /// The default: the output is stored if serde gives it back as it was.
    IfFaithful,
    /// `store = false`.
    Never,
    /// `store = true`, which vouches for the output and the params.
    Vouched,
}

impl From<bool> for Storing {
    fn from(store: bool) -> Storing {
        if store { Storing::Vouched } else { Storing::Never }
    }
}

impl Display for Storing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (*self != Storing::Never).fmt(f)
    }
}

/// A node's options: its op's, with those of its pipeline stage on top, or a closure's.
#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) policy: Policy,
    pub(crate) cache: bool,
    /// From `cache = "24h"`: a result that was made longer ago is made again.
    pub(crate) max_age: Option<Duration>,
    pub(crate) version: Option<String>,
    pub(crate) store: Storing,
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
        cache: false,
        max_age: None,
        version: None,
        store: Storing::IfFaithful,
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
