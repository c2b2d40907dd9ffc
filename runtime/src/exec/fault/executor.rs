//! The executor that injects faults, around the one that runs the ops.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::Try;
use crate::exec::Executor;
use crate::model::failure::{Failure, FailureKind};
use crate::model::name::NodeIndex;
use crate::op::{Call, FailedAttempt, Work};

/// What is done to one attempt, before its own code runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Injection {
    pub(crate) delay: Duration,
    pub(crate) fails: bool,
    pub(crate) panics: bool,
}

impl Injection {
    /// The attempt of this number, whose own code `execute` calls.
    pub(crate) fn before(
        self,
        attempt: u32,
        execute: impl FnOnce() -> Work + Send + 'static,
    ) -> Work {
        let go_on =
            move || self.fault(attempt).map_or_else(execute, |fault| Work::Done(Err(fault)));
        if self.delay.is_zero() { go_on() } else { Work::Delayed(self.delay, Box::new(go_on)) }
    }

    /// What the attempt comes back with after the delay, unless its own code is to run.
    fn fault(self, attempt: u32) -> Option<FailedAttempt> {
        if self.panics {
            let message = format!("panicked: injected panic in attempt {attempt}");
            return Some(FailedAttempt::fatal(Failure::with_kind(FailureKind::Panic, message)));
        }
        let message = || format!("injected failure in attempt {attempt}");
        self.fails
            .then(|| FailedAttempt::passing(Failure::with_kind(FailureKind::Injected, message())))
    }
}

/// Chooses the faults.
pub(crate) trait Injector: Send + Sync {
    fn injection(&self, attempt: Try) -> Injection;
}

pub(crate) struct Faulty<I> {
    pub(crate) injector: I,
    pub(crate) inner: Arc<dyn Executor>,
}

impl<I: Injector> Executor for Faulty<I> {
    fn execute(&self, attempt: Try, call: &mut Call) -> Work {
        let (inner, mut call) = (Arc::clone(&self.inner), std::mem::take(call));
        self.injector
            .injection(attempt)
            .before(attempt.number, move || inner.execute(attempt, &mut call))
    }
}

/// Numbers attempts on across restarts, so that a fault plan's "first two attempts" happen once.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct TryCounts(BTreeMap<NodeIndex, BTreeMap<usize, u32>>);

impl TryCounts {
    /// `attempt` as a fault plan sees it, if those before it were counted.
    pub(crate) fn next(&self, attempt: Try) -> Try {
        let count =
            self.0.get(&attempt.node).and_then(|items| items.get(&attempt.item.unwrap_or(0)));
        Try {
            number: count.map_or(1, |count| count.saturating_add(1)).max(attempt.number),
            ..attempt
        }
    }

    /// Counts `attempt`, and gives it as a fault plan sees it.
    pub(crate) fn count(&mut self, attempt: Try) -> Try {
        let counted = self.next(attempt);
        self.0.entry(attempt.node).or_default().insert(attempt.item.unwrap_or(0), counted.number);
        counted
    }
}
