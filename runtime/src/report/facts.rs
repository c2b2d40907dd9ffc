//! What a report is made from.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::node::{Children, Grain, NodeReport};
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
    pub(crate) children: BTreeMap<NodeIndex, Children>,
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
            children: BTreeMap::new(),
            usage,
            map,
        }
    }

    pub(super) fn node(&self, node: NodeIndex) -> NodeReport {
        let (record, def) = (self.records[node.index()], self.plan.graph.node(node));
        let offset = |moment: Time| moment.known().map(|moment| moment.since(self.started_at));
        NodeReport {
            grain: match (def.fan(), def.options().policy.batch) {
                (None, _) => Grain::Node,
                (Some(_), None) => Grain::Item,
                (Some(_), Some(_)) => Grain::Batch,
            },
            id: self.plan.graph.public_id(node),
            state: record.state,
            attempts: record.attempts,
            ready_at: offset(record.ready_at),
            started_at: offset(record.started_at),
            settled_at: record.settled_at.min(self.ended_at).since(self.started_at),
            items: self.items.get(&node).copied(),
            failure: self.failures.get(&node).cloned(),
            origin: Origin::of(record.state, self.origins.get(&node)),
            rerun_reason: self.reruns.get(&node).cloned(),
            failed_items: self.failed_items.get(&node).cloned().unwrap_or_default(),
            children: self.children.get(&node).cloned().unwrap_or_default(),
            spent: self.spent.get(&node).cloned().unwrap_or_default(),
        }
    }
}
