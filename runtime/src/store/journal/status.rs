//! Where a run or a node stands in the file.

use std::fmt::{self, Display};

use crate::model::record::NodeState;

/// Where a journalled run stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RunStatus {
    /// A live process is working on it.
    Running,
    /// Its process died, or its future was dropped.
    Interrupted,
    /// It ended well.
    Succeeded,
    /// Its latest resume ended well, but had a `limit`, or left out nodes that had not succeeded.
    Partial,
    /// It ended with a failure.
    Failed,
    /// It was cancelled.
    Cancelled,
}

impl RunStatus {
    /// The name in lower case, as `runs --json` prints it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Succeeded => "succeeded",
            Self::Partial => "partial",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    /// The status of a run that nobody works on, from its row.
    pub(super) fn of_outcome(outcome: Option<&str>) -> Self {
        let ends = [Self::Succeeded, Self::Partial, Self::Failed, Self::Cancelled];
        ends.into_iter().find(|end| Some(end.as_str()) == outcome).unwrap_or(Self::Interrupted)
    }
}

impl Display for RunStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Where a node of a journalled run stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NodeStatus {
    /// It has not started since the run was last resumed.
    Pending,
    /// It was ready to run, and has not ended.
    Started,
    /// It has ended.
    Settled(NodeState),
}

impl NodeStatus {
    /// The name in snake case, as `runs --json` prints it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Started => "started",
            Self::Settled(state) => state.as_str(),
        }
    }

    pub(super) fn of_state(state: &str) -> Self {
        use NodeState::*;
        let settled = [Succeeded, Failed, Skipped, UpstreamFailed, Cancelled, Stopped];
        let mut known = settled.map(Self::Settled).into_iter().chain([Self::Started]);
        known.find(|status| status.as_str() == state).unwrap_or(Self::Pending)
    }
}

impl Display for NodeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
