//! The code of a node, whether it is an op or a closure.

use std::any::Any;
use std::fmt::{self, Display};
use std::time::Duration;

use super::{Attempted, Call, FanType, OpDef, Options};
use crate::model::value::BoxFuture;

/// What is left to do of an attempt, once it has been called.
pub(crate) enum Work {
    /// Nothing: blocking code has run on the calling thread.
    Done(Attempted),
    Async(BoxFuture<'static, Attempted>),
    /// Wait, unless interrupted, and then go on. Blocking code may follow, which a future could not hold.
    Delayed(Duration, Box<dyn FnOnce() -> Work + Send>),
}

pub(crate) trait Body: Any + Send + Sync {
    /// Makes one attempt. This runs the user's code, which may panic. It takes the inputs out of `call`.
    /// `slot` tells apart the closures that share a body.
    fn call(&self, slot: u32, call: &mut Call) -> Work;

    /// Where it is written.
    fn place(&self) -> Place<'static>;

    /// The options of a node that has none of its own.
    fn options(&self) -> &Options {
        static DEFAULT: Options = Options::DEFAULT;
        &DEFAULT
    }

    /// Its list and its items, if it fans out.
    fn fan(&self) -> Option<FanType> {
        None
    }

    /// Its descriptor, if it is an op.
    fn op(&self) -> Option<&OpDef> {
        None
    }
}

/// Where a node was declared.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Place<'a> {
    Code {
        file: &'a str,
        line: u32,
    },
    /// In a pipeline file, which words the place itself.
    File(&'a str),
}

impl Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::Code { file, line } => write!(f, "{file}:{line}"),
            Place::File(place) => f.write_str(place),
        }
    }
}
