//! The code of a node, whether it is an op or a closure.

use std::any::Any;
use std::borrow::Borrow;
use std::time::Duration;

use super::{Attempted, Call, FanType, Function, OpDef, Options, Place};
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

/// A pipeline file shares one descriptor between its nodes; a declared op owns its.
impl<D: Borrow<OpDef> + Send + Sync + 'static> Body for D {
    fn call(&self, _: u32, call: &mut Call) -> Work {
        let call = std::mem::take(call);
        match self.borrow().entry {
            Function::Async(start) => Work::Async(start(call)),
            Function::Blocking(run) => Work::Done(run(call)),
        }
    }

    fn place(&self) -> Place<'static> {
        self.borrow().link.place()
    }

    fn options(&self) -> &Options {
        &self.borrow().options
    }

    fn fan(&self) -> Option<FanType> {
        self.borrow().fan
    }

    fn op(&self) -> Option<&OpDef> {
        Some(self.borrow())
    }
}
