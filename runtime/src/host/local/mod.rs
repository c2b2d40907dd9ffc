//! The tokio driver. It decides nothing: it runs what the scheduler starts, and reports back.
//!
//! There is no driver task. Runners call the scheduler themselves, under one lock, and whoever
//! finishes an attempt goes straight on with the next. While more is ready, one further runner is
//! on standby, and calls up another when it takes work. The caller's future only keeps the timers.

mod attempt;
mod ledger;
mod pace;
mod pools;
mod remote;
mod runner;
mod shared;
mod signal;
mod step;
mod supervisor;
mod threads;

use std::sync::Arc;

pub(crate) use pools::SharedPools;
pub(crate) use remote::Remote;
pub(crate) use supervisor::joined;

use crate::engine::Limits;
use crate::exec::Executor;
use crate::graph::Plan;
use crate::model::topology::Topology;
use crate::observe::Observer;
use crate::op::SharedMap;
use crate::store::Store;

/// All that one run needs. Those who supervise a run change it before they call [`Launch::run`].
#[derive(Clone)]
pub(crate) struct Launch {
    pub(crate) run_id: String,
    pub(crate) plan: Arc<Plan>,
    /// The plan's, unless someone has a reason to schedule it differently.
    pub(crate) topology: Arc<Topology>,
    /// `stored` is set from `store`.
    pub(crate) limits: Limits,
    /// `None` if the workflow has no pools.
    pub(crate) pools: Option<Arc<SharedPools>>,
    pub(crate) map: Arc<SharedMap>,
    pub(crate) executor: Arc<dyn Executor>,
    pub(crate) observers: Vec<Arc<dyn Observer>>,
    pub(crate) store: Option<Arc<dyn Store>>,
    pub(crate) remote: Option<Remote>,
}
