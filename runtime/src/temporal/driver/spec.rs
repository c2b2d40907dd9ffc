//! What a client tells a run when it starts it, and what the run tells it at the end.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::log::LogLine;
use crate::config::client::ShowRoute;
use crate::engine::{Budget, Ended, Saved, Why};
use crate::exec::fault::TryCounts;
use crate::exec::fault::plan::NodeFaults;
use crate::model::flow::Reach;
use crate::model::name::NodeIndex;
use crate::model::portable::Portable;
use crate::model::record::NodeState;
use crate::model::time::Time;
use crate::model::topology::Topology;
use crate::temporal::blob::Blob;
use crate::temporal::dispatcher::WorkerReport;
use crate::temporal::wire::{Format, MAX_MESSAGE, OpRef, RunRef, size_of};

/// The engine's time when a run has lasted so long. There is room before its start, for what the pools
/// remember of earlier sittings.
pub(in crate::temporal) fn time_at(elapsed: Duration) -> Time {
    Time::from_epoch(Duration::from_secs(100 * 365 * 24 * 3600)).after(elapsed)
}

/// Whether other nodes need to know which of the node's elements were made from which item.
pub(in crate::temporal) fn needs_shape(topology: &Topology, node: NodeIndex) -> bool {
    let mut ties = topology.flows.stages.iter().flat_map(|plan| &plan.ties);
    ties.any(|tie| matches!(&tie.reach, Reach::Whole(between) if between.contains(&node)))
}

/// The part of a run's state that never changes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::temporal) struct RunSpec {
    pub(in crate::temporal) run: RunRef,
    pub(in crate::temporal) prefix: String,
    pub(in crate::temporal) ops: Vec<OpRef>,
    pub(in crate::temporal) nodes: Vec<NodeSpec>,
    pub(in crate::temporal) faults: BTreeMap<NodeIndex, NodeFaults>,
    pub(in crate::temporal) store_threshold: usize,
    pub(in crate::temporal) grace: Duration,
    pub(in crate::temporal) request_timeout: Duration,
    pub(in crate::temporal) heartbeat_timeout: Duration,
    pub(in crate::temporal) ping_timeout: Duration,
    pub(in crate::temporal) max_history_events: u32,
    pub(in crate::temporal) show_route: ShowRoute,
    /// Its client keeps one.
    pub(in crate::temporal) has_journal: bool,
}

/// One node.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::temporal) struct NodeSpec {
    pub(in crate::temporal) name: String,
    /// A position in [`RunSpec::ops`]. Unused for a provided node.
    pub(in crate::temporal) op: u32,
    pub(in crate::temporal) params: Option<Blob>,
    /// The input whose element is shown with an item that fails.
    pub(in crate::temporal) shown: Option<usize>,
    /// Its attempts must start when its pools let them, and not queue on a worker.
    pub(in crate::temporal) is_punctual: bool,
    /// One of its pools has a rate.
    pub(in crate::temporal) is_rationed: bool,
}

/// What a failed run leaves to its restart by the controller.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(in crate::temporal) struct Restart {
    pub(in crate::temporal) saved: Saved<Blob>,
    pub(in crate::temporal) tries: TryCounts,
    pub(in crate::temporal) budgets: Vec<Budget>,
    /// The saved nodes whose values travel only once, among the run's outputs.
    pub(super) among_outputs: Vec<NodeIndex>,
    /// The nodes whose finished work there was no room for.
    pub(in crate::temporal) forgotten: Vec<NodeIndex>,
}

/// The result of the Temporal workflow. A run whose nodes failed has one too.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::temporal) struct Summary {
    pub(in crate::temporal) format: Format,
    pub(in crate::temporal) elapsed: Duration,
    /// Why the driver itself gave the run up.
    pub(in crate::temporal) fatal: Option<String>,
    /// It went on without its journal, which may therefore lack what its cleanups have done.
    pub(in crate::temporal) has_lost_journal: bool,
    pub(in crate::temporal) ended: Ended<Blob>,
    pub(in crate::temporal) workers: Vec<WorkerReport>,
    pub(in crate::temporal) restart: Restart,
    pub(in crate::temporal) entries: Vec<LogLine>,
}

impl Summary {
    /// Undoes what [`Summary::fit`] has only left out.
    pub(in crate::temporal) fn restore(&mut self) {
        for node in mem::take(&mut self.restart.among_outputs) {
            if let Some(known) = self.restart.saved.nodes.get_mut(&node) {
                known.value = self.ended.outputs.get(&node).cloned();
            }
        }
    }

    /// Gives up what does not fit into one message, the least needed first.
    pub(super) fn fit(&mut self) {
        if size_of(self) <= MAX_MESSAGE {
            return;
        }
        self.entries.clear();
        for (node, known) in &mut self.restart.saved.nodes {
            if known.value.take_if(|value| self.ended.outputs.get(node) == Some(value)).is_some() {
                self.restart.among_outputs.push(*node);
            }
        }
        if size_of(self) > MAX_MESSAGE {
            self.ended.failed_items.values_mut().for_each(|failed| failed.truncate(3));
        }
        // Any fan-out can do without its items, but saved nodes stand or fall together.
        while size_of(self) > MAX_MESSAGE
            && let Some((&node, _)) =
                self.restart.saved.items.iter().max_by_key(|(_, items)| size_of(items))
        {
            self.restart.saved.items.remove(&node);
            self.restart.forgotten.push(node);
        }
        if size_of(self) > MAX_MESSAGE {
            self.restart.forgotten.extend(mem::take(&mut self.restart.saved.nodes).into_keys());
            self.ended.failed_items.clear();
        }
        // Measuring is slow, so the outputs are weighed instead, the heaviest first.
        let mut excess = size_of(self).saturating_sub(MAX_MESSAGE);
        let mut heavy =
            Vec::from_iter(self.ended.outputs.iter().map(|(&node, blob)| (blob.weight(), node)));
        heavy.sort();
        while let Some((weight, node)) =
            heavy.pop().filter(|&(weight, _)| excess > 0 && weight > 1_000)
        {
            let failure = Portable::error(
                "its output was made, but the run's outputs together are over what may pass \
                 through Temporal; set a `store` (a shared folder or S3)",
            );
            excess = excess.saturating_sub(weight - 2 * failure.weight());
            self.ended.outputs.remove(&node);
            self.ended.records[node.index()].state = NodeState::Failed;
            self.ended.whys.insert(node, Why::Own(failure));
        }
        if excess > 0 {
            for why in self.ended.whys.values_mut() {
                if let Why::Own(failure) = why {
                    *failure = failure.without_words();
                }
            }
        }
        if excess > 0 && size_of(self) > MAX_MESSAGE {
            self.fatal = Some("its result is over what may pass through Temporal".into());
            (self.ended.outputs, self.ended.whys) = Default::default();
        }
    }
}
