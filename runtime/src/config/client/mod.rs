//! How a client reaches Temporal, and how its runs choose among workers.

mod check;
#[cfg(feature = "yaml")]
mod file;
mod places;
mod settings;

pub(crate) use self::check::refuse;
pub(crate) use self::places::{Location, check_name};
pub(crate) use self::settings::MAX_INLINE;
pub use self::settings::{ApiKey, ClientConfig, EncryptionKey, ShowRoute, Tls};
