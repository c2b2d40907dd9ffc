//! The two questions that the controller leaves to others: how many workers, and whether to go on.

use std::error::Error;
use std::time::Duration;

use super::group::ControllerError;
use super::state::GroupPhase;

/// Decides how many workers a run has.
pub trait ScalingPolicy: Send + 'static {
    /// The size to run at, given the workers on offer and, while the group runs, its size.
    ///
    /// `None` or 0 means "none yet": a group that has not started waits, and a running one stays
    /// as it is.
    fn size(&mut self, capacity: usize, current: Option<usize>) -> Option<usize>;

    /// How often to ask again while the group runs; `None` for never. The default is a minute.
    fn interval(&self) -> Option<Duration> {
        Some(Duration::from_secs(60))
    }

    /// Refuses, before the run, settings under which the policy could never give a size.
    fn check(&self) -> Result<(), ControllerError> {
        Ok(())
    }
}

/// Always the same number of workers.
#[derive(Debug, Clone, Copy)]
pub struct FixedScaling {
    workers: usize,
}

impl FixedScaling {
    /// So many workers. The controller refuses to run with 0.
    pub fn new(workers: usize) -> Self {
        Self { workers }
    }
}

impl ScalingPolicy for FixedScaling {
    fn size(&mut self, _: usize, _: Option<usize>) -> Option<usize> {
        Some(self.workers)
    }

    fn interval(&self) -> Option<Duration> {
        None
    }

    fn check(&self) -> Result<(), ControllerError> {
        ElasticScaling::new(self.workers, self.workers).check()
    }
}

/// Takes the workers on offer up to a maximum, and waits while they are below a minimum.
#[derive(Debug, Clone, Copy)]
pub struct ElasticScaling {
    min: usize,
    max: usize,
    interval: Duration,
}

impl ElasticScaling {
    /// From `min` to `max` workers, both included, reconsidered once a minute.
    pub fn new(min: usize, max: usize) -> Self {
        Self { min, max, interval: Duration::from_secs(60) }
    }

    /// Reconsiders at this interval instead.
    #[must_use]
    pub fn every(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }
}

impl ScalingPolicy for ElasticScaling {
    fn size(&mut self, capacity: usize, _: Option<usize>) -> Option<usize> {
        (capacity >= self.min).then_some(capacity.min(self.max))
    }

    fn interval(&self) -> Option<Duration> {
        Some(self.interval)
    }

    fn check(&self) -> Result<(), ControllerError> {
        match *self {
            Self { min, max, .. } if min > max => Err(ControllerError::EmptyRange { min, max }),
            Self { max: 0, .. } => Err(ControllerError::NoWorkers),
            _ => Ok(()),
        }
    }
}

/// Decides whether a run goes on after its worker group failed.
pub trait FailurePolicy: Send + 'static {
    /// Whether to try again. For a workflow, `error` downcasts to `opweave::Error`.
    fn should_retry(&mut self, phase: GroupPhase, error: &(dyn Error + 'static)) -> bool;
}

/// The default failure policy: two counts that never reset. It gives up when one exceeds its limit.
#[derive(Debug, Clone, Default)]
pub struct FailureLimits {
    pub(super) max_failures: u32,
    max_start_failures: Option<u32>,
    failures: u64,
    start_failures: u64,
}

impl FailureLimits {
    /// Allows no failure of the running group, and any number of failed starts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows so many failures of the running group.
    #[must_use]
    pub fn max_failures(self, max_failures: u32) -> Self {
        Self { max_failures, ..self }
    }

    /// Allows so many starts that fail or time out.
    #[must_use]
    pub fn max_start_failures(self, limit: u32) -> Self {
        Self { max_start_failures: Some(limit), ..self }
    }
}

impl FailurePolicy for FailureLimits {
    fn should_retry(&mut self, phase: GroupPhase, _: &(dyn Error + 'static)) -> bool {
        let (count, limit) = match phase {
            GroupPhase::Start => (&mut self.start_failures, self.max_start_failures),
            _ => (&mut self.failures, Some(self.max_failures)),
        };
        *count += 1;
        limit.is_none_or(|limit| *count <= limit.into())
    }
}
