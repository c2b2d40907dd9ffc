//! Keeps a second runner out while attempts are so brief that it would only fight for the lock.
//!
//! On trivial attempts, two runners together are several times slower than one. So while
//! one sprints, the runner on standby watches it, and steps in as soon as the sprint falters: the
//! sprinter has met an op that computes or waits.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use crate::model::time::Time;

/// An attempt that takes no longer than this, bookkeeping included, is not worth a second thread.
const BRIEF: Duration = Duration::from_micros(2);

/// How long the standby spins between two looks.
const WATCH: Duration = Duration::from_micros(20);

/// Written while the run is locked, and read without. A stale value costs time, never work.
pub(super) struct Pace {
    /// On a single thread nobody can sprint while another watches.
    has_threads: bool,
    /// The name of the runner whose last attempt was brief, or zero.
    sprinter: AtomicUsize,
    laps: AtomicU32,
}

impl Pace {
    pub(super) fn new(has_threads: bool) -> Pace {
        Pace { has_threads, sprinter: AtomicUsize::new(0), laps: AtomicU32::new(0) }
    }

    /// Notes how long a runner's attempt took. True if it should leave the work to another.
    #[inline]
    pub(super) fn note(&self, runner: usize, began: Time, ended: Time) -> bool {
        if ended > began.after(BRIEF) || !self.has_threads {
            self.leave(runner);
            return false;
        }
        match self.sprinter.load(Relaxed) {
            0 => self.sprinter.store(runner, Relaxed),
            sprinter if sprinter != runner => return true,
            _ => {}
        }
        self.laps.store(self.laps.load(Relaxed).wrapping_add(1), Relaxed);
        false
    }

    pub(super) fn leave(&self, runner: usize) {
        if self.sprinter.load(Relaxed) == runner {
            self.sprinter.store(0, Relaxed);
        }
    }

    /// Returns at once unless a runner sprints.
    pub(super) async fn wait_for_lull(&self) {
        while self.sprinter.load(Relaxed) != 0 {
            let (laps, began) = (self.laps.load(Relaxed), Instant::now());
            while began.elapsed() < WATCH {
                std::hint::spin_loop();
            }
            if self.laps.load(Relaxed) == laps {
                return self.sprinter.store(0, Relaxed);
            }
            tokio::task::yield_now().await;
        }
    }
}
