//! What the controller supervises.

use std::error::Error;
use std::time::Duration;

use super::state::{RunAttempt, ScalingDecision};
use crate::model::duration::Rounded;

/// Workers that carry out one run, under a [`Controller`](crate::Controller).
///
/// The controller may drop any of these futures but [`abort`](Self::abort)'s before it is done.
///
/// ```
/// use opweave::Controller;
/// use opweave::controller::{ControllerError, RunAttempt, ScalingDecision, WorkerGroup};
///
/// /// A group whose work is done at once.
/// struct Idle(usize);
///
/// impl WorkerGroup for Idle {
///     type Output = usize;
///     type Error = ControllerError;
///
///     async fn capacity(&mut self) -> usize {
///         8
///     }
///
///     async fn start(&mut self, _: &RunAttempt, size: &ScalingDecision) -> Result<(), Self::Error> {
///         self.0 = size.workers().unwrap_or(1);
///         Ok(())
///     }
///
///     async fn wait(&mut self) -> Result<usize, Self::Error> {
///         Ok(self.0)
///     }
///
///     async fn abort(&mut self) -> Option<Self::Error> {
///         None
///     }
/// }
///
/// # #[tokio::main] async fn main() {
/// assert_eq!(Controller::with_group(Idle(0)).run().await, Ok(1));
/// # }
/// ```
pub trait WorkerGroup: Send + 'static {
    /// What a finished run gives.
    type Output: Send;
    /// Why a run or a start failed.
    type Error: Error + From<ControllerError> + Send + 'static;

    /// The number of workers on offer now.
    fn capacity(&mut self) -> impl Future<Output = usize> + Send;

    /// Sets the group to work at the given size, and returns once it is at work.
    ///
    /// After a failure this goes on from saved work. On a group that is still running it is a
    /// resize, and must lose no work.
    fn start(
        &mut self,
        attempt: &RunAttempt,
        size: &ScalingDecision,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Waits until the work is done or has failed. Dropping the future must not disturb the work:
    /// the controller does so whenever it reconsiders the size, and then waits again.
    fn wait(&mut self) -> impl Future<Output = Result<Self::Output, Self::Error>> + Send;

    /// Stops the work, cleans up and releases the workers, in whatever state the group is. Gives
    /// the error that the run is to end with, if it has a better one than
    /// [`ControllerError::Aborted`].
    fn abort(&mut self) -> impl Future<Output = Option<Self::Error>> + Send;

    /// Releases the workers, after the run has finished or was given up.
    fn shut_down(&mut self) -> impl Future<Output = Result<(), Self::Error>> + Send {
        async { Ok(()) }
    }

    /// How long the run may still take, if it has a deadline. No backoff lasts longer.
    fn time_left(&self) -> Option<Duration> {
        None
    }

    /// Whether trying again cannot help, as with an invalid workflow. The controller then gives
    /// up without asking the failure policy.
    fn is_fatal(&self, _error: &Self::Error) -> bool {
        false
    }
}

/// An error that arises in the controller, not in its worker group.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ControllerError {
    /// The run was stopped through the handle.
    #[error("the run was aborted")]
    Aborted,
    /// The group took longer than this to start.
    #[error("the workers did not start within {}; check them, or raise `start_timeout`", Rounded(*.0))]
    StartTimeout(Duration),
    /// A size of 0 was asked for.
    #[error("a run cannot have 0 workers; allow at least 1")]
    NoWorkers,
    /// An elastic policy's minimum is above its maximum.
    #[error("the least number of workers, {min}, is above the greatest, {max}; swap them")]
    #[non_exhaustive]
    EmptyRange {
        /// The minimum.
        min: usize,
        /// The maximum.
        max: usize,
    },
    /// A policy of your own cannot work, for this reason.
    #[error("{0}")]
    BadPolicy(String),
}
