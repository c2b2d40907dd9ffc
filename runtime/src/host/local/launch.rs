//! All that one run needs.

use std::sync::Arc;

use super::pools::{RunPools, Within};
use crate::engine::Limits;
use crate::exec::Executor;
use crate::graph::{Plan, Settings};
use crate::model::topology::Topology;
use crate::observe::Observer;
use crate::op::SharedMap;
use crate::store::Store;

/// Those who supervise a run change it before they call [`Launch::run`].
#[derive(Clone)]
pub(crate) struct Launch {
    pub(crate) run_id: String,
    pub(crate) plan: Arc<Plan>,
    pub(crate) settings: Arc<Settings>,
    /// For a child: how many parents it has above it.
    pub(crate) depth: usize,
    /// The attempt that waits for this run, if any.
    pub(crate) within: Option<Within>,
    /// The plan's, unless someone has a reason to schedule it differently.
    pub(crate) topology: Arc<Topology>,
    /// `stored` and `run` are set when it starts.
    pub(crate) limits: Limits,
    pub(crate) pools: RunPools,
    pub(crate) map: Arc<SharedMap>,
    pub(crate) executor: Arc<dyn Executor>,
    pub(crate) observers: Vec<Arc<dyn Observer>>,
    pub(crate) store: Option<Arc<dyn Store>>,
}
