//! Keeps a second runner out while attempts are so brief that it would only fight for the lock.
//!
//! On trivial attempts, two runners together are several times slower than one. So while one keeps up
//! that pace, the runner on standby sleeps. It steps in at once if the other meets an op that waits, and
//! after its nap if that has met one that computes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

use tokio::sync::Notify;

use crate::model::race::unless;
use crate::model::time::Time;

/// An attempt that takes no longer than this, bookkeeping included, is not worth a second thread.
const BRIEF: Duration = Duration::from_micros(2);

/// So many in a row set the pace. One alone says little of the next.
const IN_A_ROW: u32 = 8;

const NAP: Duration = Duration::from_micros(400);

/// Written while the run is locked, and read without. A stale value costs time, never work.
pub(super) struct Pace {
    /// On a single thread nobody fights for the lock.
    has_threads: bool,
    /// The name of the runner whose attempts are brief, or zero.
    quick_runner: AtomicUsize,
    attempts: AtomicU32,
    ended: Notify,
}

impl Pace {
    pub(super) fn new(has_threads: bool) -> Pace {
        let (quick_runner, attempts, ended) = Default::default();
        Pace { has_threads, quick_runner, attempts, ended }
    }

    /// Notes how long a runner's attempt took; `brief` counts its brief ones. True if it should leave
    /// the work to another.
    #[inline]
    pub(super) fn note(&self, runner: usize, brief: &mut u32, began: Time, ended: Time) -> bool {
        if ended > began.after(BRIEF) || !self.has_threads {
            // The allocator or the system may hold up any one attempt.
            *brief /= 2;
            if *brief < IN_A_ROW / 2 {
                self.leave(runner);
            }
            return false;
        }
        *brief = (*brief + 1).min(2 * IN_A_ROW);
        match self.quick_runner.load(Relaxed) {
            0 if *brief >= IN_A_ROW => self.quick_runner.store(runner, Relaxed),
            0 => {}
            quick if quick != runner => return true,
            _ => self.attempts.store(self.attempts.load(Relaxed).wrapping_add(1), Relaxed),
        }
        false
    }

    #[inline]
    pub(super) fn leave(&self, runner: usize) {
        if self.quick_runner.load(Relaxed) == runner {
            self.quick_runner.store(0, Relaxed);
            self.ended.notify_waiters();
        }
    }

    /// Returns at once unless a runner keeps up the pace.
    pub(super) async fn stand_by(&self) {
        while self.quick_runner.load(Relaxed) != 0 {
            let (ended, attempts) = (self.ended.notified(), self.attempts.load(Relaxed));
            // Not tokio's timer, which is coarser, and which a run without time limits does not need.
            let nap = tokio::task::spawn_blocking(|| std::thread::sleep(NAP));
            if unless(ended, nap).await.is_some() && self.attempts.load(Relaxed) == attempts {
                return self.quick_runner.store(0, Relaxed);
            }
        }
    }
}
