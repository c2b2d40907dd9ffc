//! Steering a run from outside.

use std::sync::{Arc, Mutex, Weak};

use super::shared::Shared;
use crate::engine::Input;
use crate::model::record::Stop;
use crate::model::sync::lock;

/// Works from any thread, before the run has started too. It serves one run at a time; what it was
/// told holds for later ones as well.
#[derive(Clone, Default)]
pub(crate) struct Remote(Arc<Inner>);

#[derive(Default)]
struct Inner {
    cancelled: tokio::sync::Notify,
    orders: Mutex<Orders>,
}

#[derive(Default)]
struct Orders {
    is_cancelled: bool,
    max_workers: Option<usize>,
    run: Weak<Shared>,
}

impl Remote {
    /// When this returns, nothing but cleanup will start.
    pub(crate) fn cancel(&self) {
        lock(&self.0.orders).is_cancelled = true;
        self.0.cancelled.notify_waiters();
        self.deliver();
    }

    /// Changes the number of attempts at once, without disturbing those that run.
    pub(crate) fn set_max_workers(&self, workers: usize) {
        lock(&self.0.orders).max_workers = Some(workers);
        self.deliver();
    }

    pub(crate) async fn cancelled(&self) {
        let cancelled = self.0.cancelled.notified();
        if !lock(&self.0.orders).is_cancelled {
            cancelled.await;
        }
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
            let Orders { is_cancelled, max_workers, .. } = *lock(&self.0.orders);
            if is_cancelled {
                step.handle(Input::Stop(Stop::Cancel));
            }
            if let Some(workers) = max_workers {
                step.handle(Input::MaxWorkers(workers));
            }
        });
    }
}
