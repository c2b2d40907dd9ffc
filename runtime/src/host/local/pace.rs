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
/// Without optimisation, bookkeeping alone takes that much longer.
const BRIEF: Duration = Duration::from_micros(if cfg!(debug_assertions) { 40 } else { 2 });

/// So many in a row set the pace. One alone says little of the next.
const IN_A_ROW: u32 = 8;

/// The first nap and the longest. Waking costs the runner time too, so they grow while the pace lasts.
const NAPS: (Duration, Duration) = (Duration::from_micros(400), Duration::from_millis(2));

/// What an attempt means for its runner.
#[derive(PartialEq, Eq)]
pub(super) enum Noted {
    Nothing,
    /// Another keeps the pace, and this one should leave the work to it.
    Spare,
    /// Its own pace has ended, which wakes the runner on standby.
    Ended,
}

/// Written while the run is locked, and read without. A stale value costs time, never work.
pub(super) struct Pace {
    /// On a single thread nobody fights for the lock.
    has_threads: bool,
    /// The name of the runner whose attempts are brief, or zero.
    quick_runner: AtomicUsize,
    /// How many attempts have lately been brief. It outlasts a runner that has run out of work.
    brief: AtomicU32,
    attempts: AtomicU32,
    ended: Notify,
}

impl Pace {
    pub(super) fn new(has_threads: bool) -> Pace {
        let (quick_runner, brief, attempts, ended) = Default::default();
        Pace { has_threads, quick_runner, brief, attempts, ended }
    }

    /// Notes how long a runner's attempt took.
    #[inline]
    pub(super) fn note(&self, runner: usize, began: Time, ended: Time) -> Noted {
        let brief = self.brief.load(Relaxed);
        if ended > began.after(BRIEF) || !self.has_threads {
            // The allocator or the system may hold up any one attempt.
            self.brief.store(brief / 2, Relaxed);
            if brief < IN_A_ROW && self.is_kept_by(runner) {
                self.leave(runner);
                return Noted::Ended;
            }
            return Noted::Nothing;
        }
        self.brief.store((brief + 1).min(2 * IN_A_ROW), Relaxed);
        match self.quick_runner.load(Relaxed) {
            0 if brief >= IN_A_ROW => self.quick_runner.store(runner, Relaxed),
            0 => {}
            quick if quick != runner => return Noted::Spare,
            _ => self.attempts.store(self.attempts.load(Relaxed).wrapping_add(1), Relaxed),
        }
        Noted::Nothing
    }

    pub(super) fn is_kept_by(&self, runner: usize) -> bool {
        self.quick_runner.load(Relaxed) == runner
    }

    pub(super) fn is_kept(&self) -> bool {
        self.quick_runner.load(Relaxed) != 0
    }

    /// Whether a runner that has taken this long from one step to the next should time its next attempt by
    /// itself. Waiting for the lock and waking listeners are what a pace spares, so they do not count.
    #[inline]
    pub(super) fn needs_closer_look(&self, last: Time, now: Time) -> bool {
        now > last.after(BRIEF) && self.has_threads
    }

    /// A runner has met an op that waits.
    pub(super) fn break_off(&self, runner: usize) {
        self.brief.store(0, Relaxed);
        self.leave(runner);
    }

    #[inline]
    pub(super) fn leave(&self, runner: usize) {
        if self.is_kept_by(runner) {
            self.quick_runner.store(0, Relaxed);
            self.ended.notify_waiters();
        }
    }

    /// Returns at once unless a runner keeps up the pace.
    pub(super) async fn stand_by(&self) {
        let mut nap = NAPS.0;
        while self.is_kept() {
            let (ended, seen) = (self.ended.notified(), self.attempts.load(Relaxed));
            // Not tokio's timer, which is coarser, and which a run without time limits does not need.
            let napped = tokio::task::spawn_blocking(move || std::thread::sleep(nap));
            if unless(ended, napped).await.is_some() && self.attempts.load(Relaxed) == seen {
                return self.quick_runner.store(0, Relaxed);
            }
            nap = (nap + nap / 2).min(NAPS.1);
        }
    }
}
