//! The two questions that the controller leaves to others: how many workers, and whether to go on.

use std::error::Error;
use std::time::Duration;

use super::group::ControllerError;
use super::state::{GroupPhase, RunAttempt};

/// What a [`ScalingPolicy`] decides on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offer {
    /// The workers on offer.
    pub capacity: usize,
    /// The group's size, while it runs.
    pub current: Option<usize>,
}

impl Offer {
    /// An offer, for testing a policy.
    pub fn new(capacity: usize, current: Option<usize>) -> Self {
        Self { capacity, current }
    }
}

/// Decides how many workers a run has.
///
/// ```
/// use opweave::controller::{Offer, ScalingPolicy};
///
/// /// Leaves half of the workers to others.
/// struct Half;
///
/// impl ScalingPolicy for Half {
///     fn size(&mut self, offer: &Offer) -> Option<usize> {
///         Some(offer.capacity.div_ceil(2))
///     }
/// }
///
/// assert_eq!(Half.size(&Offer::new(7, None)), Some(4));
/// ```
pub trait ScalingPolicy: Send + 'static {
    /// The size to run at.
    ///
    /// `None` or 0 means "none yet": a group that has not started waits, and a running one stays
    /// as it is.
    fn size(&mut self, offer: &Offer) -> Option<usize>;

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
    fn size(&mut self, _: &Offer) -> Option<usize> {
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
#[derive(Debug, Clone)]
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
    fn size(&mut self, offer: &Offer) -> Option<usize> {
        (offer.capacity >= self.min).then_some(offer.capacity.min(self.max))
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

/// What a [`FailurePolicy`] decides on.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Setback<'a> {
    /// When the group failed.
    pub phase: GroupPhase,
    /// Why. For a workflow, it downcasts to [`opweave::Error`](crate::Error).
    pub error: &'a (dyn Error + 'static),
    /// The run attempt that failed.
    pub attempt: &'a RunAttempt,
}

impl<'a> Setback<'a> {
    /// A setback, for testing a policy.
    pub fn new(
        phase: GroupPhase,
        error: &'a (dyn Error + 'static),
        attempt: &'a RunAttempt,
    ) -> Self {
        Self { phase, error, attempt }
    }
}

/// Decides whether a run goes on after its worker group failed.
///
/// ```
/// use opweave::controller::{FailurePolicy, Setback};
///
/// /// Restarts twice, and only after an op's I/O error.
/// struct OnIoErrors;
///
/// impl FailurePolicy for OnIoErrors {
///     fn should_retry(&mut self, setback: Setback<'_>) -> bool {
///         let error = setback.error.downcast_ref::<opweave::Error>();
///         let is_io = error.is_some_and(|error| error.downcast_ref::<std::io::Error>().is_some());
///         is_io && setback.attempt.number() <= 2
///     }
/// }
/// ```
pub trait FailurePolicy: Send + 'static {
    /// Whether to try again.
    fn should_retry(&mut self, setback: Setback<'_>) -> bool;
}

/// The default failure policy: two counts that never reset. It gives up when one exceeds its limit.
#[derive(Debug, Default)]
pub(super) struct FailureLimits {
    pub(super) max_failures: u32,
    pub(super) max_start_failures: Option<u32>,
    failures: u64,
    start_failures: u64,
}

impl FailurePolicy for FailureLimits {
    fn should_retry(&mut self, setback: Setback<'_>) -> bool {
        let (count, limit) = match setback.phase {
            GroupPhase::Start => (&mut self.start_failures, self.max_start_failures),
            _ => (&mut self.failures, Some(self.max_failures)),
        };
        *count += 1;
        limit.is_none_or(|limit| *count <= limit.into())
    }
}
