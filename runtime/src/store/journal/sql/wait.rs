//! Waiting for a file that another program has locked.
//!
//! SQLite's own waiting could not be ended from outside, and would hold up all the runs that share the
//! connection. So it gives up at once, and its work is tried again here.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::model::text::Printable;
use crate::store::journal::error::{Cause, Result};

/// How long another writer may keep the file locked.
const PATIENCE: Duration = Duration::from_secs(60);

/// A wait says what it is for after this long.
const SILENCE: Duration = Duration::from_secs(2);

const PAUSE: Duration = Duration::from_millis(2);

/// How long a locked file holds up a cleanup, or a run that has been stopped.
pub(crate) const SHORT_WAIT: Duration = Duration::from_millis(250);

/// How long one piece of work waits.
#[derive(Clone, Default)]
pub(crate) struct Wait {
    is_cancelled: Arc<AtomicBool>,
    /// After this long it ends as if it had been cancelled.
    limit: Option<Duration>,
    /// Its run has been stopped, which makes every wait short.
    is_hurried: Arc<AtomicBool>,
}

/// Ends a wait when it is dropped.
pub(crate) struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Wait {
    pub(crate) fn hurried_by(is_hurried: &Arc<AtomicBool>) -> Wait {
        Wait { is_hurried: Arc::clone(is_hurried), ..Wait::default() }
    }

    pub(crate) fn at_most(&self, limit: Option<Duration>) -> Wait {
        Wait { limit, ..self.clone() }
    }

    pub(crate) fn cancel_on_drop(&self) -> CancelOnDrop {
        CancelOnDrop(Arc::clone(&self.is_cancelled))
    }

    /// For long work, between two steps.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) { Err(Cause::GaveUp) } else { Ok(()) }
    }

    /// Between two transactions of long work, lets those who wait for the file have it.
    pub(crate) fn take_a_break(&self) -> Result<()> {
        thread::sleep(2 * PAUSE);
        self.check()
    }

    /// Tries `work` until it finds the file unlocked.
    pub(crate) fn retry<T>(&self, file: &Path, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let (began, mut has_said) = (Instant::now(), false);
        loop {
            match work() {
                Err(Cause::Locked) if began.elapsed() < PATIENCE => self.check()?,
                done => return done,
            }
            let hurried = self.is_hurried.load(Ordering::Relaxed).then_some(SHORT_WAIT);
            if hurried.or(self.limit).is_some_and(|limit| began.elapsed() >= limit) {
                return Err(Cause::GaveUp);
            }
            if began.elapsed() > SILENCE && !std::mem::replace(&mut has_said, true) {
                tracing::warn!(
                    "waiting up to {} s for the journal `{}`, which another program has locked",
                    PATIENCE.as_secs(),
                    Printable(file.display())
                );
            }
            thread::sleep(PAUSE);
        }
    }
}
