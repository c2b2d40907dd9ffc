//! What a workflow adds to its graph.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::Resource;
use crate::model::name::NodeIndex;
use crate::model::pool::PoolLimits;
use crate::model::value::Value;
use crate::op::Link;

/// Names one node, or all the nodes of an op.
#[derive(Debug, Clone)]
pub(crate) enum Target {
    Op(&'static Link),
    Name(String),
    Handle { id: NodeIndex, tag: u32 },
}

#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// What to run. With none, everything.
    pub(crate) targets: Vec<Target>,
    pub(crate) kept: Vec<Target>,
    /// For the same op, the last one counts.
    pub(crate) provided: Vec<(&'static Link, Value)>,
    /// For the same op, the last one counts.
    pub(crate) params: Vec<(&'static Link, Value)>,
    /// `node.key=value`, to be merged over the params in this order.
    #[cfg(feature = "yaml")]
    pub(crate) overrides: Vec<String>,
    /// `node=value`, for the inputs. For the same node, the last one counts.
    #[cfg(feature = "yaml")]
    pub(crate) inputs: Vec<String>,
    /// Those of `overrides` and `inputs` that a journal had recorded. Their values are never shown.
    #[cfg(feature = "yaml")]
    pub(crate) recorded: BTreeSet<String>,
    /// At most one per type.
    pub(crate) resources: Vec<Arc<Resource>>,
    pub(crate) pools: BTreeMap<String, PoolLimits>,
    /// Those of them that a child has from its parent.
    pub(crate) inherited_pools: BTreeSet<String>,
    /// By pool, the place in a pipeline file that limits its units.
    pub(crate) units_given_at: BTreeMap<String, String>,
    pub(crate) limit: Option<usize>,
    pub(crate) max_workers: Option<usize>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) grace: Option<Duration>,
    pub(crate) fail_fast: bool,
    pub(crate) first_come: bool,
    pub(crate) seed: Option<u64>,
    /// What the run's map starts with.
    pub(crate) shared: BTreeMap<String, Value>,
}

impl Settings {
    pub(crate) fn grace(&self) -> Duration {
        self.grace.unwrap_or(Duration::from_secs(10))
    }
}
