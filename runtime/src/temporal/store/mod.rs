//! Values in a shared folder or in S3, while Temporal carries only their names.
//!
//! A run's objects are in `<store>/<run id>/`:
//!
//! | Name | Holds |
//! |---|---|
//! | a hash of its bytes | one value. Writing it twice is harmless, and reading it checks it |
//! | `pack-..` | the values of many items, each followed by its checksum |
//! | `read-..` | one page that a reader has got, in case it has to start again |

mod error;
mod objects;
mod packer;
mod run;

pub(super) use self::error::StoreError;
pub(super) use self::objects::BlobStore;
pub(super) use self::run::RunStore;
