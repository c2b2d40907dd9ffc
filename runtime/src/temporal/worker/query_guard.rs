//! Keeps a query from changing how a run goes on.
//!
//! To answer a query, a worker that does not have the run replays its history. The SDK then also applies
//! the events at the end, whose workflow task has not begun or belongs to a worker that has died. It keeps
//! the run in that state, and sends its commands with the next real task. A later replay sees all those
//! events at once, at another time, and takes other steps. So a query that finds the run in such a state
//! fails, which makes the SDK forget it. The client asks again.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::time::SystemTime;

use temporalio_sdk::workflow_interceptors::{
    ExecuteWorkflowInput, ExecuteWorkflowResult, HandleQueryInput, HandleQueryResult,
    SyncWorkflowInterceptorContext, WorkflowInterceptor, WorkflowInterceptorContext,
    WorkflowInterceptorFuture, WorkflowNext,
};

/// The SDK's id of a query that comes by itself, and not with a workflow task.
const ALONE: &str = "legacy_query";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum LastStep {
    #[default]
    Real,
    Replayed,
    /// It may have been taken for the sake of a query.
    Doubtful,
}

/// There is one for each run that a worker has in memory.
#[derive(Default)]
pub(super) struct QueryGuard {
    last: Cell<LastStep>,
    /// The length of the history and the time of the last step.
    seen: Cell<(u32, Option<SystemTime>)>,
}

impl QueryGuard {
    fn note_step(&self, length: u32, time: Option<SystemTime>, is_replaying: bool) {
        let before = self.seen.replace((length, time));
        self.last.set(match self.last.get() {
            last if before.0 == length => last,
            _ if is_replaying => LastStep::Replayed,
            // Only the start of a workflow task moves the clock.
            last if last == LastStep::Replayed || before.1 == time => LastStep::Doubtful,
            _ => LastStep::Real,
        });
    }

    /// Once a query has found the run as its history leaves it, the next step is a real one.
    fn may_answer(&self) -> bool {
        self.last.replace(LastStep::Real) != LastStep::Doubtful
    }
}

impl WorkflowInterceptor for QueryGuard {
    fn execute<'a>(
        &'a self,
        context: WorkflowInterceptorContext,
        input: ExecuteWorkflowInput,
        next: WorkflowNext<
            'a,
            ExecuteWorkflowInput,
            WorkflowInterceptorFuture<'a, ExecuteWorkflowResult>,
        >,
    ) -> WorkflowInterceptorFuture<'a, ExecuteWorkflowResult> {
        WorkflowInterceptorFuture::new(async move {
            let mut run = pin!(next.run(input));
            poll_fn(|waker| {
                self.note_step(
                    context.history_length(),
                    context.workflow_time(),
                    context.is_replaying(),
                );
                run.as_mut().poll(waker)
            })
            .await
        })
    }

    fn handle_query(
        &self,
        _: SyncWorkflowInterceptorContext,
        input: HandleQueryInput,
        next: WorkflowNext<'_, HandleQueryInput, HandleQueryResult>,
    ) -> HandleQueryResult {
        if input.id() == ALONE && !self.may_answer() {
            // An error would leave the run in memory.
            std::panic::resume_unwind(Box::new("the run is changing workers; ask again"));
        }
        next.run(input)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Each step is the history's length, its time, and whether it is replayed. A length of 0 is a query.
    fn answers(steps: &[(u32, u64, bool)]) -> Vec<bool> {
        let (guard, mut answers) = (QueryGuard::default(), Vec::new());
        for &(length, time, is_replaying) in steps {
            let time = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(time));
            match length {
                0 => answers.push(guard.may_answer()),
                _ => guard.note_step(length, time, is_replaying),
            }
        }
        answers
    }

    #[test]
    fn only_a_step_that_a_query_may_have_caused_is_forgotten() {
        let query = (0, 0, false);
        assert_eq!(answers(&[(3, 1, false), query, (9, 2, false), query]), [true, true]);
        assert_eq!(answers(&[(3, 1, true), query, (9, 2, false), query]), [true, true]);
        assert_eq!(answers(&[(3, 1, true), (9, 2, false), (15, 3, false), query]), [true]);
        assert_eq!(answers(&[(3, 1, true), (9, 2, false), query]), [false]);
        assert_eq!(answers(&[(3, 1, true), query, (8, 1, false), query]), [true, false]);
    }
}
