//! The idle threads of a run, kept until it ends.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::model::sync::lock;

#[derive(Default)]
pub(super) struct Threads {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Threads that wait, and that nobody has called.
    idle: usize,
    /// Calls that no thread has answered yet.
    calls: usize,
    closed: bool,
}

impl Threads {
    /// False if no thread is idle.
    pub(super) fn wake_one(&self) -> bool {
        let mut state = lock(&self.state);
        let found = state.idle > 0 && !state.closed;
        if found {
            state.idle -= 1;
            state.calls += 1;
            self.changed.notify_one();
        }
        found
    }

    /// Waits for a call. False if the run has ended instead.
    pub(super) fn wait(&self) -> bool {
        let mut state = lock(&self.state);
        state.idle += 1;
        let waited = self.changed.wait_while(state, |state| state.calls == 0 && !state.closed);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        let called = state.calls > 0;
        state.calls -= usize::from(called);
        called
    }

    pub(super) fn close(&self) {
        let mut state = lock(&self.state);
        state.closed = true;
        if state.idle > 0 {
            self.changed.notify_all();
        }
    }
}
