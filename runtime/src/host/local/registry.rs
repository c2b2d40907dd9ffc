//! The runs that are under way in this process.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use tokio::runtime::{Handle, Id};
use tokio::sync::Notify;

use crate::model::sync::lock;

type Run = Weak<dyn Any + Send + Sync>;

static RUNS: Mutex<BTreeMap<u64, (Id, Run)>> = Mutex::new(BTreeMap::new());
static ENDED: Notify = Notify::const_new();

/// Counts as a run until it is dropped.
pub(crate) struct UnderWay(u64);

impl UnderWay {
    /// A number for a run, which rises with each.
    pub(super) fn number() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn of(number: u64, runtime: &Handle, run: Run) -> UnderWay {
        lock(&RUNS).insert(number, (runtime.id(), run));
        UnderWay(number)
    }

    /// For a run that a task is going to begin.
    pub(crate) fn soon(runtime: &Handle) -> UnderWay {
        UnderWay::of(UnderWay::number(), runtime, Weak::<()>::new())
    }

    pub(super) fn find(number: u64) -> Option<Arc<dyn Any + Send + Sync>> {
        lock(&RUNS).get(&number)?.1.upgrade()
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        lock(&RUNS).remove(&self.0);
        ENDED.notify_waiters();
    }
}

/// Waits until no run is under way on the current tokio runtime.
///
/// A run whose future or handle is dropped is cancelled, and its cleanups go on in the background. A
/// service awaits this before it shuts down, since they end with the runtime. It cancels nothing, and
/// dropping the future changes nothing. An op that awaited it would wait for its own run.
///
/// ```
/// # #[tokio::main] async fn main() {
/// // axum::serve(listener, app).with_graceful_shutdown(signal).await?;
/// opweave::drain().await;
/// # }
/// ```
pub async fn drain() {
    let Ok(own) = Handle::try_current().map(|runtime| runtime.id()) else { return };
    loop {
        let ended = ENDED.notified();
        if lock(&RUNS).values().all(|(runtime, _)| *runtime != own) {
            return;
        }
        ended.await;
    }
}
