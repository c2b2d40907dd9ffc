//! Faults that are spelled out.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Injection, Injector};
use crate::engine::Try;
use crate::exec::fault::messages::MessageFaults;
use crate::graph::Graph;
use crate::model::name::NodeIndex;
use crate::model::problem::{Problem, ProblemKind};
use crate::model::text::suggest;

/// Faults to inject into the runs of one workflow, given with [`Workflow::faults`](crate::Workflow::faults).
///
/// They strike before the op's own code runs, and under `each` they strike every item.
///
/// ```
/// use opweave::{FaultPlan, Workflow, op};
///
/// #[op(retries = 2, min_backoff = "1ms")]
/// async fn fetch() -> u32 { 7 }
///
/// # #[tokio::main] async fn main() -> Result<(), opweave::Error> {
/// let run = Workflow::of::<fetch>().faults(FaultPlan::new().fail("fetch", 2)).run().await?;
/// assert_eq!(run.report().node("fetch").map(|node| node.attempts()), Some(3));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
#[must_use]
pub struct FaultPlan {
    nodes: BTreeMap<String, NodeFaults>,
    pub(crate) messages: MessageFaults,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct NodeFaults {
    failures: u32,
    panics: u32,
    delay: Duration,
}

impl FaultPlan {
    /// A plan without faults.
    pub fn new() -> FaultPlan {
        FaultPlan::default()
    }

    /// The first `attempts` attempts of `node` fail. They are retried whatever `retry_if` says.
    pub fn fail(mut self, node: impl Into<String>, attempts: u32) -> FaultPlan {
        self.nodes.entry(node.into()).or_default().failures = attempts;
        self
    }

    /// The first `attempts` attempts of `node` end as a panic does, which is never retried.
    pub fn panic(mut self, node: impl Into<String>, attempts: u32) -> FaultPlan {
        self.nodes.entry(node.into()).or_default().panics = attempts;
        self
    }

    /// Every attempt of `node` first waits so long, holding its slots. It counts against the timeout.
    pub fn delay(mut self, node: impl Into<String>, delay: Duration) -> FaultPlan {
        self.nodes.entry(node.into()).or_default().delay = delay;
        self
    }

    /// The first `sends` sends of each distinct message of these kinds, to each destination, fail
    /// at once with [`SendError::Injected`](crate::message::SendError::Injected), and nothing is sent.
    ///
    /// A kind is a variant of a generated `..Kind` enum, or its name. Temporal's are `dispatch`,
    /// `result` and `ping`. Whatever takes the plan refuses a name that the program does not have.
    pub fn fail_messages(
        mut self,
        kinds: impl IntoIterator<Item = impl AsRef<str>>,
        sends: u32,
    ) -> FaultPlan {
        for kind in kinds {
            self.messages.fail(kind.as_ref(), sends);
        }
        self
    }

    /// Each message of this kind waits so long before it is written. That counts against the send's
    /// timeout, and a message that timed out is still delivered. An injected failure does not wait.
    pub fn delay_messages(mut self, kind: impl AsRef<str>, delay: Duration) -> FaultPlan {
        self.messages.delay(kind.as_ref(), delay);
        self
    }

    /// The ids of the nodes that it names.
    #[cfg(feature = "cli")]
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &str> {
        self.nodes.keys().map(String::as_str)
    }

    /// The names in the plan that `graph`, or the program, does not have.
    pub(crate) fn problems(&self, graph: &Graph) -> Vec<Problem> {
        let unknown = self.nodes.keys().filter(|name| graph.names.find(name).is_none());
        let nodes = unknown.map(|name| {
            format!(
                "the fault plan names the unknown node `{name}`{}",
                suggest(name, graph.names.iter())
            )
        });
        let nodes = nodes.map(|message| Problem::new(ProblemKind::UnknownName, message));
        nodes.chain(self.messages.problems()).collect()
    }

    /// The faults of those nodes that `graph` has.
    pub(crate) fn injector(&self, graph: &Graph) -> BTreeMap<NodeIndex, NodeFaults> {
        let known =
            self.nodes.iter().filter_map(|(name, &faults)| Some((graph.names.find(name)?, faults)));
        known.collect()
    }
}

impl Injector for BTreeMap<NodeIndex, NodeFaults> {
    fn injection(&self, attempt: Try) -> Injection {
        self.get(&attempt.node).map_or_else(Injection::default, |faults| Injection {
            delay: faults.delay,
            fails: attempt.number <= faults.failures,
            panics: attempt.number <= faults.panics,
        })
    }
}
