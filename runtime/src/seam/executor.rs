//! What an attempt consists of.

use std::sync::Arc;
use std::time::Duration;

use crate::data::value::BoxFuture;
use crate::graph::Graph;
use crate::op::{Attempted, Call, Called};
use crate::schedule::Task;

/// Makes attempts. It is called where the node's class says: on the runtime, or on a thread.
pub(crate) trait Executor: Send + Sync {
    /// This runs the user's code, which may panic.
    fn execute(&self, task: Task, call: &mut Call) -> Work;
}

/// What is left to do of an attempt.
pub(crate) enum Work {
    Done(Attempted),
    Async(BoxFuture<'static, Attempted>),
    /// Wait, unless interrupted, and then go on. Blocking code may follow, which a future could not hold.
    Delayed(Duration, Box<dyn FnOnce() -> Work + Send>),
}

/// Calls the nodes' own code.
pub(crate) struct Direct(pub(crate) Arc<Graph>);

impl Executor for Direct {
    fn execute(&self, task: Task, call: &mut Call) -> Work {
        match self.0.node(task.node).call(call) {
            Called::Started(future) => Work::Async(future),
            Called::Returned(attempted) => Work::Done(attempted),
        }
    }
}
