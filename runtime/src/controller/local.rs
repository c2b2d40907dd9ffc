//! The worker group of one process: so many slots that run a workflow.

use std::fmt::{self, Debug};
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::group::{ControllerError, WorkerGroup};
use super::state::{RunAttempt, ScalingDecision};
use crate::engine::{Saved, Try};
use crate::exec::Executor;
use crate::exec::fault::TryCounts;
use crate::host::local::{Launch, Remote};
use crate::model::sync::lock;
use crate::model::value::{BoxFuture, Value};
use crate::op::{Call, Work};
use crate::report::{Error, ErrorKind, Run};
use crate::workflow::{OpenJournal, Workflow};

/// The worker group that [`Controller::new`](crate::Controller::new) supervises: a worker is a
/// slot for one attempt, and any number of them is on offer.
pub struct LocalGroup {
    workflow: Workflow,
    remote: Remote,
    /// The attempt under way. It has the `Progress`, and gives it back at its end.
    running: Option<BoxFuture<'static, (Progress, Result<Run, Error>)>>,
    progress: Option<Progress>,
}

/// What carries over from one attempt to the next.
struct Progress {
    /// Each attempt is a copy of this, so all have the same id and share one map.
    launch: Launch,
    began: Instant,
    /// False while the journal is not open, which a restart would not change.
    has_begun: bool,
    journal: OpenJournal,
    saved: Option<Saved<Value>>,
    first_failure: Option<String>,
    last_failure: Option<Error>,
}

impl LocalGroup {
    pub(super) fn new(workflow: Workflow) -> Self {
        Self { workflow, remote: Remote::default(), running: None, progress: None }
    }

    fn begin(&mut self, attempt: &RunAttempt, size: &ScalingDecision) -> Result<Progress, Error> {
        if let Some(workers) = size.workers() {
            // The plan orders its nodes only if it knows that slots are scarce.
            self.workflow = self.workflow.clone().max_workers(workers);
        }
        let mut launch = self.workflow.launch()?;
        launch.limits.may_restart = attempt.may_restart();
        if self.workflow.faults.is_some() {
            launch.executor =
                Arc::new(CountingOn { inner: launch.executor, counts: Mutex::default() });
        }
        Ok(Progress {
            launch,
            began: Instant::now(),
            has_begun: false,
            journal: OpenJournal::default(),
            saved: None,
            first_failure: None,
            last_failure: None,
        })
    }

    async fn close(&mut self) {
        if let Some(progress) = self.progress.take() {
            progress.journal.close().await;
        }
    }
}

impl Progress {
    fn time_left(&self) -> Option<Duration> {
        Some(self.launch.limits.deadline?.saturating_sub(self.began.elapsed()))
    }

    async fn attempt(&mut self, workflow: &Workflow, remote: &Remote) -> Result<Run, Error> {
        if self.has_begun {
            self.journal.note_restart();
        } else {
            // The time left counts from `began`, however long this takes.
            let deadline = self.launch.limits.deadline;
            self.journal = workflow.open_journal(&mut self.launch, Some(remote)).await?;
            self.launch.limits.deadline = deadline;
        }
        self.has_begun = true;
        let time_left = self.time_left();
        if let Some(failure) =
            self.last_failure.take().filter(|_| time_left.is_some_and(|left| left.is_zero()))
        {
            return Err(failure.too_late_to_restart());
        }
        let mut launch = self.launch.clone();
        launch.limits.deadline = time_left;
        let finished = launch.run(Some(remote), &mut self.saved).await?;
        self.saved = Some(finished.saved);
        finished.report.into_result()
    }

    /// Remembers a failure, and adds the first one to it if that was another.
    fn failed(&mut self, error: Error) -> Error {
        let message = error.to_string();
        let first = self.first_failure.get_or_insert_with(|| message.clone());
        let error = if message.contains(&*first) {
            error
        } else {
            error.with_note(format!("before it was restarted, {first}"))
        };
        self.last_failure.insert(error).clone()
    }
}

impl WorkerGroup for LocalGroup {
    type Output = Run;
    type Error = Error;

    async fn capacity(&mut self) -> usize {
        usize::MAX
    }

    async fn start(&mut self, attempt: &RunAttempt, size: &ScalingDecision) -> Result<(), Error> {
        if let Some(workers) = size.workers() {
            self.remote.set_max_workers(workers);
        }
        if self.running.is_none() {
            let mut progress =
                self.progress.take().map_or_else(|| self.begin(attempt, size), Ok)?;
            let (workflow, remote) = (self.workflow.clone(), self.remote.clone());
            self.running = Some(Box::pin(async move {
                let result = progress.attempt(&workflow, &remote).await;
                let result = result.map_err(|error| progress.failed(error));
                (progress, result)
            }));
        }
        Ok(())
    }

    async fn wait(&mut self) -> Result<Run, Error> {
        let Some(running) = &mut self.running else { return pending().await };
        let (progress, result) = running.await;
        (self.running, self.progress) = (None, Some(progress));
        result
    }

    async fn abort(&mut self) -> Option<Error> {
        self.remote.cancel();
        let error = if self.running.is_some() {
            self.wait().await.err()
        } else {
            let last = self.progress.as_mut().and_then(|progress| progress.last_failure.take());
            last.map(|error| error.with_note("it was aborted before it could be restarted"))
        };
        self.close().await;
        error.map(|error| error.with_kind(ErrorKind::Cancelled))
    }

    async fn shut_down(&mut self) -> Result<(), Error> {
        self.close().await;
        Ok(())
    }

    fn time_left(&self) -> Option<Duration> {
        self.progress.as_ref()?.time_left()
    }

    fn is_fatal(&self, error: &Error) -> bool {
        let has_begun = self.progress.as_ref().is_some_and(|progress| progress.has_begun);
        !has_begun || !matches!(error.kind(), ErrorKind::Failed | ErrorKind::Setup)
    }
}

impl Debug for LocalGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalGroup").field("workflow", &self.workflow).finish_non_exhaustive()
    }
}

impl From<ControllerError> for Error {
    fn from(error: ControllerError) -> Error {
        match error {
            ControllerError::Aborted => Error::new(ErrorKind::Cancelled, error),
            ControllerError::StartTimeout(_) => Error::new(ErrorKind::Setup, error),
            _ => Error::bad_setting(error),
        }
    }
}

/// Counts attempts for a fault plan, across restarts.
struct CountingOn {
    inner: Arc<dyn Executor>,
    counts: Mutex<TryCounts>,
}

impl Executor for CountingOn {
    fn execute(&self, attempt: Try, call: &mut Call) -> Work {
        let attempt = lock(&self.counts).count(attempt);
        self.inner.execute(attempt, call)
    }
}
