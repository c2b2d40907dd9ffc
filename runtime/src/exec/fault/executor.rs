//! The executor that injects faults, around the one that runs the ops.

use std::sync::Arc;
use std::time::Duration;

use crate::engine::Task;
use crate::exec::Executor;
use crate::model::failure::{Failure, FailureKind};
use crate::op::{Call, FailedAttempt, Work};

/// What is done to one attempt, before its own code runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Injection {
    pub(crate) delay: Duration,
    pub(crate) fails: bool,
    pub(crate) panics: bool,
}

impl Injection {
    /// What the attempt comes back with after the delay, unless its own code is to run.
    pub(crate) fn fault(self, attempt: u32) -> Option<FailedAttempt> {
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
    fn injection(&self, task: Task) -> Injection;
}

pub(crate) struct Faulty<I> {
    pub(crate) injector: I,
    pub(crate) inner: Arc<dyn Executor>,
}

impl<I: Injector> Executor for Faulty<I> {
    fn execute(&self, &task: &Task, call: &mut Call) -> Work {
        let injection = self.injector.injection(task);
        let (inner, mut call) = (Arc::clone(&self.inner), std::mem::take(call));
        let mut go_on = move || match injection.fault(task.number) {
            Some(fault) => Work::Done(Err(fault)),
            None => inner.execute(&task, &mut call),
        };
        if injection.delay.is_zero() {
            go_on()
        } else {
            Work::Delayed(injection.delay, Box::new(go_on))
        }
    }
}
