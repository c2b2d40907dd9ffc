//! Steering a run from outside.

use std::sync::{Arc, Mutex, Weak};

use super::shared::Shared;
use super::signal::Signal;
use crate::model::record::Stop;
use crate::model::sync::lock;

/// Works from any thread, before the run has started too. It serves one run at a time; what it was
/// told holds for later ones as well.
#[derive(Clone, Default)]
pub(crate) struct Remote(Arc<Inner>);

#[derive(Default)]
struct Inner {
    cancelled: Signal,
    orders: Mutex<Orders>,
}

#[derive(Default)]
struct Orders {
    stop: Option<Stop>,
    max_workers: Option<usize>,
    run: Weak<Shared>,
}

impl Remote {
    /// When this returns, nothing but cleanup will start.
    pub(crate) fn cancel(&self) {
        self.stop(Stop::Cancel);
    }

    pub(crate) fn stop(&self, reason: Stop) {
        let mut orders = lock(&self.0.orders);
        orders.stop = orders.stop.max(Some(reason));
        drop(orders);
        self.0.cancelled.raise();
        self.deliver();
    }

    /// Changes the number of attempts at once, without disturbing those that run.
    pub(crate) fn set_max_workers(&self, workers: usize) {
        lock(&self.0.orders).max_workers = Some(workers);
        self.deliver();
    }

    pub(super) async fn cancelled(&self) {
        std::future::poll_fn(|cx| self.0.cancelled.poll_raised(cx)).await;
    }

    pub(super) fn attach(&self, run: &Arc<Shared>) {
        lock(&self.0.orders).run = Arc::downgrade(run);
        self.deliver();
    }

    fn deliver(&self) {
        let Some(run) = lock(&self.0.orders).run.upgrade() else { return };
        // The caller's thread may not know the runtime's clock, which tests pause.
        let _clock = run.runtime.enter();
        run.step(|step| {
            let Orders { stop, max_workers, .. } = *lock(&self.0.orders);
            if let Some(reason) = stop {
                step.core.scheduler.cancel(step.now, reason, step.pools);
            }
            if let Some(workers) = max_workers {
                step.core.scheduler.set_max_workers(step.now, workers, step.pools);
            }
        });
    }
}
