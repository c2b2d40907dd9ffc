//! Why a value could not be put away or fetched.

use crate::config::client::{Location, MAX_INLINE};

#[derive(Debug, Clone, thiserror::Error)]
pub(in crate::temporal) enum StoreError {
    #[error(
        "a value of {0} bytes is over the {MAX_INLINE} that may pass through Temporal; set a \
         `store` (a shared folder or S3), with `use_server_to_server` on"
    )]
    Oversized(usize),
    #[error("a value is in a store, but none is set here")]
    NoStore,
    #[error("{0}")]
    Key(String),
    #[error(
        "the store `{location}` has no `{object}`; the client and every worker must see the same \
         store"
    )]
    Missing { location: Location, object: String },
    #[error("`{object}` in the store `{location}` is damaged")]
    Damaged { location: Location, object: String },
    /// Asking again would not help.
    #[error("cannot use the store `{location}`: {cause}")]
    Refused { location: Location, cause: String },
    /// It has been asked again and again.
    #[error("cannot use the store `{location}`: {cause}")]
    Failed { location: Location, cause: String },
}
