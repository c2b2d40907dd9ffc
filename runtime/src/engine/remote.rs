//! What a driver needs whose attempts run on other machines.
//!
//! An attempt spends time on its way and in a worker's queue, which must not count against its
//! timeout. So its clock runs where it does, and the driver reports when it has run out. What
//! follows from that is still decided here.

use std::time::Duration;

use super::nodes::Phase;
use super::{Pools, Scheduler, TaskId};
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::model::time::Time;
use crate::model::topology::Topology;

impl Scheduler {
    /// From now on an attempt times out only through [`Scheduler::timed_out`].
    pub(crate) fn leave_clocks_to_driver(&mut self) {
        self.driver_has_clocks = true;
    }

    pub(crate) fn topology(&self) -> &Topology {
        &self.topology
    }

    /// The time limit of an attempt that starts now.
    pub(crate) fn attempt_limit(&self, node: NodeIndex) -> Option<Duration> {
        self.time_limit(node)
    }

    /// An attempt has run for `limit`. It holds its slots until `finished` is called.
    pub(crate) fn timed_out(&mut self, now: Time, id: TaskId, limit: Duration, pools: &mut Pools) {
        self.arrive(now, pools);
        if let Some(attempt) = self.running.get(id).filter(|attempt| attempt.sequel.is_none()) {
            self.time_out(attempt, limit);
            self.advance();
        }
    }

    /// Fails a fan-out whose items the driver cannot keep. Running ones finish.
    pub(crate) fn spoil(&mut self, now: Time, node: NodeIndex, pools: &mut Pools) {
        self.arrive(now, pools);
        if self.nodes[node.index()].phase == Phase::FanOut {
            self.give_up(node, NodeState::Failed);
            self.advance();
        }
    }
}
