//! What a report is made from.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::usage::Usage;
use crate::engine::Ended;
use crate::graph::Plan;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::pool::Costs;
use crate::model::record::{FailedItem, ItemCounts, Origin, Record, Stop};
use crate::model::rerun::RerunReason;
use crate::model::time::Time;
use crate::model::value::Value;
use crate::op::SharedMap;

/// All that a host knows at the end of a run.
pub(crate) struct Facts {
    pub(crate) run_id: String,
    pub(crate) plan: Arc<Plan>,
    pub(crate) started_at: Time,
    pub(crate) ended_at: Time,
    pub(crate) stopped_by: Option<Stop>,
    /// Per node.
    pub(crate) records: Vec<Record>,
    /// Those that are kept.
    pub(crate) outputs: BTreeMap<NodeIndex, Value>,
    /// For each node that did not succeed.
    pub(crate) failures: BTreeMap<NodeIndex, Failure>,
    pub(crate) items: BTreeMap<NodeIndex, ItemCounts>,
    /// For each output that was not computed.
    pub(crate) origins: BTreeMap<NodeIndex, Origin>,
    /// Why a stored result was not used.
    pub(crate) reruns: BTreeMap<NodeIndex, RerunReason>,
    pub(crate) failed_items: BTreeMap<NodeIndex, Vec<FailedItem>>,
    pub(crate) spent: BTreeMap<NodeIndex, Costs>,
    pub(crate) usage: Usage,
    pub(crate) map: Arc<SharedMap>,
}

impl Facts {
    pub(crate) fn new(
        run_id: String,
        plan: Arc<Plan>,
        map: Arc<SharedMap>,
        time: Range<Time>,
        ended: Ended<Value>,
    ) -> Facts {
        let (failures, failed_items) =
            (ended.failures(&|node| plan.graph.name(node)), ended.failed_items());
        let usage = Usage::new(&plan, (&ended.spent, &ended.budgets, &ended.waits), time.end);
        let Ended { stopped_by, records, outputs, origins, items, spent, .. } = ended;
        let (started_at, ended_at, reruns) = (time.start, time.end, BTreeMap::new());
        Facts {
            run_id,
            plan,
            started_at,
            ended_at,
            stopped_by,
            records,
            outputs,
            failures,
            items,
            origins,
            reruns,
            failed_items,
            spent,
            usage,
            map,
        }
    }
}
