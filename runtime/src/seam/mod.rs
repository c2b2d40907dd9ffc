//! The three places where a run can be extended. None of them decides anything.
//!
//! An [`Executor`] changes what runs, an [`Observer`] only watches, and a [`Store`] must confirm.

mod executor;
mod observer;
mod store;

pub(crate) use executor::{Direct, Executor};
pub(crate) use observer::{LiveRun, Observer, RunInfo, Watcher};
pub(crate) use store::{Recalled, Store};
