//! What an attempt consists of.

use std::sync::Arc;

use crate::engine::Try;
use crate::graph::Graph;
use crate::op::{Call, Work};

/// Makes attempts. It is called where the node's class says: on the runtime, or on a thread.
pub(crate) trait Executor: Send + Sync {
    /// This runs the user's code, which may panic. It leaves `call` without inputs.
    fn execute(&self, attempt: Try, call: &mut Call) -> Work;
}

/// Calls the nodes' own code.
pub(crate) struct Direct(pub(crate) Arc<Graph>);

impl Executor for Direct {
    fn execute(&self, attempt: Try, call: &mut Call) -> Work {
        self.0.node(attempt.node).call(call)
    }
}
