//! Steering and watching a controller from outside.

use tokio::sync::watch;

use super::group::ControllerError;
use super::state::ControllerState;

/// Steers a [`Controller`](crate::Controller) from any task or thread. Dropping it does nothing.
#[derive(Debug, Clone)]
pub struct ControllerHandle {
    orders: watch::Sender<Orders>,
    pub(super) state: watch::Sender<ControllerState>,
}

#[derive(Debug, Default)]
struct Orders {
    abort: bool,
    size: Option<usize>,
}

impl ControllerHandle {
    pub(super) fn new() -> Self {
        Self {
            orders: watch::Sender::default(),
            state: watch::Sender::new(ControllerState::Initializing),
        }
    }

    /// Stops the run, whatever its state. Cleanup ops still run.
    pub fn abort(&self) {
        self.orders.send_modify(|orders| orders.abort = true);
    }

    /// Sets the number of workers from now on, in place of the scaling policy. No work is lost:
    /// on a shrink, running attempts finish first.
    ///
    /// # Errors
    ///
    /// If `workers` is 0.
    pub fn resize(&self, workers: usize) -> Result<(), ControllerError> {
        if workers == 0 {
            return Err(ControllerError::NoWorkers);
        }
        self.orders.send_modify(|orders| orders.size = Some(workers));
        Ok(())
    }

    /// The controller's present state.
    pub fn state(&self) -> ControllerState {
        self.state.borrow().clone()
    }

    pub(super) fn ordered_size(&self) -> Option<usize> {
        self.orders.borrow().size
    }

    pub(super) async fn aborted(&self) {
        self.until(|orders| orders.abort).await;
    }

    /// Waits until a size other than `current` is ordered.
    pub(super) async fn resized(&self, current: Option<usize>) {
        self.until(|orders| orders.size.is_some() && orders.size != current).await;
    }

    async fn until(&self, condition: impl FnMut(&Orders) -> bool) {
        // `self` holds a sender, so the channel cannot close.
        _ = self.orders.subscribe().wait_for(condition).await;
    }
}
